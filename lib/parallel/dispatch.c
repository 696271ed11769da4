#include "parallel/dispatch.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/pipeline.h"
#include "base/progress.h"

enum { LEAVING = -1, FAILED = -2 };

/* The records of the worker's previous batch follow, unless it has failed. */
typedef struct {
    int32_t run; /* or LEAVING or FAILED */
    int32_t wanted;
} request;

/* The ids of both lists follow, and then the records of each list that is stale. */
typedef struct {
    int64_t batch_count, upcoming_count;
    int32_t batch_is_stale, upcoming_is_stale;
} reply;

/* What the leader knows of a worker in this step. */
typedef struct {
    bool at_work;
    bool helps_other_half;
    int turn;       /* the first whose run it may still ask for */
    double since_s; /* when it got its batch */
    firn_worker_report report;
} worker_timing;

struct firn_dispatch {
    firn_team *team;
    const firn_load_balance *balance;
    firn_particle_queue *queue;
    char *records; /* [particle] */
    size_t record_bytes;
    int32_t *holders; /* [particle]: the worker with the leader's record, or the leader for all */
    int batch_size;
    firn_id_list *current; /* [rank]: the batch that it is working on */
    int64_t *ids;          /* a reply's two lists */
    char *results;         /* a request's records */
    firn_progress progress;
    worker_timing *timings; /* [worker] */
    int64_t left;           /* particles not yet handed out */
    double start_s, seconds;
};

firn_status firn_dispatch_create(firn_team *team, const firn_load_balance *balance,
                                 firn_particle_queue *queue, void *records, size_t record_bytes,
                                 int batch_size, firn_dispatch **out, firn_error *err)
{
    firn_dispatch *dispatch = NULL;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(dispatch, 1, err));
    dispatch->team = team;
    dispatch->balance = balance;
    dispatch->queue = queue;
    dispatch->records = records;
    dispatch->record_bytes = record_bytes;
    dispatch->batch_size = batch_size;
    if (FIRN_ALLOCATE(dispatch->current, team->size, err) != FIRN_OK ||
        FIRN_ALLOCATE(dispatch->timings, balance->count, err) != FIRN_OK ||
        FIRN_ALLOCATE(dispatch->ids, 2 * (int64_t)batch_size, err) != FIRN_OK ||
        FIRN_ALLOCATE(dispatch->results, batch_size * (int64_t)record_bytes, err) != FIRN_OK) {
        firn_dispatch_free(dispatch);
        return FIRN_NO_MEMORY;
    }
    *out = dispatch;
    return FIRN_OK;
}

void firn_dispatch_free(firn_dispatch *dispatch)
{
    if (!dispatch)
        return;
    free(dispatch->holders);
    free(dispatch->current);
    free(dispatch->timings);
    free(dispatch->ids);
    free(dispatch->results);
    free(dispatch);
}

firn_status firn_dispatch_send_records(firn_dispatch *dispatch, int64_t particle_count,
                                       firn_error *err)
{
    bool serves = dispatch->team->size > 1 && firn_team_leads(dispatch->team);
    return serves ? FIRN_ALLOCATE(dispatch->holders, particle_count, err) : FIRN_OK;
}

void firn_dispatch_begin(firn_dispatch *dispatch, int64_t particle_count)
{
    memset(dispatch->current, 0, (size_t)dispatch->team->size * sizeof *dispatch->current);
    if (!firn_team_leads(dispatch->team))
        return;
    dispatch->left = particle_count;
    dispatch->start_s = firn_clock_seconds();
    firn_progress_start(&dispatch->progress, "Expectation", dispatch->left);
    for (int w = 0; w < dispatch->balance->count; w++)
        dispatch->timings[w] = (worker_timing){.at_work = !dispatch->balance->workers[w].resting};
}

