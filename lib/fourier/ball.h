/* 3D Fourier transforms between a map and a ball of the coefficients of that map padded with zeros.
 *
 * The padded volume never exists: each axis transforms only the lines that hold data and are
 * wanted. Sums are plain, with the phase origin at voxel box / 2. Coefficients travel in rows of
 * x = 0 ... count - 1, through functions that several threads call at once. */
#ifndef FIRN_FOURIER_BALL_H
#define FIRN_FOURIER_BALL_H

#include "base/buffer.h"
#include "base/math.h"

typedef struct firn_volume_transform firn_volume_transform;

typedef void firn_row_sink(void *context, int y, int z, int count, const firn_complex *row);
typedef void firn_row_source(void *context, int y, int z, int count, firn_complex *row);

/* How many voxels x = 0, 1, ... of the row (y, z) have x^2 + y^2 + z^2 <= squared_radius. */
static inline int firn_row_length(int squared_radius, int y, int z)
{
    int room = squared_radius - y * y - z * z;
    return room < 0 ? 0 : (int)sqrt((double)room) + 1;
}

/* The work space that a transform needs for a ball of this radius. */
size_t firn_volume_transform_work_bytes(int box_px, int length, int radius);

/* length is the side of the padded volume. The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_volume_transform_create(int box_px, int length, int thread_count,
                                                        firn_volume_transform **out,
                                                        firn_error *err);

FIRN_NODISCARD firn_status firn_volume_transform_set_threads(firn_volume_transform *transform,
                                                             int thread_count, firn_error *err);

void firn_volume_transform_free(firn_volume_transform *transform); /* accepts NULL */

/* Hands over each non-empty row of the ball, for frequencies in (-length / 2, length / 2].
 * If gain is not NULL, the voxel at r from the centre is first multiplied by gain[r^2]. */
FIRN_NODISCARD firn_status firn_volume_forward(firn_volume_transform *transform, const float *map,
                                               const float *gain, int radius, firn_row_sink *sink,
                                               void *context, firn_buffer *work, firn_error *err);

/* Asks for the same rows. */
FIRN_NODISCARD firn_status firn_volume_inverse(firn_volume_transform *transform, int radius,
                                               firn_row_source *source, void *context, float *map,
                                               firn_buffer *work, firn_error *err);

#endif
