/* How the segments of filaments are searched, and how their priors follow their poses. */
#ifndef FIRN_METHODS_HELIX_POSES_H
#define FIRN_METHODS_HELIX_POSES_H

#include "engine/iteration.h"
#include "methods/helix/state.h"

/* The axial grid of a sampling that has just been started, or with `refined` been made finer from
 * that grid. In the local phase this also widens the sampling's prior on rot. */
firn_axial_grid firn_helix_follow_sampling(const firn_helix_options *helix,
                                           const firn_engine_options *options,
                                           const firn_axial_grid *refined, firn_sampling *sampling);

/* Sets the offsets and the pose rules of an iteration whose sampling is known. */
FIRN_NODISCARD firn_status firn_helix_plan_search(const firn_helix_options *helix,
                                                  const firn_engine_options *options,
                                                  firn_model *model, firn_iteration *step,
                                                  firn_error *err);

/* After an iteration that aligned in 3D: firn_segments_refresh for the model's segments. */
FIRN_NODISCARD firn_status firn_helix_refresh_priors(const firn_helix_options *helix,
                                                     const firn_filaments *filaments,
                                                     const firn_symmetry *symmetry,
                                                     firn_model *model, firn_error *err);

#endif
