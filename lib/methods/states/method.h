/* Automatic classification: finds how many states the particles have, and which are junk.
 *
 * All particles are first aligned to one map. Each later iteration sorts them at those poses,
 * splitting and merging classes, and then aligns each to its own class. docs/states.md has the
 * method. */
#ifndef FIRN_METHODS_STATES_METHOD_H
#define FIRN_METHODS_STATES_METHOD_H

#include "engine/engine.h"
#include "methods/helix/helix.h"
#include "methods/states/options.h"

/* For an engine that has the method of 3D classes, and particles with half sets. */
FIRN_NODISCARD firn_status firn_auto_classify_add(firn_engine *engine,
                                                  const firn_auto_classify_options *options,
                                                  const firn_helix_options *helix, firn_error *err);

#endif
