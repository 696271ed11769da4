/* Interpolating a cubic map with cubic B-splines (Unser 1999, IEEE Signal Process. Mag. 16, 22).
 *
 * Unlike trilinear interpolation, they hardly blur between the voxels, so a noisy map does not seem
 * to fit best half a voxel from its place. The box is at least 4. */
#ifndef FIRN_VOLUME_ALIGNMENT_SPLINES_H
#define FIRN_VOLUME_ALIGNMENT_SPLINES_H

#include <string.h>

#include "base/math.h"

/* Replaces the values by coefficients, on the caller's OpenMP threads. */
void firn_splines_fit(int box, float *map);

/* The four neighbouring coefficients along an axis, from `first` on. At the faces, those outside
 * hand their weights to their mirror images. */
typedef struct {
    int first;
    float weights[4];
} firn_spline_taps;

static inline firn_spline_taps firn_spline_taps_at(float position, int box)
{
    int i = (int)(position + 1) - 1;
    float t = position - (float)i, u = 1 - t;
    firn_spline_taps plain = {i - 1,
                              {u * u * u * (1.0f / 6), 2.0f / 3 - t * t * (1 - t / 2),
                               2.0f / 3 - u * u * (1 - u / 2), t * t * t * (1.0f / 6)}};
    if (i >= 1 && i + 2 < box)
        return plain;
    firn_spline_taps folded = {i < 1 ? 0 : box - 4, {0}};
    for (int k = 0; k < 4; k++) {
        int j = plain.first + k, mirrored = j < 0 ? -1 - j : j < box ? j : 2 * box - 1 - j;
        folded.weights[mirrored - folded.first] += plain.weights[k];
    }
    return folded;
}

/* At a position that counts from the first voxel, and lies within -0.5 ... box - 0.5. */
static inline float firn_splines_at(const float *coefficients, int box, const float position[3])
{
    typedef float four __attribute__((vector_size(16)));
    firn_spline_taps x = firn_spline_taps_at(position[0], box),
                     y = firn_spline_taps_at(position[1], box);
    firn_spline_taps z = firn_spline_taps_at(position[2], box);
    const float *corner = coefficients + ((int64_t)z.first * box + y.first) * box + x.first;
    four sum = {0};
    for (int k = 0; k < 4; k++) {
        four plane = {0}, row;
        for (int j = 0; j < 4; j++) {
            memcpy(&row, corner + ((int64_t)k * box + j) * box, sizeof row);
            plane += y.weights[j] * row;
        }
        sum += z.weights[k] * plane;
    }
    return x.weights[0] * sum[0] + x.weights[1] * sum[1] + x.weights[2] * sum[2] +
           x.weights[3] * sum[3];
}

#endif
