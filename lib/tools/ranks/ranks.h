/* Where the ranks of a job run, and which devices each worker opens. */
#ifndef FIRN_TOOLS_RANKS_RANKS_H
#define FIRN_TOOLS_RANKS_RANKS_H

#include "job/refine.h"

typedef struct firn_ranks firn_ranks;

typedef struct {
    const char *gpu; /* the value of --gpu, which is borrowed; NULL for the CPU */
    int thread_count;
    size_t max_gpu_bytes, spare_gpu_bytes; /* as in firn_gpu_options */
    bool leader_works;                     /* also if it has followers */
} firn_ranks_request;

/* Collective. Places the workers, prints the table of ranks, and warns of threads bound to too few
 * cores. Only a worker that is to use a GPU touches the driver. Borrows team. The
 * caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_ranks_place(const firn_ranks_request *request, firn_team *team,
                                            firn_ranks **out, firn_error *err);

void firn_ranks_free(firn_ranks *ranks); /* accepts NULL */

/* Opens the CPU, or this worker's GPUs. Borrows ranks. */
firn_device_opener firn_ranks_device_opener(firn_ranks *ranks);

/* Collective, for a program in which every rank works, the leader too. Places the ranks, and calls
 * `work` with this rank's device, which is closed afterwards. gpu is as in firn_ranks_request. */
FIRN_NODISCARD firn_status firn_ranks_work(const char *gpu, int thread_count, firn_team *team,
                                           firn_status (*work)(void *context, firn_device *device,
                                                               firn_error *err),
                                           void *context, firn_error *err);

/* Collective. Prints the followers' peak host memory, if there are any. */
void firn_ranks_log_memory(firn_ranks *ranks);

#endif
