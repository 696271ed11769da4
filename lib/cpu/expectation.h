/* The searches of a CPU device: their plans, and the threads that share their batches.
 *
 * Functions named after an entry of firn_backend do what backend/backend.h says of that entry. A
 * particle's answers do not depend on the threads or on its batch. With several threads, the order
 * in which terms reach the sums does. */
#ifndef FIRN_CPU_EXPECTATION_H
#define FIRN_CPU_EXPECTATION_H

#include "cpu/setup.h"

typedef struct firn_expectation firn_expectation;

/* Copies the setup's kernels, limits and thread count. The caller owns *out, which is NULL
 * on failure. */
FIRN_NODISCARD firn_status firn_expectation_create(const firn_search_setup *setup,
                                                   firn_image_source images, firn_expectation **out,
                                                   firn_error *err);

void firn_expectation_free(firn_expectation *expectation); /* accepts NULL */

FIRN_NODISCARD firn_status firn_expectation_load_images(firn_expectation *expectation,
                                                        const int64_t *ids, int count, int box_px,
                                                        firn_error *err);

/* The sums of the active classes have their voxels, on this grid. */
FIRN_NODISCARD firn_status firn_expectation_begin_search(firn_expectation *expectation,
                                                         const firn_search *search,
                                                         firn_volume_grid grid, firn_error *err);

FIRN_NODISCARD firn_status firn_expectation_expect(firn_expectation *expectation,
                                                   const firn_batch *batch,
                                                   firn_posterior *posteriors, float *residuals,
                                                   firn_error *err);

void firn_expectation_end_search(firn_expectation *expectation, double *direction_weights);

void firn_expectation_take_work(firn_expectation *expectation, firn_work *work);

#endif
