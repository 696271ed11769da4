#include "mpi/mpi_team.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "mpi/library.h"
#include "mpi/summing.h"
#include "mpi/watch.h"
#include "parallel/hosts.h"
#include "parallel/versions.h"

enum {
    DEFAULT_PIECE_BYTES = 8 << 20,
    INLINE_BYTES = 1024, /* a message up to this size travels in its envelope */
};

typedef struct {
    firn_team team;
    bool launched; /* MPI is in use */
    firn_mpi_hosts hosts;
    firn_route route;
} mpi_team;

typedef struct {
    uint64_t bytes;
    unsigned char data[INLINE_BYTES];
} envelope;

static const char same_job_remedy[] =
    "check that all run the same firn with the same options and files";

static void on_mpi_error(MPI_Comm *communicator, int *code, ...)
{
    (void)communicator;
    char reason[MPI_MAX_ERROR_STRING] = "", host[MPI_MAX_PROCESSOR_NAME] = "";
    int length = 0, rank = 0;
    MPI_Error_string(*code, reason, &length);
    MPI_Get_processor_name(host, &length);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    firn_error err;
    firn_error_set(&err, "rank %d on %s: MPI failed: %s. Run firn_doctor with the same launcher",
                   rank, host, reason);
    firn_watch_end_job(FIRN_IO_ERROR, &err);
}

/* ---- Barriers ---- */

/* Before each collective call, the ranks check that all have come for the same purpose and size.
 * The barrier gives the minimum of each value, so a maximum is sent as its negative. A value v
 * travels as v * size + rank: the quotient then gives v back, and the remainder the rank that had
 * it. */
enum { LEAST_PURPOSE, GREATEST_PURPOSE, LEAST_BYTES, GREATEST_BYTES, SEVERITY };

static int64_t hash_purpose(const char *exchange, int root)
{
    uint32_t hash = 2166136261U + (uint32_t)root; /* FNV-1a */
    for (; *exchange; exchange++)
        hash = (hash ^ (unsigned char)*exchange) * 16777619U;
    return hash;
}

static _Noreturn void report_sizes(const mpi_team *self, const char *exchange, int one,
                                   uint64_t one_bytes, int other, uint64_t other_bytes)
{
    firn_error err;
    firn_error_set(&err,
                   "the ranks disagree on the size of %s: %" PRIu64 " bytes for rank %d on %s and "
                   "%" PRIu64 " for rank %d on %s; %s",
                   exchange, one_bytes, one, self->hosts.names[one], other_bytes, other,
                   self->hosts.names[other], same_job_remedy);
    firn_watch_end_job(FIRN_IO_ERROR, &err);
}

/* Ends the job if the ranks disagree. Gives the least severity, in the same encoding. */
static int64_t check_in(const mpi_team *self, firn_rank_group group, const char *exchange, int root,
                        size_t bytes, int64_t severity)
{
    int size = self->team.size, rank = self->team.rank;
    int64_t purpose = hash_purpose(exchange, root) * size + rank;
    int64_t amount = (int64_t)bytes * size + rank;
    int64_t found[FIRN_BARRIER_VALUES] = {purpose, -purpose, amount, -amount,
                                          severity * size + rank};
    firn_mpi_hosts_barrier(&self->hosts, group, found);

    int64_t least = found[LEAST_PURPOSE], greatest = -found[GREATEST_PURPOSE];
    if (least / size != greatest / size) {
        if (rank != least % size)
            firn_watch_await_end();
        firn_error err;
        firn_error_set(&err,
                       "the ranks are out of step: rank %d on %s has come to '%s' and rank %d on "
                       "%s to something else; %s",
                       rank, self->hosts.names[rank], exchange, (int)(greatest % size),
                       self->hosts.names[greatest % size], same_job_remedy);
        firn_watch_end_job(FIRN_IO_ERROR, &err);
    }
    least = found[LEAST_BYTES], greatest = -found[GREATEST_BYTES];
    if (least / size != greatest / size) {
        if (rank != least % size)
            firn_watch_await_end();
        report_sizes(self, exchange, rank, bytes, (int)(greatest % size),
                     (uint64_t)(greatest / size));
    }
    return found[SEVERITY];
}

/* ---- Collectives ---- */

