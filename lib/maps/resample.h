/* Moving a map to another box and pixel size. */
#ifndef FIRN_MAPS_RESAMPLE_H
#define FIRN_MAPS_RESAMPLE_H

#include "base/error.h"

/* box^3 voxels, centred on voxel box / 2. */
typedef struct {
    int box_px;
    double pixel_angstrom;
} firn_map_grid;

/* Evaluates the map's Fourier series at the new voxels, without the frequencies that they cannot
 * hold. Any ratio of pixel sizes is met exactly, values keep their level, and voxels outside the
 * old box are zero. The caller frees *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_map_resample(const float *map, firn_map_grid from, firn_map_grid to,
                                             float **out, firn_error *err);

#endif
