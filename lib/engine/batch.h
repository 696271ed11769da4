/* One batch of particles on its way to the device, and its posteriors on their way back.
 *
 * The work for single particles is shared among the caller's OpenMP threads, which also
 * describe the upcoming batch while a device off the host searches. Sums are added in the
 * batch's order, so the number of threads does not change them. */
#ifndef FIRN_ENGINE_BATCH_H
#define FIRN_ENGINE_BATCH_H

#include "engine/search_plan.h"

typedef struct firn_batch_work firn_batch_work;

/* For one search on the engine's device. It borrows the engine's batch memory. The caller owns
 * *out, NULL on failure. */
FIRN_NODISCARD firn_status firn_batch_work_create(firn_engine *engine, const firn_search_plan *plan,
                                                  firn_batch_work **out, firn_error *err);

void firn_batch_work_free(firn_batch_work *work); /* accepts NULL */

/* Has the device search these particles, replaces their assignments in the model, and adds to
 * sums. A posterior that is not finite is an error that names the particle. */
FIRN_NODISCARD firn_status firn_batch_expect(firn_batch_work *work, const firn_search_plan *plan,
                                             firn_portion portion, firn_statistics *sums,
                                             firn_error *err);

#endif
