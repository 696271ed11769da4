/* Where threads spread their slices without disturbing each other.
 *
 * All slices cross at the centre of a volume, so each thread has its own copy of the centre, which
 * for a small volume is all of it. Further out they rarely meet. There a thread claims a ball of
 * the shared volume, and waits only if another one holds a ball that touches it. */
#ifndef FIRN_CPU_TARGETS_H
#define FIRN_CPU_TARGETS_H

#include <stdatomic.h>

#include "cpu/setup/setup.h"

/* In padded voxels. It stands for its Friedel mate too. */
typedef struct {
    float centre[3], radius;
} firn_claimed_ball;

typedef struct {
    _Alignas(64) _Atomic uint64_t word; /* a packed class and ball, or 0 */
} firn_claim;

typedef struct {
    const firn_search_setup *setup;
    firn_volume_grid private_grid;
    bool all_private;
    firn_buffer *copies; /* [thread], each [class][voxel]; all zero outside a search */
    bool *used;          /* [thread][class], padded to keep threads apart */
    firn_claim *claims;  /* [thread] */
} firn_insertion_targets;

typedef struct {
    firn_sum *sums;
    firn_volume_grid grid;
    bool shared; /* to be written only under a claim */
} firn_target;

/* Borrows copies, one for each thread, until the search ends. */
FIRN_NODISCARD firn_status firn_targets_plan(const firn_search_setup *setup, firn_buffer *copies,
                                             firn_insertion_targets *targets, firn_error *err);

/* The volume for pixels that lie within reach of the origin. */
firn_target firn_targets_find(const firn_insertion_targets *targets, int thread, int class_index,
                              float reach);

/* Returns once no other thread can write a voxel that a pixel inside the ball is spread to. */
void firn_targets_claim(const firn_insertion_targets *targets, int thread, int class_index,
                        firn_claimed_ball ball);

void firn_targets_release(const firn_insertion_targets *targets, int thread);

/* Empties the copies into the shared sums, while no thread is writing. Returns the bytes read. */
double firn_targets_merge(const firn_insertion_targets *targets);

#endif
