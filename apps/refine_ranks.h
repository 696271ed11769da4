/* Where the ranks of a refinement run, and which device each worker opens. */
#ifndef FIRN_APPS_REFINE_RANKS_H
#define FIRN_APPS_REFINE_RANKS_H

#include "refine/refine.h"

typedef struct firn_ranks firn_ranks;

/* Collective. Learns every rank's host, and warns of idle GPUs and of threads bound to too few
 * cores. Touches no GPU. Borrows settings and team. The caller owns *out, NULL on failure. */
FIRN_NODISCARD firn_status firn_ranks_survey(const firn_settings *settings, firn_team *team,
                                             firn_ranks **out, firn_error *err);

void firn_ranks_free(firn_ranks *ranks); /* accepts NULL */

/* On this rank's host; 1 for a leader that has followers. */
int firn_ranks_workers_on_host(const firn_ranks *ranks);

/* Opens the CPU, or this worker's GPU, and prints which. Borrows ranks. */
firn_device_opener firn_ranks_device_opener(firn_ranks *ranks);

/* Collective. Prints the followers' peak host memory, if there are any. */
void firn_ranks_log_memory(firn_ranks *ranks);

#endif
