/* Where the ranks of a refinement run, and which devices each worker opens. */
#ifndef FIRN_APPS_REFINE_RANKS_H
#define FIRN_APPS_REFINE_RANKS_H

#include "refine/refine.h"

typedef struct firn_ranks firn_ranks;

/* Collective. Places the workers, prints the table of ranks, and warns of threads bound to too few
 * cores. Only a worker that is to use a GPU touches the driver. Borrows settings and team. The
 * caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_ranks_survey(const firn_settings *settings, firn_team *team,
                                             firn_ranks **out, firn_error *err);

void firn_ranks_free(firn_ranks *ranks); /* accepts NULL */

/* On this rank's host; at least 1. */
int firn_ranks_workers_on_host(const firn_ranks *ranks);

/* Opens the CPU, or this worker's GPUs. Borrows ranks. */
firn_device_opener firn_ranks_device_opener(firn_ranks *ranks);

/* Collective. Prints the followers' peak host memory, if there are any. */
void firn_ranks_log_memory(firn_ranks *ranks);

#endif
