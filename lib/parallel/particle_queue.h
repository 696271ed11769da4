/* Which worker aligns which particles, and in what order.
 *
 * A run is the particles of one half set and one geometry; it takes one search on a device. Each
 * run is cut into parts, in file order. The first half of the workers have the parts of the first
 * half set and the others those of the second, so that each fills and sends only one set of sums;
 * the middle one of an odd number has both. A worker takes batches from the front of its own part,
 * whose images it holds, and then from the back of the largest part that is left, so that unequal
 * workers finish together. Workers count from 0 here; a worker -1 has no part, and only takes from
 * the others'. */
#ifndef FIRN_PARALLEL_PARTICLE_QUEUE_H
#define FIRN_PARALLEL_PARTICLE_QUEUE_H

#include "geometry/rotation.h"
#include "io/particles/particles.h"

typedef struct firn_particle_queue firn_particle_queue;

typedef struct {
    const int64_t *ids;
    int64_t count;
} firn_id_list;

typedef enum {
    FIRN_UNSPLIT,
    FIRN_SPLIT_BY_HALF_SET, /* by particles->half */
    FIRN_SPLIT_BY_PARITY,   /* the particles of even and of odd id are the two halves */
} firn_queue_split;

/* Run half * geometry_count + geometry holds those particles. Borrows particles and file_order,
 * which lists all ids. The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_particle_queue_create(const firn_particles *particles,
                                                      const int64_t *file_order,
                                                      firn_queue_split split, int worker_count,
                                                      firn_particle_queue **out, firn_error *err);

void firn_particle_queue_free(firn_particle_queue *queue); /* accepts NULL */

int firn_particle_queue_run_count(const firn_particle_queue *queue);
int64_t firn_particle_queue_run_size(const firn_particle_queue *queue, int run);

/* Whether a run is of a half set that the worker has parts of. All are, for the worker -1. */
bool firn_particle_queue_is_home(const firn_particle_queue *queue, int run, int worker);

/* A worker visits the runs of its own half set first. This gives the run of a turn, and also the
 * turn of a run. */
int firn_particle_queue_turn(const firn_particle_queue *queue, int run, int worker);

/* Whether anything is left of the worker's own part of a run. */
bool firn_particle_queue_has_own(const firn_particle_queue *queue, int run, int worker);

/* What has not been handed out of a run, and of the later ones of its half set. */
int64_t firn_particle_queue_left(const firn_particle_queue *queue, int run);

/* The particles of all of a worker's own parts, in file order. The caller frees *ids, also after
 * a failure. */
FIRN_NODISCARD firn_status firn_particle_queue_share(const firn_particle_queue *queue, int worker,
                                                     int64_t **ids, int64_t *count,
                                                     firn_error *err);

/* Makes every particle available again, in file order. */
void firn_particle_queue_reset(firn_particle_queue *queue);

/* A particle's viewing direction, as a unit vector. Several threads call it at once. */
typedef firn_vector firn_direction_of(const void *context, int64_t id);

/* After a reset, for a local search: brings particles of like direction together, so that they find
 * the reference in the cache. It does so only within windows of some thousand images, which keeps
 * streaming from disk local. */
void firn_particle_queue_sort(firn_particle_queue *queue, firn_direction_of *direction_of,
                              const void *context);

/* After a reset: withdraws the particles that are not chosen[id]. The rest keep their worker. */
void firn_particle_queue_restrict(firn_particle_queue *queue, const bool *chosen);

/* For a queue split by parity: a reset and a restriction to these particles, in a time that does
 * not depend on the others. Sorts the list into the queue's order. */
void firn_particle_queue_select(firn_particle_queue *queue, int64_t *ids, int64_t count);

/* Hands out at most `wanted` particles of a run; none once the run is exhausted. The list is valid
 * until the next reset. */
firn_id_list firn_particle_queue_take(firn_particle_queue *queue, int run, int worker, int wanted);

/* What the worker will take next from its own parts, in this run or a later one. */
firn_id_list firn_particle_queue_peek(const firn_particle_queue *queue, int run, int worker,
                                      int wanted);

#endif