/* Each of the team's calls starts with this, and ends with leave(). */
static const mpi_team *arrive(const firn_team *team)
{
    firn_watch_set_waiting(true);
    return (const mpi_team *)team;
}

static void leave(void)
{
    firn_watch_set_waiting(false);
}

static firn_status agree(firn_team *team, const char *stage, firn_status status, firn_error *err)
{
    enum { FAILED, ABORTED, FINE };
    const mpi_team *self = arrive(team);
    int own = status == FIRN_OK ? FINE : status == FIRN_ABORTED ? ABORTED : FAILED;
    int64_t first = check_in(self, FIRN_ALL_RANKS, stage, 0, 0, own);
    if (first / team->size != FINE) {
        int speaker = (int)(first % team->size);
        if (team->rank == speaker && speaker != FIRN_LEADER && status != FIRN_ABORTED)
            firn_error_context(err, "rank %d on %s", speaker, self->hosts.names[speaker]);
        firn_route_broadcast(&self->route, speaker, &status, sizeof status);
        firn_route_broadcast(&self->route, speaker, err->message, sizeof err->message);
    }
    leave();
    return status;
}

/* The shared buffer for a transfer, or -1 if it goes through MPI. MPI needs every rank on a core at
 * once, which costs a time slice where the workers' threads fill the host. */
static int choose_buffer(const mpi_team *self, size_t bytes)
{
    bool fits = bytes > 0 && bytes <= FIRN_SHARED_BUFFER_BYTES && bytes <= self->route.piece_bytes;
    return fits && self->hosts.single ? firn_mpi_hosts_next_buffer(&self->hosts) : -1;
}

static double *buffer_of(const mpi_team *self, int rank, int buffer)
{
    return self->hosts.shared->ranks[rank].buffers[buffer];
}

static void broadcast(firn_team *team, int root, void *data, size_t bytes)
{
    const mpi_team *self = arrive(team);
    int buffer = choose_buffer(self, bytes);
    if (buffer >= 0 && team->rank == root)
        memcpy(buffer_of(self, root, buffer), data, bytes);
    check_in(self, FIRN_ALL_RANKS, "a broadcast", root, bytes, 0);
    if (buffer < 0)
        firn_route_broadcast(&self->route, root, data, bytes);
    else if (team->rank != root)
        memcpy(data, buffer_of(self, root, buffer), bytes);
    leave();
}

static void add_buffers(const mpi_team *self, int buffer, double *values, size_t count)
{
    memcpy(values, buffer_of(self, 0, buffer), count * sizeof *values);
    for (int rank = 1; rank < self->team.size; rank++) {
        const double *terms = buffer_of(self, rank, buffer);
        for (size_t i = 0; i < count; i++)
            values[i] += terms[i];
    }
}

static void sum(firn_team *team, double *values, size_t count)
{
    const mpi_team *self = arrive(team);
    size_t bytes = count * sizeof *values;
    int buffer = choose_buffer(self, bytes);
    if (buffer >= 0)
        memcpy(buffer_of(self, team->rank, buffer), values, bytes);
    check_in(self, FIRN_ALL_RANKS, "a sum", 0, bytes, 0);
    if (buffer >= 0) {
        add_buffers(self, buffer, values, count);
    } else {
        firn_sum_to_root(&self->route, FIRN_ALL_RANKS, FIRN_LEADER, values, count, sizeof *values);
        firn_route_broadcast(&self->route, FIRN_LEADER, values, bytes);
    }
    leave();
}

static void sum_to_worker(firn_team *team, int root, float *values, size_t count)
{
    if (firn_team_worker_count(team) == 1)
        return;
    const mpi_team *self = arrive(team);
    check_in(self, FIRN_WORKERS, "a sum of volumes", root, count * sizeof *values, 0);
    firn_sum_to_root(&self->route, FIRN_WORKERS, root, values, count, sizeof *values);
    leave();
}

static void sum_parts(firn_team *team, const firn_sum_parts *parts)
{
    const mpi_team *self = arrive(team);
    size_t bytes = 0;
    for (int64_t i = 0; i < parts->count; i++)
        bytes += parts->describe(parts->context, i).count * sizeof(float);
    check_in(self, FIRN_WORKERS, "a sum of volumes", (int)parts->count, bytes, 0);
    firn_sum_in_parts(&self->route, FIRN_WORKERS, parts, sizeof(float));
    leave();
}