/* This step's own timings count as soon as there is one for every worker. */
static double speed_of(const firn_dispatch *dispatch, int worker, bool all_timed)
{
    return all_timed ? firn_worker_rate(&dispatch->timings[worker].report)
                     : dispatch->balance->workers[worker].speed;
}

static int turn_of(const firn_dispatch *dispatch, int run, int worker)
{
    return firn_particle_queue_turn(dispatch->queue, run, dispatch->balance->workers[worker].part);
}

static bool is_home(const firn_dispatch *dispatch, int run, int worker)
{
    int part = dispatch->balance->workers[worker].part;
    return firn_particle_queue_is_home(dispatch->queue, run, part);
}

/* Whether the worker will ask for the run again, and go on until it is sent away. No worker is sent
 * away from a run with particles left unless another is sure to come, so none are lost. */
static bool is_sure_to_come(const firn_dispatch *dispatch, int run, int worker)
{
    const worker_timing *timing = &dispatch->timings[worker];
    return timing->at_work && timing->turn <= turn_of(dispatch, run, worker) &&
           is_home(dispatch, run, worker);
}

/* Taking particles from a worker on the same GPU would only load their images a second time. */
static bool leaves_run_to_sharer(const firn_dispatch *dispatch, int run, int worker)
{
    const firn_worker_load *loads = dispatch->balance->workers;
    for (int w = 0; w < dispatch->balance->count; w++)
        if (w != worker &&
            loads[w].placement.first_sharer == loads[worker].placement.first_sharer &&
            is_sure_to_come(dispatch, run, w))
            return !firn_particle_queue_has_own(dispatch->queue, run, loads[worker].part);
    return false;
}

static bool leaves_run_to_others(firn_dispatch *dispatch, int run, int worker)
{
    worker_timing *timing = &dispatch->timings[worker];
    if (leaves_run_to_sharer(dispatch, run, worker))
        return true;
    if (timing->helps_other_half || is_home(dispatch, run, worker))
        return false;
    double rate = 0, left = (double)firn_particle_queue_left(dispatch->queue, run);
    for (int w = 0; w < dispatch->balance->count; w++)
        if (is_sure_to_come(dispatch, run, w))
            rate += firn_worker_rate(&dispatch->timings[w].report);
    timing->helps_other_half =
        rate == 0 ||
        firn_load_balance_helps_other_half(left / rate, firn_clock_seconds() - dispatch->start_s);
    return !timing->helps_other_half;
}

/* The others are taken to be halfway through their batches. */
static firn_batch_request size_request(const firn_dispatch *dispatch, int worker, request asked)
{
    const firn_load_balance *balance = dispatch->balance;
    const worker_timing *timings = dispatch->timings;
    const firn_id_list *current = dispatch->current + firn_team_first_worker(dispatch->team);
    bool all_timed = true;
    for (int w = 0; w < balance->count; w++)
        all_timed = all_timed && (!timings[w].at_work || timings[w].report.particle_count > 0);

    firn_batch_request sizing = {.wanted = asked.wanted,
                                 .untried = !balance->workers[worker].measured &&
                                            timings[worker].report.particle_count == 0};
    double own = speed_of(dispatch, worker, all_timed), total = own, left = (double)dispatch->left;
    for (int w = 0; w < balance->count; w++) {
        if (w == worker || !timings[w].at_work)
            continue;
        double speed = speed_of(dispatch, w, all_timed);
        total += speed;
        left += (double)current[w].count / 2;
        sizing.dispensable |= speed > 2 * own && is_sure_to_come(dispatch, asked.run, w);
    }
    if (sizing.untried && balance->nobody_rests)
        sizing.dispensable = false; /* or it would never be timed */
    sizing.fair = left * own / total;
    sizing.particles_per_s = timings[worker].report.particle_count > 0
                                 ? firn_worker_rate(&timings[worker].report)
                                 : balance->workers[worker].particles_per_s;
    return sizing;
}

