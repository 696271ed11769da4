/* Adding the workers' packed sums on the device of one of them: from GPU to GPU if NCCL works, and
 * otherwise through the team. */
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

typedef struct {
    firn_packed_ball ball; /* the part of each volume that travels */
    int set_count, class_count;
    firn_sums *const *sums; /* [set][class]; unread on a rank that has no device, or rests */
    const int *owners;      /* [set][class]: a worker's rank, or -1 to leave the volume out */
} firn_reduced_sums;

/* Collective. Adds the sums of all other workers that hold any to those of the owner, and leaves
 * theirs as they are. Adds what they send, in all, to *bytes. The ranks must still agree on the
 * status. */
FIRN_NODISCARD firn_status firn_reduction_add(firn_reduction *reduction,
                                              const firn_reduced_sums *volumes, double *bytes,
                                              firn_error *err);

#endif