static void *share(firn_team *team, size_t bytes)
{
    const mpi_team *self = arrive(team);
    check_in(self, FIRN_ALL_RANKS, "sharing memory", 0, 0, 0);
    void *memory =
        self->hosts.can_share && team->size > 1 ? firn_mpi_hosts_share(&self->hosts, bytes) : NULL;
    leave();
    return memory;
}

static void publish(firn_team *team, int root, void *shared, size_t bytes)
{
    const mpi_team *self = arrive(team);
    check_in(self, FIRN_ALL_RANKS, "sending a map", root, bytes, 0);
    if (firn_hosts_count(team) > 1) {
        if (team->rank == self->hosts.groups[FIRN_ALL_RANKS].root)
            firn_route_between_hosts(&self->route, root, shared, bytes);
        firn_mpi_hosts_step(&self->hosts, FIRN_ALL_RANKS);
    }
    leave();
}

/* ---- Messages ---- */

static void send_message(firn_team *team, int to, const void *data, size_t bytes)
{
    const mpi_team *self = arrive(team);
    envelope head = {.bytes = bytes};
    size_t inline_bytes = bytes <= INLINE_BYTES ? bytes : 0;
    if (inline_bytes > 0)
        memcpy(head.data, data, bytes);

    /* A synchronous send ends only when the receiver has arrived, who then wakes this rank. */
    bool has_pieces = bytes > inline_bytes;
    MPI_Request request;
    FIRN_MPI_LOCKED((has_pieces ? MPI_Issend : MPI_Isend)(
        &head, (int)(offsetof(envelope, data) + inline_bytes), MPI_BYTE, to, FIRN_ENVELOPE_TAG,
        MPI_COMM_WORLD, &request));
    firn_wakeup_signal(firn_mpi_hosts_wakeup(&self->hosts, to));
    if (!self->hosts.single)
        firn_wait_briefly(request);
    firn_wait_asleep(&request, firn_mpi_hosts_wakeup(&self->hosts, team->rank),
                     has_pieces && firn_mpi_hosts_wakeup(&self->hosts, to));

    firn_route_send(&self->route, to, data, bytes - inline_bytes);
    leave();
}

static int receive_message(firn_team *team, int from, void *data, size_t bytes)
{
    const mpi_team *self = arrive(team);
    envelope head;
    MPI_Request request;
    FIRN_MPI_LOCKED(MPI_Irecv(&head, sizeof head, MPI_BYTE,
                              from == FIRN_ANY_RANK ? MPI_ANY_SOURCE : from, FIRN_ENVELOPE_TAG,
                              MPI_COMM_WORLD, &request));
    if (from != FIRN_ANY_RANK && !self->hosts.single)
        firn_wait_briefly(request);
    bool will_wake = from == FIRN_ANY_RANK ? self->hosts.single
                                           : firn_mpi_hosts_wakeup(&self->hosts, from) != NULL;
    int sender =
        firn_wait_asleep(&request, firn_mpi_hosts_wakeup(&self->hosts, team->rank), will_wake);
    if (head.bytes != bytes)
        report_sizes(self, "a message", sender, head.bytes, team->rank, bytes);

    size_t inline_bytes = bytes <= INLINE_BYTES ? bytes : 0;
    if (inline_bytes > 0)
        memcpy(data, head.data, bytes);
    firn_route_receive(&self->route, sender, data, bytes - inline_bytes);
    leave();
    return sender;
}

/* ---- Start and end ---- */

static void enter(firn_team *team, const char *stage)
{
    (void)team;
    firn_watch_enter(stage);
}

static void discount_other_threads(firn_team *team)
{
    (void)team;
    firn_watch_count_own_thread();
}

#ifdef __SANITIZE_ADDRESS__
/* Open MPI leaks from modules that it has unloaded, which no suppression can name. The same code
 * is checked for leaks when it runs without a launcher. */
int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void)
{
    int started = 0;
    MPI_Initialized(&started);
    return started;
}
#endif

