#include "mpi/watch.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "doctor/launch.h"
#include "refine/pipeline.h"

static const double tick_s = 0.2;
static const double start_allowance_s = 60;
static const double stall_timeouts = 10;
static const double stop_deadline_s = 7;
/* mpirun answers a rank's death with SIGTERM a second later, and SIGKILL after another. */
static const double silence_when_stopping_s = 1.3;
/* The last resort, should the launcher not end this process. */
static const unsigned linger_s = 15;

/* A sign of life. */
typedef enum {
    WAITING, /* for other ranks */
    IDLE,    /* outside the team's calls, yet without using a processor */
    WORKING,
    CLOSING, /* the last sign */
    ENDING,  /* the sender has reported a fault and is ending the job */
} sign;

typedef struct {
    int heard, said;
    double silent_s;
    MPI_Request request;
} peer;

static struct {
    firn_mpi_options options;
    pthread_t thread;
    firn_bell bell;
    atomic_bool connected, closing, waiting;
    _Atomic uint64_t call_count;

    /* Under the lock. */
    const firn_mpi_hosts *hosts;
    MPI_Comm line;
    peer *peers; /* [rank]; the leader has all followers, and a follower the leader */
    int first_peer, peer_end;
    char stage[128];
    bool ending;

    /* The thread's own. */
    uint64_t calls_seen;
    double work_mark_s, work_mark_cpu_s, stalled_s, stopping_s;
    int missing_rank;
} watch;

/* ---- Ending ---- */

_Noreturn void firn_watch_await_end(void)
{
    for (double end_s = firn_clock_seconds() + linger_s; firn_clock_seconds() < end_s;)
        firn_sleep(1);
    _exit(1);
}

static void announce_end(void)
{
    static const int ending = ENDING;
    for (int rank = watch.first_peer; rank < watch.peer_end; rank++) {
        int done = 0;
        MPI_Isend(&ending, 1, MPI_INT, rank, 0, watch.line, &watch.peers[rank].request);
        MPI_Test(&watch.peers[rank].request, &done, MPI_STATUS_IGNORE);
    }
}

_Noreturn void firn_watch_end_job(firn_status status, firn_error *err)
{
    firn_mpi_lock();
    firn_room *room = watch.connected ? watch.hosts->room : NULL;
    if (watch.ending || (room && atomic_exchange(&room->ending, true)))
        firn_watch_await_end();
    watch.ending = true;
    if (watch.stage[0])
        firn_error_context(err, "%s", watch.stage);
    if (watch.options.on_broken)
        watch.options.on_broken(status, err);

    signal(SIGALRM, SIG_DFL);
    alarm(linger_s);
    int exit_code = firn_pipeline_exit_code(status);
    if (watch.connected) {
        MPI_Comm_set_errhandler(watch.line, MPI_ERRORS_RETURN);
        announce_end();
        MPI_Abort(MPI_COMM_WORLD, exit_code);
    }
    _exit(exit_code);
}

static _Noreturn void blame(int rank, const char *finding, const char *remedy)
{
    firn_error err;
    firn_error_set(&err, "rank %d on %s %s. %s", rank, watch.hosts->names[rank], finding, remedy);
    firn_watch_end_job(FIRN_IO_ERROR, &err);
}

/* ---- Signs of life ---- */

static sign own_sign(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    double cpu_s = (double)used.tv_sec + 1e-9 * (double)used.tv_nsec, now_s = firn_clock_seconds();
    /* More than this thread and those of MPI and CUDA use while they wait. */
    bool computes = cpu_s - watch.work_mark_cpu_s > 0.03 + 0.005 * (now_s - watch.work_mark_s);
    uint64_t calls = watch.call_count;
    bool waiting = watch.waiting, works = calls != watch.calls_seen || (computes && !waiting);
    if (works || waiting) {
        watch.calls_seen = calls;
        watch.work_mark_s = now_s;
        watch.work_mark_cpu_s = cpu_s;
    }
    return works ? WORKING : waiting ? WAITING : IDLE;
}

