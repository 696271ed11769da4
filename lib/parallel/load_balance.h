/* Who does what among workers of unequal speed. Nothing here communicates or reads a clock.
 *
 * Particles are shared by measured speed. Only the fast workers, and only one for each GPU, own
 * classes. These owners do all that the others must wait for: accuracies and reconstructions. A
 * slow worker rests for an iteration if waiting for its references and sums would cost more than
 * its help saves. Every rank holds the same copy of this state. Workers count from 0 here. */
#ifndef FIRN_PARALLEL_LOAD_BALANCE_H
#define FIRN_PARALLEL_LOAD_BALANCE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* What placement has given a worker. */
typedef struct {
    int gpu_count;    /* 0 on the CPU */
    int first_sharer; /* the lowest worker on its GPU, or itself */
    bool sole_user;   /* it has one GPU, and has it to itself */
} firn_worker_placement;

typedef struct {
    firn_worker_placement placement;
    int part;     /* its part of the queue; -1 for a CPU beside GPUs */
    double speed; /* relative to the others */
    bool measured;
    double particles_per_s; /* when it was last measured */
    double setup_s;         /* for each voxel of the references, beyond the fastest worker's */
    bool resting;
    double share;    /* of the particles, as planned */
    int owner_index; /* its place among the owners, or -1 */
    int64_t particle_total;
} firn_worker_load;

typedef struct {
    int count, part_count, owner_count, working_count;
    firn_worker_load *workers;
    bool nobody_rests;
    double expectation_s; /* of the last iteration; 0 before the first */
    double voxels;        /* of this iteration's references */
} firn_load_balance;

/* placements may be NULL for workers that are all on the CPU. *balance is released also after a
 * failure. */
FIRN_NODISCARD firn_status firn_load_balance_form(const firn_worker_placement *placements,
                                                  int count, int thread_count,
                                                  firn_load_balance *balance, firn_error *err);

void firn_load_balance_release(firn_load_balance *balance); /* accepts {0} */

/* Chooses the owners, and those who rest, for an iteration with so many voxels of references. */
void firn_load_balance_plan(firn_load_balance *balance, double voxels);

/* The worker that reconstructs a class. */
int firn_load_balance_owner(const firn_load_balance *balance, int class_index);

/* The worker that reconstructs the second half of a single class, if that has an owner of its own:
 * the first fast one whose particles are of that half. */
int firn_load_balance_second_owner(const firn_load_balance *balance);

/* What one worker did in an iteration. */
typedef struct {
    double particle_count, busy_s;
    double setup_s; /* for its references */
} firn_worker_report;

double firn_worker_rate(const firn_worker_report *report); /* particles a second; 0 for none */

/* Takes in an iteration's reports, one for each worker. */
void firn_load_balance_review(firn_load_balance *balance, const firn_worker_report *reports,
                              double expectation_s);

/* A worker that asks for particles. */
typedef struct {
    int wanted;             /* the batch at which its device runs well */
    double fair;            /* with so many more it would finish together with the others */
    double particles_per_s; /* 0 if unknown */
    bool untried;           /* its speed is a guess */
    bool dispensable;       /* a much faster worker will come for what it leaves */
} firn_batch_request;

/* Batches shrink towards the end, so that workers finish together. 0 sends the worker away. */
int firn_load_balance_batch(firn_batch_request request);

/* Whether a worker that has finished its own half set should help with the other, whose workers
 * still need left_s. It must then begin a second search, and send a second set of sums. */
bool firn_load_balance_helps_other_half(double left_s, double elapsed_s);

#endif
