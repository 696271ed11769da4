/* The GPUs that this process may use.
 *
 * Those are all that CUDA shows it. If CUDA_VISIBLE_DEVICES is not set, and Slurm or PBS has
 * granted the job only some of them, they are those. */
#ifndef FIRN_APPS_REFINE_RANKS_GPUS_H
#define FIRN_APPS_REFINE_RANKS_GPUS_H

#include "gpu/gpu.h"
#include "parallel/placement.h"

/* Arrays are by the id that --gpu uses. */
typedef struct {
    int count;
    int ordinal[FIRN_MOST_DEVICES];
    firn_gpu_facts facts[FIRN_MOST_DEVICES];
} firn_usable_gpus;

/* Fails unless there is one. */
FIRN_NODISCARD firn_status firn_usable_gpus_find(const char *host_name, firn_usable_gpus *gpus,
                                                 firn_error *err);

firn_visible_gpus firn_usable_gpus_view(const firn_usable_gpus *gpus, int host);

/* Fails with a message that lists them. */
FIRN_NODISCARD firn_status firn_usable_gpus_refuse(const firn_usable_gpus *gpus, const char *value,
                                                   int id, firn_error *err);

#endif