/* Gives whether both sides have said their last. */
static bool send_signs(sign own)
{
    bool finished = true;
    for (int rank = watch.first_peer; rank < watch.peer_end; rank++) {
        peer *other = &watch.peers[rank];
        int sent = 0;
        MPI_Test(&other->request, &sent, MPI_STATUS_IGNORE);
        finished = finished && sent && other->said == CLOSING && other->heard == CLOSING;
        if (sent && other->said != CLOSING) {
            other->said = (int)own;
            MPI_Isend(&other->said, 1, MPI_INT, rank, 0, watch.line, &other->request);
        }
    }
    return finished;
}

static void receive_signs(void)
{
    /* One look may only fetch what the next one finds. */
    for (int misses = 0; misses < 3;) {
        int found = 0;
        MPI_Status status;
        MPI_Iprobe(MPI_ANY_SOURCE, 0, watch.line, &found, &status);
        misses = found ? 0 : misses + 1;
        if (!found)
            continue;
        peer *other = &watch.peers[status.MPI_SOURCE];
        MPI_Recv(&other->heard, 1, MPI_INT, status.MPI_SOURCE, 0, watch.line, MPI_STATUS_IGNORE);
        other->silent_s = 0;
        if (other->heard == WORKING)
            watch.stalled_s = 0;
        if (other->heard == ENDING) {
            announce_end();
            firn_watch_await_end();
        }
    }
}

/* ---- Findings ---- */

static const char died_remedy[] = "If it printed no error, look in that host's system log: most "
                                  "often it ran out of memory";

/* A rank that knew of a stop may be killed by the launcher, which then takes this one too before
 * the next tick. */
static void look_for_the_dead(void)
{
    for (int rank = 0; rank < watch.hosts->size; rank++) {
        const firn_rank_seat *seat = firn_mpi_hosts_seat(watch.hosts, rank);
        if (!seat || kill(seat->process, 0) == 0 || errno != ESRCH)
            continue;
        if ((watch.stopping_s == 0 && !seat->stopping) || watch.missing_rank == rank)
            blame(rank, "has died", died_remedy);
        watch.missing_rank = rank;
        return;
    }
}

/* The follower that speaks for a lost leader: one on another host, if there is any. */
static int deputy(void)
{
    for (int rank = 1; rank < watch.hosts->size; rank++)
        if (watch.hosts->lowest[rank] != FIRN_LEADER)
            return rank;
    return 1;
}

static void look_for_the_silent(double elapsed_s)
{
    int own = watch.hosts->rank;
    double patience = own == FIRN_LEADER || own == deputy() ? 1 : 2;
    for (int rank = watch.first_peer; rank < watch.peer_end; rank++) {
        peer *other = &watch.peers[rank];
        if (other->heard == CLOSING)
            continue;
        if (watch.stopping_s > 0 && other->silent_s > patience * silence_when_stopping_s &&
            !firn_mpi_hosts_seat(watch.hosts, rank))
            blame(rank, "has died or is cut off", died_remedy);
        if (other->silent_s > patience * watch.options.timeout_s) {
            char finding[96];
            snprintf(finding, sizeof finding, "has not responded for %s",
                     firn_describe_duration(other->silent_s).text);
            blame(rank, finding,
                  "Check that host and its network, or raise --rank_timeout if it was only paused");
        }
        other->silent_s += elapsed_s;
    }
}

/* On the leader. */
static void look_for_a_stall(sign own, double elapsed_s)
{
    watch.stalled_s = own == WORKING ? 0 : watch.stalled_s + elapsed_s;
    if (watch.stalled_s <= stall_timeouts * watch.options.timeout_s)
        return;
    char finding[96];
    snprintf(finding, sizeof finding, "has done no work for %s, nor has any other",
             firn_describe_duration(watch.stalled_s).text);
    watch.peers[FIRN_LEADER].heard = (int)own;
    for (int rank = 0; rank < watch.hosts->size; rank++)
        if (watch.peers[rank].heard == IDLE)
            blame(rank, finding, "Check its file systems and its GPU, or raise --rank_timeout");
    blame(FIRN_LEADER, finding, "All wait for each other: test the network with firn_doctor");
}

