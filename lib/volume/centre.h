/* Centring a map or an image, on the caller's OpenMP threads. */
#ifndef FIRN_VOLUME_CENTRE_H
#define FIRN_VOLUME_CENTRE_H

#include "base/error.h"
#include "geometry/rotation.h"

/* Moves the centre of mass of the positive values towards voxel box / 2, by a distance of at most
 * limit_px, unless it lies within least_px of it. moved_px gets x, y and z of the point that has
 * become the centre. Interpolates linearly; a voxel whose source lies outside the box becomes zero.
 * dimensions is 2 or 3. Without positive values nothing changes. */
FIRN_NODISCARD firn_status firn_map_centre(int box_px, int dimensions, double least_px,
                                           double limit_px, float *values, double moved_px[3],
                                           firn_error *err);

/* Of the positive values of a grid of any shape, from index n / 2; zero if there are none. */
firn_vector firn_centre_of_mass(const float *values, int nx, int ny, int nz);

#endif