/* On the leader: counts the rank's batch as done and, for a run, gives it another. */
static firn_portion assign_batch(firn_dispatch *dispatch, int rank, request asked)
{
    int worker = rank - firn_team_first_worker(dispatch->team);
    int part = dispatch->balance->workers[worker].part;
    worker_timing *timing = &dispatch->timings[worker];
    int64_t done = dispatch->current[rank].count;
    double lap_s = firn_clock_lap(&timing->since_s);
    firn_progress_add(&dispatch->progress, done);
    timing->report.particle_count += (double)done;
    timing->report.busy_s += done > 0 ? lap_s : 0;

    firn_portion portion = {{NULL, 0}, {NULL, 0}};
    if (asked.run >= 0) {
        int count = dispatch->balance->count == 1 ? asked.wanted
                    : leaves_run_to_others(dispatch, asked.run, worker)
                        ? 0
                        : firn_load_balance_batch(size_request(dispatch, worker, asked));
        portion.batch = firn_particle_queue_take(dispatch->queue, asked.run, part, count);
        portion.upcoming = firn_particle_queue_peek(dispatch->queue, asked.run, part, count);
        dispatch->left -= portion.batch.count;
        timing->turn = turn_of(dispatch, asked.run, worker) + (portion.batch.count == 0);
    }
    timing->at_work = asked.run >= 0;
    dispatch->current[rank] = portion.batch;
    return portion;
}

/* The records of neighbouring ids need no copy. */
static char *place_of(const firn_dispatch *dispatch, firn_id_list list)
{
    for (int64_t i = 1; i < list.count; i++)
        if (list.ids[i] != list.ids[0] + i)
            return dispatch->results;
    return dispatch->records + list.ids[0] * dispatch->record_bytes;
}

static void note_holder(firn_dispatch *dispatch, int rank, firn_id_list list)
{
    for (int64_t i = 0; dispatch->holders && i < list.count; i++)
        dispatch->holders[list.ids[i]] = rank;
}

static void send_records(firn_dispatch *dispatch, int to, firn_id_list list)
{
    size_t bytes = dispatch->record_bytes;
    char *place = place_of(dispatch, list);
    for (int64_t i = 0; place == dispatch->results && i < list.count; i++)
        memcpy(place + i * bytes, dispatch->records + list.ids[i] * bytes, bytes);
    dispatch->team->send(dispatch->team, to, place, (size_t)list.count * bytes);
    note_holder(dispatch, to, list);
}

static void receive_records(firn_dispatch *dispatch, int from, firn_id_list list)
{
    size_t bytes = dispatch->record_bytes;
    char *place = place_of(dispatch, list);
    dispatch->team->receive(dispatch->team, from, place, (size_t)list.count * bytes);
    for (int64_t i = 0; place == dispatch->results && i < list.count; i++)
        memcpy(dispatch->records + list.ids[i] * bytes, place + i * bytes, bytes);
    note_holder(dispatch, from, list);
}

static bool is_stale(const firn_dispatch *dispatch, int rank, const int64_t *ids, int64_t count)
{
    for (int64_t i = 0; dispatch->holders && i < count; i++)
        if (dispatch->holders[ids[i]] != rank && dispatch->holders[ids[i]] != FIRN_LEADER)
            return true;
    return false;
}

static void send_request(firn_dispatch *dispatch, request asked)
{
    firn_team *team = dispatch->team;
    firn_id_list done = dispatch->current[team->rank];
    team->send(team, FIRN_LEADER, &asked, sizeof asked);
    if (asked.run != FAILED && done.count > 0)
        send_records(dispatch, FIRN_LEADER, done);
}

static int receive_request(firn_dispatch *dispatch, request *asked)
{
    firn_team *team = dispatch->team;
    int rank = team->receive(team, FIRN_ANY_RANK, asked, sizeof *asked);
    if (asked->run != FAILED && dispatch->current[rank].count > 0)
        receive_records(dispatch, rank, dispatch->current[rank]);
    return rank;
}

