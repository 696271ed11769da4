/* A Gaussian blob, whose transform and whose values between voxels are known. */
#ifndef FIRN_TESTS_VOLUME_BLOB_H
#define FIRN_TESTS_VOLUME_BLOB_H

#include "tests/support/support.h"

/* Of height 1. Lengths are in pixels, and the centre counts from voxel box / 2. Free the result. */
static inline float *make_blob(int box, double sigma, double x0, double y0, double z0)
{
    float *map = calloc((size_t)box * box * box, sizeof *map);
    assert_that(map);
    for (int i = 0; i < box * box * box; i++) {
        double x = i % box - box / 2 - x0, y = i / box % box - box / 2 - y0;
        double z = i / (box * box) - box / 2 - z0;
        map[i] = (float)exp(-(x * x + y * y + z * z) / (2 * sigma * sigma));
    }
    return map;
}

static inline double largest_difference(const float *a, const float *b, int count)
{
    double largest = 0;
    for (int i = 0; i < count; i++)
        largest = fmax(largest, fabsf(a[i] - b[i]));
    return largest;
}

#endif
