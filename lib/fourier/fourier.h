/* Fourier transforms of square images and cubic maps on the host.
 *
 * Coefficients are plain sums, with their phase origin at voxel box / 2, and the inverse undoes the
 * forward transform. A transform covers a ball of frequencies, and costs less the smaller that is:
 * each axis transforms only the lines that hold data and are wanted. For the same reason, padding a
 * map with zeros takes no memory.
 *
 * An object is for one call at a time. Calls on maps and large images use the caller's OpenMP
 * threads, whose number does not change the results. */
#ifndef FIRN_FOURIER_FOURIER_H
#define FIRN_FOURIER_FOURIER_H

#include "base/buffer.h"
#include "fourier/ball.h"
#include "fourier/fft.h"

typedef struct {
    int box_px, dimensions;
    int length;       /* the side of the padded box */
    firn_ball ball;   /* the coefficients that are held; all others count as zero */
    int offset_px[3]; /* the inverse gives the box whose centre lies here in the padded one */

    firn_buffer work; /* holds the coefficients; may be borrowed while none are needed */
    firn_complex *origin;
    ptrdiff_t y_stride, z_stride;
    firn_fft row_fft, tile_fft;
    firn_buffer scratch;
    int thread_count; /* that the scratch has room for */
} firn_fourier;

/* dimensions is 2 or 3. The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_fourier_create(int box_px, int dimensions, firn_fourier **out,
                                               firn_error *err);

/* The same for a box that is padded with zeros to a side of `length`. This one has no room to hold
 * coefficients until firn_fourier_reserve makes it. */
FIRN_NODISCARD firn_status firn_fourier_create_padded(int box_px, int length, int dimensions,
                                                      firn_fourier **out, firn_error *err);

FIRN_NODISCARD firn_status firn_fourier_reserve(firn_fourier *fourier, firn_error *err);

/* Keeps *fourier if it has this shape, and otherwise replaces it. It may start as NULL. */
FIRN_NODISCARD firn_status firn_fourier_fit(int box_px, int dimensions, firn_fourier **fourier,
                                            firn_error *err);

void firn_fourier_free(firn_fourier *fourier); /* accepts NULL */

static inline firn_ball firn_fourier_ball(const firn_fourier *fourier, int squared_radius)
{
    return firn_ball_within(squared_radius, fourier->length, fourier->dimensions);
}

/* ---- With coefficients that the object holds ---- */

void firn_fourier_forward(firn_fourier *fourier, const float *values);
void firn_fourier_forward_within(firn_fourier *fourier, const float *values, firn_ball ball);

/* Holds zeros. */
void firn_fourier_clear(firn_fourier *fourier, firn_ball ball);

/* Uses up the coefficients. */
void firn_fourier_inverse(firn_fourier *fourier, float *values);

/* The coefficients from kx = 0 on, at the signed frequencies y and z. */
static inline firn_complex *firn_fourier_at(const firn_fourier *fourier, int y, int z)
{
    return fourier->origin + y * fourier->y_stride + z * fourier->z_stride;
}

typedef void firn_row_visitor(const void *context, int y, int z, int count, firn_complex *row);

/* Calls visit for each row that is held, on several threads at once. */
void firn_fourier_visit(const firn_fourier *fourier, firn_row_visitor *visit, const void *context);

/* ---- With coefficients that pass through, a row at a time and on several threads at once ---- */

/* If gains is not NULL, the voxel at r from the centre is first multiplied by gains[r^2]. */
FIRN_NODISCARD firn_status firn_fourier_forward_to(firn_fourier *fourier, const float *values,
                                                   const float *gains, firn_ball ball,
                                                   firn_row_visitor *take, const void *context,
                                                   firn_error *err);

FIRN_NODISCARD firn_status firn_fourier_inverse_from(firn_fourier *fourier, firn_ball ball,
                                                     firn_row_visitor *fill, const void *context,
                                                     float *values, firn_error *err);

/* The work space that those two need. */
size_t firn_fourier_work_bytes(int box_px, firn_ball ball);

#endif
