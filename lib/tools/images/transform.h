/* The half transform of a square image or a cubic map, open to the caller row by row, and rescaling
 * through it.
 *
 * Coefficients are plain sums, with their phase origin at the corner. The calls use the caller's
 * OpenMP threads. Each thread may create and use transforms of its own. */
#ifndef FIRN_TOOLS_IMAGES_TRANSFORM_H
#define FIRN_TOOLS_IMAGES_TRANSFORM_H

#include <fftw3.h>

#include "base/error.h"
#include "base/math.h"

typedef struct {
    int box, depth; /* depth is 1 for an image */
    size_t row_length, section_length;
    firn_complex *values;
    fftwf_plan along_x[2], along_y[2], along_z[2]; /* forward and inverse */
} firn_transform;

/* The caller releases *transform, also after a failure. */
FIRN_NODISCARD firn_status firn_transform_start(int box_px, int depth, firn_transform *transform,
                                                firn_error *err);

void firn_transform_release(firn_transform *transform); /* accepts {0} */

/* The coefficients x = 0 ... box / 2 at the indices y and z, which firn_frequency interprets. */
static inline firn_complex *firn_transform_row(const firn_transform *transform, int y, int z)
{
    return transform->values + (size_t)z * transform->section_length +
           (size_t)y * transform->row_length;
}

void firn_transform_forward(firn_transform *transform, const float *values);

/* Divides by the number of values, and uses up the coefficients. */
void firn_transform_inverse(firn_transform *transform, float *values);

/* Takes values from one box to another of the same extent, by cropping or padding the transform.
 * Padding first drops the corners, beyond Nyquist. The mean is kept. out may be `values`. */
void firn_transform_rescale(firn_transform *from, firn_transform *to, const float *values,
                            float *out);

#endif
