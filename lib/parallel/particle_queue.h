/* Which worker aligns which particles, and in what order.
 *
 * A run is the particles of one half set and one geometry; it takes one search on a device. Each
 * run is cut into one part for each worker, in file order. A worker takes batches from the front of
 * its own part, whose images it holds, and then from the back of the largest part that is left, so
 * that unequal workers finish together. Workers count from 0 here; a worker -1 has no part, and
 * only takes from the others'. */
#ifndef FIRN_PARALLEL_PARTICLE_QUEUE_H
#define FIRN_PARALLEL_PARTICLE_QUEUE_H

#include "engine/model.h"
#include "io/particles.h"

typedef struct firn_particle_queue firn_particle_queue;

typedef struct {
    const int64_t *ids;
    int64_t count;
} firn_id_list;

/* Run half * geometry_count + geometry holds those particles. Borrows particles and file_order,
 * which lists all ids. The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_particle_queue_create(const firn_particles *particles,
                                                      const int64_t *file_order, int half_count,
                                                      int worker_count, firn_particle_queue **out,
                                                      firn_error *err);

/* The same with the particles of even and of odd id as the two halves. */
FIRN_NODISCARD firn_status firn_particle_queue_create_by_parity(const firn_particles *particles,
                                                                const int64_t *file_order,
                                                                int worker_count,
                                                                firn_particle_queue **out,
                                                                firn_error *err);

void firn_particle_queue_free(firn_particle_queue *queue); /* accepts NULL */

int firn_particle_queue_run_count(const firn_particle_queue *queue);
int64_t firn_particle_queue_run_size(const firn_particle_queue *queue, int run);

/* The particles of all of a worker's own parts, in file order. The caller frees *ids, also after
 * a failure. */
FIRN_NODISCARD firn_status firn_particle_queue_share(const firn_particle_queue *queue, int worker,
                                                     int64_t **ids, int64_t *count,
                                                     firn_error *err);

/* Makes every particle available again, in file order. Given their poses, for a local search, it
 * brings particles of like direction together, so that they find the reference in the cache. It
 * does so only within windows of some thousand images, which keeps streaming from disk local. */
void firn_particle_queue_reset(firn_particle_queue *queue, const firn_assignment *poses);

/* After a reset: withdraws the particles that are not chosen[id]. The rest keep their worker. */
void firn_particle_queue_restrict(firn_particle_queue *queue, const bool *chosen);

/* For a roster by parity: a reset and a restriction to these particles, in a time that does not
 * depend on the others. Sorts the list into the roster's order. */
void firn_particle_queue_select(firn_particle_queue *queue, int64_t *ids, int64_t count);

/* Hands out at most `wanted` particles of a run; none once the run is exhausted. The list is valid
 * until the next reset. */
firn_id_list firn_particle_queue_take(firn_particle_queue *queue, int run, int worker, int wanted);

/* What the worker will take next from its own parts, in this run or a later one. */
firn_id_list firn_particle_queue_peek(const firn_particle_queue *queue, int run, int worker,
                                      int wanted);

#endif
