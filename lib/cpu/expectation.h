/* The searches of a CPU device: their plans, and the threads that share their batches.
 *
 * Functions named after an entry of firn_backend do what backend/backend.h says of that entry. A
 * particle's answers do not depend on the threads or on its batch. With several threads, the order
 * in which terms reach the sums does. */
#ifndef FIRN_CPU_EXPECTATION_H
#define FIRN_CPU_EXPECTATION_H

#include "cpu/worker.h"

/* A CPU device starts with this. Its opener fills in the kernels, limits and thread count of
 * plan.setup, and each iteration the grid. */
typedef struct {
    firn_device device;
    firn_cpu_plan plan;
    bool searching;
    firn_pool pool;
    firn_fft image_plans;
    firn_buffer coarse_cache, fine_cache, order;
    firn_buffer *copies;  /* [thread] */
    firn_worker *workers; /* [thread] */
    firn_work work[FIRN_STAGE_COUNT];
} firn_expectation;

FIRN_NODISCARD firn_status firn_expectation_configure(firn_expectation *expectation,
                                                      firn_image_source images, firn_error *err);

void firn_expectation_release(firn_expectation *expectation); /* in any state */

FIRN_NODISCARD firn_status firn_expectation_load_images(firn_device *device, const int64_t *ids,
                                                        int count, int box_px, firn_error *err);

/* The sums of the active classes have their voxels. */
FIRN_NODISCARD firn_status firn_expectation_begin_search(firn_expectation *expectation,
                                                         const firn_search *search,
                                                         firn_error *err);

FIRN_NODISCARD firn_status firn_expectation_expect(firn_device *device, const firn_batch *batch,
                                                   firn_posterior *posteriors, float *residuals,
                                                   firn_error *err);

FIRN_NODISCARD firn_status firn_expectation_end_search(firn_device *device,
                                                       double *direction_weights, firn_error *err);

/* Drops what an earlier search has left, and begins an empty plan for this one. */
void firn_expectation_start_plan(firn_expectation *expectation, const firn_search *search);

/* Before so many images are added: flushes the sums that have taken enough. */
FIRN_NODISCARD firn_status firn_expectation_keep_sums_precise(firn_expectation *expectation,
                                                              int count, firn_error *err);

/* Empties the threads' copies of the sums. */
void firn_expectation_merge_copies(firn_expectation *expectation);

void firn_expectation_take_work(firn_device *device, firn_work *work);

#endif
