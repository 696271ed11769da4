/* Adding the workers' sums on the device of one of them: from GPU to GPU, through a host's memory,
 * or by messages, whichever is the best that works.
 *
 * For tests, FIRN_EXCHANGE is a list of words: `messages` adds sums as between hosts, and `all`
 * keeps slow workers from resting. */
#ifndef FIRN_PARALLEL_REDUCTION_H
#define FIRN_PARALLEL_REDUCTION_H

#include "backend/backend.h"
#include "parallel/load_balance.h"
#include "parallel/team.h"

typedef struct firn_reduction firn_reduction;

/* Collective, once the devices are configured; the ranks must still agree on the status. Borrows
 * its inputs, and notes in balance whether workers may rest. device is NULL on a leader that has
 * followers. The caller frees *out, also after a failure, before it closes the device. */
FIRN_NODISCARD firn_status firn_reduction_open(firn_team *team, firn_device *device,
                                               firn_load_balance *balance, firn_reduction **out,
                                               firn_error *err);

void firn_reduction_free(firn_reduction *reduction); /* accepts NULL */

/* Collective. Adds all workers' sums into those of the class's owner, and leaves the others'
 * unspecified. A rank that has no device, or rests, may name NULL.
 *
 * Calls are chained: each takes the status of the last, and a rank that has failed still takes
 * part, so that none waits for ever. The ranks agree on the status after the last call. */
FIRN_NODISCARD firn_status firn_reduction_add(firn_reduction *reduction, firn_volume_grid grid,
                                              firn_sums *sums, int class_index, firn_status status,
                                              firn_error *err);

#endif
