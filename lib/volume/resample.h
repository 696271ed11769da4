/* Moving a map or an image to another box and pixel size. */
#ifndef FIRN_VOLUME_RESAMPLE_H
#define FIRN_VOLUME_RESAMPLE_H

#include "fourier/fourier.h"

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

/* Adds the coefficients that both transforms hold within a squared radius, times
 * gains[squared radius] unless that is NULL. They are those of the same field, sampled on two grids
 * whose first voxels coincide. */
void firn_fourier_add(const firn_fourier *from, const float *gains, int squared_radius,
                      firn_fourier *to);

/* Takes values from one box to another of the same extent, by cropping or padding the transform.
 * Padding first drops the corners, beyond Nyquist. The mean is kept. out may be `values`. */
void firn_fourier_rescale(firn_fourier *from, firn_fourier *to, const float *values, float *out);

#endif
