/* The model of iteration 0, from the particles and the starting references. */
#ifndef FIRN_JOB_FIRST_MODEL_H
#define FIRN_JOB_FIRST_MODEL_H

#include "job/refinement.h"

/* Collective. Needs the data set, the symmetry and the leader's input maps, and no device. Filters
 * the references, or makes them up, and gives every rank the maps, the model and its directions.
 * Acts on firn_first_survey, which may change job->settings. */
FIRN_NODISCARD firn_status firn_first_model_make(firn_refinement *job, firn_error *err);

/* The part of it that needs no pixels and no other rank: the shape, the settings' sampling and
 * directions, and the particles' own columns. Each class of each half borrows the next
 * reference in turn. A
 * checkpoint is read over this. */
FIRN_NODISCARD firn_status firn_first_model_outline(firn_refinement *job, firn_error *err);

#endif
