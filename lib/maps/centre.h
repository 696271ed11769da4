/* Centring a map or an image, on the caller's OpenMP threads. */
#ifndef FIRN_MAPS_CENTRE_H
#define FIRN_MAPS_CENTRE_H

#include "base/error.h"

/* Moves the centre of mass of the positive values towards voxel box / 2, by a distance of at most
 * limit_px. Interpolates linearly; a voxel whose source lies outside the box becomes zero.
 * dimensions is 2 or 3. Without positive values nothing changes. */
FIRN_NODISCARD firn_status firn_map_centre(int box_px, int dimensions, double limit_px,
                                           float *values, firn_error *err);

#endif
