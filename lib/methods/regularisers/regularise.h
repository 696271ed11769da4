/* What --nonuniform and --auto_mask do to a half map, on the rank that owns the class. Neither
 * looks at the other half set. docs/regularisation.md has the methods. */
#ifndef FIRN_METHODS_REGULARISERS_REGULARISE_H
#define FIRN_METHODS_REGULARISERS_REGULARISE_H

#include "engine/iteration.h"

/* Makes the locally filtered map of a half's completed sums, and uses those up. In the last
 * iteration slot 0 holds all particles, and slot 1 the second half set. gridding_weight is as for
 * the backend's reconstruct. */
FIRN_NODISCARD firn_status firn_regularise_locally(firn_refinement *job, const firn_iteration *step,
                                                   int half, double gridding_weight, float *map,
                                                   firn_error *err);

/* Makes a soft mask about the density of an unregularised map, within the particles' sphere. */
FIRN_NODISCARD firn_status firn_regularise_make_mask(firn_refinement *job, const float *map,
                                                     float *mask, firn_error *err);

/* The most host memory that the two options take, counted on the first worker. */
double firn_regularise_bytes(const firn_refinement *job);

#endif
