/* Which worker aligns which particles, and in what order.
 *
 * A run is the particles of one half set and one geometry; it takes one search on a device. Each
 * run is cut into one part for each worker, in file order. A worker takes batches from the front of
 * its own part, whose images it holds, and then from the back of the largest part that is left, so
 * that unequal workers finish together. Workers count from 0 here; a worker -1 has no part, and
 * only takes from the others'. */
#ifndef FIRN_REFINE_ROSTER_H
#define FIRN_REFINE_ROSTER_H

#include "io/particles.h"
#include "refine/model.h"

typedef struct firn_roster firn_roster;

typedef struct {
    const int64_t *ids;
    int64_t count;
} firn_id_list;

/* Run half * geometry_count + geometry holds those particles. Borrows particles and file_order,
 * which lists all ids. The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_roster_create(const firn_particles *particles,
                                              const int64_t *file_order, int half_count,
                                              int worker_count, firn_roster **out, firn_error *err);

/* The same with the particles of even and of odd id as the two halves. */
FIRN_NODISCARD firn_status firn_roster_create_by_parity(const firn_particles *particles,
                                                        const int64_t *file_order, int worker_count,
                                                        firn_roster **out, firn_error *err);

void firn_roster_free(firn_roster *roster); /* accepts NULL */

int firn_roster_run_count(const firn_roster *roster);
int64_t firn_roster_run_size(const firn_roster *roster, int run);

/* The particles of all of a worker's own parts, in file order. The caller frees *ids, also after
 * a failure. */
FIRN_NODISCARD firn_status firn_roster_share(const firn_roster *roster, int worker, int64_t **ids,
                                             int64_t *count, firn_error *err);

/* Makes every particle available again, in file order. Given their poses, for a local search, it
 * brings particles of like direction together, so that they find the reference in the cache. It
 * does so only within windows of some thousand images, which keeps streaming from disk local. */
void firn_roster_reset(firn_roster *roster, const firn_assignment *poses);

/* After a reset: withdraws the particles that are not chosen[id]. The rest keep their worker. */
void firn_roster_restrict(firn_roster *roster, const bool *chosen);

/* For a roster by parity: a reset and a restriction to these particles, in a time that does not
 * depend on the others. Sorts the list into the roster's order. */
void firn_roster_select(firn_roster *roster, int64_t *ids, int64_t count);

/* Hands out at most `wanted` particles of a run; none once the run is exhausted. The list is valid
 * until the next reset. */
firn_id_list firn_roster_take(firn_roster *roster, int run, int worker, int wanted);

/* What the worker will take next from its own parts, in this run or a later one. */
firn_id_list firn_roster_peek(const firn_roster *roster, int run, int worker, int wanted);

#endif
