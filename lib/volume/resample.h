/* Moving a map or an image to another box and pixel size. */
#ifndef FIRN_VOLUME_RESAMPLE_H
#define FIRN_VOLUME_RESAMPLE_H

#include "base/error.h"

/* box^3 voxels, or box^2 pixels, centred on voxel box / 2. */
typedef struct {
    int box_px;
    double pixel_angstrom;
} firn_map_grid;

/* Evaluates the map's Fourier series at the new voxels, without the frequencies that they cannot
 * hold. Any ratio of pixel sizes is met exactly, values keep their level, and voxels outside the
 * old box are zero. The caller frees *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_map_resample(const float *map, firn_map_grid from, firn_map_grid to,
                                             float **out, firn_error *err);

/* The same for many images of one geometry. Each thread needs its own. */
typedef struct firn_image_resampler firn_image_resampler;

/* The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_image_resampler_create(firn_map_grid from, firn_map_grid to,
                                                       firn_image_resampler **out, firn_error *err);

void firn_image_resampler_free(firn_image_resampler *resampler); /* accepts NULL */

/* out may be the same memory as image, if that has room. */
void firn_image_resampler_apply(firn_image_resampler *resampler, const float *image, float *out);

#endif
