/* The host's tools for the classes that a device does not reconstruct: images, and maps that take
 * gradient steps.
 *
 * Images get a bench for each thread, and are worked on side by side. Maps share one bench, and
 * each takes all threads. */
#ifndef FIRN_METHODS_GRADIENT_WORKSHOP_H
#define FIRN_METHODS_GRADIENT_WORKSHOP_H

#include "engine/model.h"
#include "job/settings/settings.h"
#include "volume/filter.h"
#include "volume/padded.h"

/* The arrays fit the workshop's grid. */
typedef struct {
    firn_padded *padded;
    firn_complex *coefficients;
    firn_sum *sums[2];
    double *spectrum;
    float *spare; /* a map, with --lowpass_mask */
    firn_status status;
    firn_error err;
} firn_bench;

typedef struct {
    firn_volume_grid grid;
    int bench_count;
    firn_bench *benches;
    float *sphere; /* the usual solvent mask */
} firn_workshop;

/* Makes the tools at the first call, and fits them to the current size. *workshop starts as {0},
 * and is released also after a failure. */
FIRN_NODISCARD firn_status firn_workshop_prepare(const firn_settings *settings,
                                                 const firn_model *model, firn_workshop *workshop,
                                                 firn_error *err);

void firn_workshop_release(firn_workshop *workshop);

typedef firn_status firn_bench_task(void *context, int item, firn_bench *bench);

/* For each item, fetch on the calling thread, unless it is NULL, and then work on any thread, at
 * the same bench. A task that fails leaves its message in the bench. */
FIRN_NODISCARD firn_status firn_workshop_run(const firn_workshop *workshop, const int *items,
                                             int count, firn_bench_task *fetch,
                                             firn_bench_task *work, void *context, firn_error *err);

/* Overwrites mask with the soft disc or sphere of the particles' diameter. */
void firn_sphere_mask(const firn_model_shape *shape, int edge_px, float *mask);

#endif
