/* Gradient optimisation of 2D or 3D classes: each iteration searches a small batch of particles,
 * and moves the references part of the way that the batch suggests. */
#ifndef FIRN_METHODS_GRADIENT_METHOD_H
#define FIRN_METHODS_GRADIENT_METHOD_H

#include "engine/engine.h"
#include "methods/gradient/moment_store.h"
#include "methods/gradient/schedule.h"

/* Follows the classes' own method. Opens *moments, which starts as {0} and stays the caller's, so
 * that a checkpoint's can be read into it. */
FIRN_NODISCARD firn_status firn_gradient_add(firn_engine *engine,
                                             const firn_gradient_schedule *schedule,
                                             firn_moment_store *moments, firn_error *err);

/* Of a model that has been saved: [class], borrowed from the store. */
const firn_moments *firn_gradient_moments_of(const firn_model *model);

#endif
