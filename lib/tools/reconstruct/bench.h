/* One thread's room and transforms for the images of a set of views. */
#ifndef FIRN_TOOLS_RECONSTRUCT_BENCH_H
#define FIRN_TOOLS_RECONSTRUCT_BENCH_H

#include "tools/reconstruct/views.h"

typedef struct firn_benches firn_benches;

/* Each array holds the largest image, or its half transform and FIRN_TILE values more. */
typedef struct {
    const firn_benches *all;
    float *image, *other_image;
    firn_complex *spectrum, *other_spectrum;
} firn_bench;

/* One for each of the caller's OpenMP threads. Borrows the views, which have been aimed. The caller
 * owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_benches_create(const firn_views *views, firn_benches **out,
                                               firn_error *err);

void firn_benches_free(firn_benches *benches); /* accepts NULL */

typedef firn_status firn_bench_task(void *context, int index, firn_bench *bench, firn_error *err);

/* Does the tasks 0 ... count - 1 in parallel. Of several failures, the first task's is reported. */
FIRN_NODISCARD firn_status firn_benches_run(firn_benches *benches, int count, firn_bench_task *task,
                                            void *context, firn_error *err);

/* Plain sums with the phase origin at pixel 0, between arrays that are aligned to 64 bytes. The
 * inverse uses up its input. */
void firn_bench_forward(const firn_bench *bench, int box_px, float *image, firn_complex *spectrum);
void firn_bench_inverse(const firn_bench *bench, int box_px, firn_complex *spectrum, float *image);

/* The shift that also moves the phase origin of such a transform to the centre. */
static inline firn_shift firn_centring_shift(firn_shift shift, int box_px)
{
    int centre = box_px / 2;
    return (firn_shift){shift.x - (float)centre, shift.y - (float)centre};
}

/* How the microscope turns a slice into an image. */
typedef struct {
    float scale;
    bool squared_ctf;
    bool aberrated; /* with the odd aberrations and the MTF */
} firn_prediction;

/* Fills bench->other_image with a particle's projection, at its origin and with its CTF. Uses both
 * spectra. */
void firn_bench_predict(firn_bench *bench, const firn_projector *projector, int64_t id,
                        firn_prediction how);

/* Notes whether bench->image goes with the projection in bench->other_image or against it, for the
 * check of contrast in firn_feed_queue. */
void firn_bench_compare(const firn_bench *bench, int64_t id);

/* Before a map is subtracted from unnormalised images. If it is on their own grey scale, as one
 * that another program made of them is, they keep that. */
FIRN_NODISCARD firn_status firn_views_match_grey_scale(const firn_views *views,
                                                       const firn_projector *projector,
                                                       firn_error *err);

#endif
