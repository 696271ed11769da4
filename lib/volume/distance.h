/* The exact Euclidean distance transform of a cube, in time linear in its voxels (Felzenszwalb and
 * Huttenlocher 2012, Theory of Computing 8, 415), on the caller's OpenMP threads. */
#ifndef FIRN_VOLUME_DISTANCE_H
#define FIRN_VOLUME_DISTANCE_H

#include "base/error.h"

/* Replaces each value by the squared distance, in pixels and without wrap-around, to the nearest
 * voxel that was not zero. Distances of limit_px or more become INFINITY, and cost less. */
FIRN_NODISCARD firn_status firn_map_squared_distances(int box_px, double limit_px, float *values,
                                                      firn_error *err);

#endif