/* See firn_mpi_lock. */
static firn_status start_mpi(firn_error *err)
{
    bool needs_multiple = firn_mpi_ignores_serialized(firn_mpi_library_loaded());
    int wanted = needs_multiple ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED, level = 0;
    if (MPI_Init_thread(NULL, NULL, wanted, &level) != MPI_SUCCESS)
        return firn_fail(err, FIRN_IO_ERROR, "MPI did not start: use the mpirun of %s",
                         firn_mpi_library_built());
    if (level < wanted)
        return firn_fail(err, FIRN_IO_ERROR,
                         "%s lacks %s: build firn with an MPI that supports threads",
                         firn_mpi_library_loaded(),
                         needs_multiple ? "MPI_THREAD_MULTIPLE" : "MPI_THREAD_SERIALIZED");
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(on_mpi_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);
    return FIRN_OK;
}

/* A host's buffers lie in one run, and those of a rank that shares them in another. */
static void list_sum_buffers(const firn_route *route, firn_memory_span *spans)
{
    const firn_mpi_hosts *hosts = route->hosts;
    char *first = hosts->single ? firn_route_totals(route, 0) : firn_route_arrivals(route, 0);
    char *last = firn_route_totals(route, firn_route_stage_count(route) - 1);
    spans[0] = (firn_memory_span){first, (size_t)(last - first) + route->buffer_bytes};
    if (hosts->groups[FIRN_WORKERS].other_count > (hosts->single ? 1 : 0))
        spans[1] = (firn_memory_span){firn_route_terms(route, hosts->rank, 0),
                                      FIRN_TERM_BUFFERS * route->buffer_bytes};
}

static firn_status join_ranks(mpi_team *self, firn_mpi_options options, firn_error *err)
{
    options.timeout_s = options.timeout_s > 0 ? options.timeout_s : FIRN_DEFAULT_TIMEOUT_S;
    options.piece_bytes = options.piece_bytes > 0 ? options.piece_bytes : DEFAULT_PIECE_BYTES;
    firn_mpi_library_prepare();
    FIRN_TRY(firn_watch_start(&options, err));
    firn_status status = start_mpi(err);
    if (status == FIRN_OK)
        status = firn_mpi_hosts_survey(&self->hosts, err);
    if (status == FIRN_OK)
        status = firn_route_open(&self->hosts, options.piece_bytes, &self->route, err);
    if (status == FIRN_OK)
        status = firn_watch_connect(&self->hosts, err);
    if (status != FIRN_OK)
        firn_watch_end_job(status, err);

    self->team = (firn_team){.rank = self->hosts.rank,
                             .size = self->hosts.size,
                             .host = self->hosts.lowest,
                             .timeout_s = options.timeout_s,
                             .piece_bytes = options.piece_bytes,
                             .enter = enter,
                             .discount_other_threads = discount_other_threads,
                             .agree = agree,
                             .broadcast = broadcast,
                             .sum = sum,
                             .sum_to_worker = sum_to_worker,
                             .sum_parts = sum_parts,
                             .share = share,
                             .publish = publish,
                             .send = send_message,
                             .receive = receive_message};
    list_sum_buffers(&self->route, self->team.sum_buffers);
    firn_watch_enter("starting");
    return FIRN_OK;
}

double firn_mpi_find_timeout(int argc, char *const *argv)
{
    for (int i = argc - 2; i > 0; i--) {
        if (strcmp(argv[i], "--rank_timeout") == 0) {
            double seconds = strtod(argv[i + 1], NULL);
            return seconds >= 1 ? seconds : 0;
        }
    }
    return 0;
}

firn_status firn_mpi_open(const firn_mpi_options *options, firn_team **out, firn_error *err)
{
    *out = NULL;
    mpi_team *self = NULL;
    FIRN_TRY(FIRN_ALLOCATE(self, 1, err));
    self->team = firn_team_of_one();
    self->launched = firn_mpi_library_is_launched();

    firn_status status = self->launched ? join_ranks(self, *options, err) : FIRN_OK;
    if (status != FIRN_OK) {
        free(self);
        return status;
    }
    self->team.built_with = firn_mpi_library_built();
    self->team.runs_with = firn_mpi_library_loaded();
    *out = &self->team;
    return FIRN_OK;
}

void firn_mpi_close(firn_team *team)
{
    mpi_team *self = (mpi_team *)team;
    if (self && self->launched) {
        check_in(arrive(team), FIRN_ALL_RANKS, "the end", 0, 0, 0);
        firn_watch_stop();
        firn_route_close(&self->route);
        firn_mpi_hosts_release(&self->hosts);
        MPI_Finalize();
    }
    free(self);
}