static void look_for_a_stop(double elapsed_s)
{
    firn_error err;
    if (firn_pipeline_check_stop(&err) == FIRN_OK)
        return;
    firn_rank_seat *seat = firn_mpi_hosts_seat(watch.hosts, watch.hosts->rank);
    if (seat)
        seat->stopping = true;
    watch.stopping_s += elapsed_s;
    if (watch.stopping_s < stop_deadline_s + (watch.hosts->rank == FIRN_LEADER ? 0 : 1))
        return;
    size_t length = strlen(err.message);
    snprintf(err.message + length, sizeof err.message - length,
             "; the stage was cut short, and --resume takes up the newest checkpoint");
    firn_watch_end_job(FIRN_ABORTED, &err);
}

static void look_at_the_start(double waited_s)
{
    double limit_s = watch.options.timeout_s + start_allowance_s;
    if (waited_s < limit_s + (firn_launch_find().index == 0 ? 0 : linger_s))
        return;
    firn_error err;
    firn_error_set(&err,
                   "the ranks have not found each other in %s. Most often MPI has chosen a network "
                   "that does not join the hosts: name one, as in mpirun --mca btl_tcp_if_include "
                   "eth0; or raise --rank_timeout",
                   firn_describe_duration(waited_s).text);
    firn_watch_end_job(FIRN_IO_ERROR, &err);
}

/* ---- The thread ---- */

/* Gives whether the watch is over. */
static bool look_around(double elapsed_s)
{
    bool closing = watch.closing;
    sign own = closing ? CLOSING : own_sign();
    receive_signs();
    bool finished = send_signs(own);
    look_for_the_silent(elapsed_s);
    if (closing)
        return finished;
    look_for_a_stop(elapsed_s);
    look_for_the_dead();
    if (watch.hosts->rank == FIRN_LEADER)
        look_for_a_stall(own, elapsed_s);
    return false;
}

static void *keep_watch(void *unused)
{
    double mark_s = firn_clock_seconds(), starting_s = 0;
    for (bool over = false; !over;) {
        firn_bell_sleep(&watch.bell, 0, tick_s);
        if (watch.closing)
            firn_sleep(100e-6);
        double elapsed_s = fmin(firn_clock_lap(&mark_s), 2 * tick_s);
        if (!watch.connected) {
            starting_s += elapsed_s;
            look_at_the_start(starting_s);
            continue;
        }
        firn_mpi_lock();
        over = look_around(elapsed_s);
        firn_mpi_unlock();
    }
    return unused;
}

firn_status firn_watch_start(const firn_mpi_options *options, firn_error *err)
{
    watch.options = *options;
    watch.missing_rank = -1;
    int code = pthread_create(&watch.thread, NULL, keep_watch, NULL);
    if (code != 0)
        return firn_fail(err, FIRN_NO_MEMORY, "cannot start a thread: %s", strerror(code));
    return FIRN_OK;
}

firn_status firn_watch_connect(const firn_mpi_hosts *hosts, firn_error *err)
{
    FIRN_TRY(FIRN_ALLOCATE(watch.peers, hosts->size, err));
    for (int rank = 0; rank < hosts->size; rank++)
        watch.peers[rank].request = MPI_REQUEST_NULL;
    watch.hosts = hosts;
    watch.first_peer = hosts->rank == FIRN_LEADER ? 1 : 0;
    watch.peer_end = hosts->rank == FIRN_LEADER ? hosts->size : 1;
    MPI_Comm_dup(MPI_COMM_WORLD, &watch.line);
    watch.connected = true;
    return FIRN_OK;
}

void firn_watch_stop(void)
{
    watch.closing = true;
    firn_bell_ring(&watch.bell);
    pthread_join(watch.thread, NULL);
    MPI_Comm_free(&watch.line);
    watch.connected = false;
    free(watch.peers);
}

void firn_watch_enter(const char *stage)
{
    FIRN_MPI_LOCKED(snprintf(watch.stage, sizeof watch.stage, "%s", stage));
}

void firn_watch_set_waiting(bool waiting)
{
    watch.waiting = waiting;
    watch.call_count++;
}