static void send_portion(firn_dispatch *dispatch, int rank, firn_portion portion)
{
    firn_team *team = dispatch->team;
    reply counts = {.batch_count = portion.batch.count,
                    .upcoming_count = portion.batch.count > 0 ? portion.upcoming.count : 0};
    counts.batch_is_stale = is_stale(dispatch, rank, portion.batch.ids, counts.batch_count);
    counts.upcoming_is_stale =
        is_stale(dispatch, rank, portion.upcoming.ids, counts.upcoming_count);
    team->send(team, rank, &counts, sizeof counts);
    if (!portion.batch.ids || counts.batch_count == 0)
        return;
    memcpy(dispatch->ids, portion.batch.ids, (size_t)counts.batch_count * sizeof(int64_t));
    memcpy(dispatch->ids + counts.batch_count, portion.upcoming.ids,
           (size_t)counts.upcoming_count * sizeof(int64_t));
    team->send(team, rank, dispatch->ids,
               (size_t)(counts.batch_count + counts.upcoming_count) * sizeof(int64_t));
    if (counts.batch_is_stale)
        send_records(dispatch, rank, portion.batch);
    if (counts.upcoming_is_stale)
        send_records(dispatch, rank, portion.upcoming);
}

static firn_portion receive_portion(firn_dispatch *dispatch)
{
    firn_team *team = dispatch->team;
    reply counts;
    team->receive(team, FIRN_LEADER, &counts, sizeof counts);
    if (counts.batch_count > 0)
        team->receive(team, FIRN_LEADER, dispatch->ids,
                      (size_t)(counts.batch_count + counts.upcoming_count) * sizeof(int64_t));
    firn_portion portion = {{dispatch->ids, counts.batch_count},
                            {dispatch->ids + counts.batch_count, counts.upcoming_count}};
    if (counts.batch_is_stale)
        receive_records(dispatch, FIRN_LEADER, portion.batch);
    if (counts.upcoming_is_stale)
        receive_records(dispatch, FIRN_LEADER, portion.upcoming);
    dispatch->current[team->rank] = portion.batch;
    return portion;
}

int firn_dispatch_run_of_turn(const firn_dispatch *dispatch, int turn)
{
    return turn_of(dispatch, turn, firn_team_worker(dispatch->team));
}

firn_portion firn_dispatch_next(firn_dispatch *dispatch, int run)
{
    request asked = {run, dispatch->batch_size};
    if (firn_team_leads(dispatch->team))
        return assign_batch(dispatch, FIRN_LEADER, asked);
    send_request(dispatch, asked);
    return receive_portion(dispatch);
}

void firn_dispatch_leave(firn_dispatch *dispatch, bool failed)
{
    if (firn_team_leads(dispatch->team))
        firn_progress_finish(&dispatch->progress);
    else
        send_request(dispatch, (request){failed ? FAILED : LEAVING, 0});
}

firn_status firn_dispatch_serve(firn_dispatch *dispatch, firn_error *err)
{
    firn_status status = FIRN_OK;
    bool stopping = false;
    for (int working = dispatch->balance->working_count; working > 0;) {
        request asked;
        int rank = receive_request(dispatch, &asked);
        if (status == FIRN_OK)
            status = firn_pipeline_check_stop(err);
        stopping = stopping || status != FIRN_OK || asked.run == FAILED;
        firn_portion portion =
            assign_batch(dispatch, rank, stopping ? (request){LEAVING, 0} : asked);
        if (asked.run >= 0)
            send_portion(dispatch, rank, portion);
        else
            working--;
    }
    firn_progress_finish(&dispatch->progress);
    dispatch->seconds = firn_clock_seconds() - dispatch->start_s;
    return status;
}

double firn_dispatch_report(const firn_dispatch *dispatch, firn_worker_report *reports)
{
    for (int w = 0; w < dispatch->balance->count; w++)
        reports[w] = dispatch->timings[w].report;
    return dispatch->seconds;
}
