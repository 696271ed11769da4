/* Handing out the batches of one expectation step, and gathering their results.
 *
 * A worker asks for batches run by run, and then leaves. Each request carries the results of
 * the worker's previous batch to the leader, which also shows the progress. A leader with followers
 * serves them until all have left; one that is alone takes from the queue itself. The leader
 * times every batch, and sizes the next by the workers' speeds. Resting workers take no part. */
#ifndef FIRN_PARALLEL_DISPATCH_H
#define FIRN_PARALLEL_DISPATCH_H

#include "parallel/load_balance.h"
#include "parallel/particle_queue.h"
#include "parallel/team.h"

typedef struct firn_dispatch firn_dispatch;

/* Valid until the next call on the dispatch. */
typedef struct {
    firn_id_list batch; /* empty once the run is exhausted or the job is stopping */
    firn_id_list upcoming;
} firn_portion;

/* Borrows team, balance, queue and records, which holds a result of record_bytes for each particle.
 * batch_size is that of the rank's device; a leader with followers gives at least the largest of
 * theirs. The caller owns *out, NULL on failure. */
FIRN_NODISCARD firn_status firn_dispatch_create(firn_team *team, const firn_load_balance *balance,
                                                firn_particle_queue *queue, void *records,
                                                size_t record_bytes, int batch_size,
                                                firn_dispatch **out, firn_error *err);

void firn_dispatch_free(firn_dispatch *dispatch); /* accepts NULL */

/* On every rank, while all have the same records. From now on the leader sends a worker the records
 * of its batches if another worker has changed them, so that they need not go to every rank. */
FIRN_NODISCARD firn_status firn_dispatch_send_records(firn_dispatch *dispatch,
                                                      int64_t particle_count, firn_error *err);

/* On every rank, before the calls below, once the leader has queued so many particles. */
void firn_dispatch_begin(firn_dispatch *dispatch, int64_t particle_count);

/* For workers, who ask for the runs in this order. */
int firn_dispatch_run_of_turn(const firn_dispatch *dispatch, int turn);

/* For workers. The results of the previous batch must be in the records by now. */
firn_portion firn_dispatch_next(firn_dispatch *dispatch, int run);

/* For workers, once a step, also after a failure. The others then get no more batches. */
void firn_dispatch_leave(firn_dispatch *dispatch, bool failed);

/* For a leader with followers. FIRN_ABORTED if it was asked to stop meanwhile. */
FIRN_NODISCARD firn_status firn_dispatch_serve(firn_dispatch *dispatch, firn_error *err);

/* For a leader with followers, after serving: fills in what each worker did, and gives the seconds
 * that the step took. */
double firn_dispatch_report(const firn_dispatch *dispatch, firn_worker_report *reports);

#endif
