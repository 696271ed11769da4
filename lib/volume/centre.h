/* Centring a map or an image, on the caller's OpenMP threads. */
#ifndef FIRN_VOLUME_CENTRE_H
#define FIRN_VOLUME_CENTRE_H

#include "base/error.h"

/* Moves the centre of mass of the positive values towards voxel box / 2, by a distance of at most
 * limit_px. Interpolates linearly; a voxel whose source lies outside the box becomes zero.
 * dimensions is 2 or 3. Without positive values nothing changes. */
FIRN_NODISCARD firn_status firn_map_centre(int box_px, int dimensions, double limit_px,
                                           float *values, firn_error *err);

/* The first half of that: x, y and z of the centre of mass, brought to within limit_px. */
FIRN_NODISCARD firn_status firn_map_mass_offset(int box_px, int dimensions, double limit_px,
                                                const float *values, double offset_px[3],
                                                firn_error *err);

/* The second half: brings the point at that offset to voxel box / 2. */
void firn_map_translate(int box_px, int dimensions, const double offset_px[3], float *values);

#endif
