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
#include "base/pipeline.h"
#include "base/text.h"
#include "mpi/heartbeat.h"
#include "parallel/launch.h"
#include "parallel/team.h"

static const double tick_s = FIRN_BEAT_INTERVAL_S;
static const double start_allowance_s = 60;
static const double stall_timeouts = 10;
/* mpirun answers a rank's death with SIGTERM a second later, and SIGKILL after another. */
static const double silence_when_stopping_s = 0.9;
/* The last resort, should the launcher not end this process. */
static const unsigned linger_s = 15;

static struct {
    firn_mpi_options options;
    pthread_t thread;
    firn_wakeup wakeup;
    atomic_bool connected, over, waiting;
    _Atomic uint64_t call_count;
    _Atomic clockid_t work_clock; /* the processor time that counts as work */
    const firn_mpi_hosts *hosts;
    firn_heartbeat heartbeat;
    pthread_mutex_t stage_lock;
    char stage[128];

    /* The thread's own. */
    double *silent_s; /* [rank] */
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

_Noreturn void firn_watch_end_job(firn_status status, firn_error *err)
{
    firn_host_state *shared = watch.connected ? watch.hosts->shared : NULL;
    if (atomic_exchange(&watch.heartbeat.ending, true) ||
        (shared && atomic_exchange(&shared->ending, true)))
        firn_watch_await_end();
    bool has_mpi = watch.connected && firn_mpi_lock_within(0.1);
    pthread_mutex_lock(&watch.stage_lock);
    if (watch.stage[0])
        firn_error_context(err, "%s", watch.stage);
    pthread_mutex_unlock(&watch.stage_lock);
    if (watch.options.on_broken)
        watch.options.on_broken(status, err);

    signal(SIGALRM, SIG_DFL);
    alarm(linger_s);
    int exit_code = firn_pipeline_exit_code(status);
    if (has_mpi) {
        firn_heartbeat_announce_end(&watch.heartbeat);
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

/* ---- Findings ---- */

static firn_beat own_beat(void)
{
    struct timespec used;
    clock_gettime(watch.work_clock, &used);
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
    return works ? FIRN_BEAT_WORKING : waiting ? FIRN_BEAT_WAITING : FIRN_BEAT_IDLE;
}

static const char died_remedy[] = "If it printed no error, look in that host's system log: most "
                                  "often it ran out of memory";

/* A rank that knew of a stop may be killed by the launcher, which then takes this one too before
 * the next tick. */
static void look_for_the_dead(void)
{
    for (int rank = 0; rank < watch.hosts->size; rank++) {
        const firn_rank_state *state = firn_mpi_hosts_rank_state(watch.hosts, rank);
        if (!state || kill(state->process, 0) == 0 || errno != ESRCH)
            continue;
        if ((watch.stopping_s == 0 && !state->stopping) || watch.missing_rank == rank)
            blame(rank, "has died", died_remedy);
        watch.missing_rank = rank;
        return;
    }
}

/* The follower that reports a lost leader: one on another host, if there is any. */
static int reporter(void)
{
    for (int rank = 1; rank < watch.hosts->size; rank++)
        if (watch.hosts->lowest[rank] != FIRN_LEADER)
            return rank;
    return 1;
}

/* Gives the peer that has been silent longest, or -1. One on this host would be known to have died,
 * so among equals the others go first. */
static int listen_to_peers(double elapsed_s)
{
    int quietest = -1;
    for (int rank = watch.heartbeat.first_peer; rank < watch.heartbeat.peer_end; rank++) {
        firn_peer *peer = &watch.heartbeat.peers[rank];
        bool fresh = atomic_exchange(&peer->fresh, false);
        if (fresh && peer->heard == FIRN_BEAT_WORKING)
            watch.stalled_s = 0;
        double *silent_s = &watch.silent_s[rank];
        *silent_s = fresh || peer->heard == FIRN_BEAT_CLOSING ? 0 : *silent_s + elapsed_s;
        if (quietest < 0 || *silent_s > watch.silent_s[quietest] ||
            (*silent_s == watch.silent_s[quietest] &&
             firn_mpi_hosts_rank_state(watch.hosts, quietest)))
            quietest = rank;
    }
    return quietest;
}

static void look_for_the_silent(double elapsed_s)
{
    int own = watch.hosts->rank, rank = listen_to_peers(elapsed_s);
    if (rank < 0)
        return;
    double silent_s = watch.silent_s[rank];
    double patience = own == FIRN_LEADER || own == reporter() ? 1 : 2;
    bool is_gone = watch.stopping_s > 0 && silent_s > patience * silence_when_stopping_s &&
                   !firn_mpi_hosts_rank_state(watch.hosts, rank);
    if (!is_gone && silent_s <= patience * watch.options.timeout_s)
        return;

    char finding[256], doubt[128] = "";
    if (firn_clock_seconds() - watch.heartbeat.worked_s > silent_s / 2)
        snprintf(doubt, sizeof doubt, " (MPI hangs in rank %d since then, so it may be another)",
                 own);
    snprintf(finding, sizeof finding, "has not responded for %s%s",
             firn_describe_duration(silent_s).text, doubt);
    blame(rank, finding,
          is_gone
              ? died_remedy
              : "Check that host and its network, or raise --rank_timeout if it was only paused");
}

/* On the leader. */
static void look_for_a_stall(firn_beat own, double elapsed_s)
{
    watch.stalled_s = own == FIRN_BEAT_WORKING ? 0 : watch.stalled_s + elapsed_s;
    if (watch.stalled_s <= stall_timeouts * watch.options.timeout_s)
        return;
    char finding[96];
    snprintf(finding, sizeof finding, "has done no work for %s, nor has any other",
             firn_describe_duration(watch.stalled_s).text);
    for (int rank = 0; rank < watch.hosts->size; rank++)
        if ((rank == FIRN_LEADER ? own : watch.heartbeat.peers[rank].heard) == FIRN_BEAT_IDLE)
            blame(rank, finding, "Check its file systems and its GPU, or raise --rank_timeout");
    blame(FIRN_LEADER, finding, "All wait for each other: test the network with firn_doctor");
}

static void look_for_a_stop(double elapsed_s)
{
    firn_error err;
    if (firn_pipeline_check_stop(&err) == FIRN_OK)
        return;
    firn_rank_state *state = firn_mpi_hosts_rank_state(watch.hosts, watch.hosts->rank);
    if (state)
        state->stopping = true;
    watch.stopping_s += elapsed_s;
    if (watch.stopping_s < FIRN_STOP_DEADLINE_S + (watch.hosts->rank == FIRN_LEADER ? 0 : 1))
        return;
    firn_pipeline_explain_cut(&err);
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

static void look_around(double elapsed_s)
{
    if (watch.heartbeat.ending)
        firn_watch_await_end();
    firn_beat own = own_beat();
    watch.heartbeat.own = own;
    look_for_a_stop(elapsed_s);
    look_for_the_dead();
    look_for_the_silent(elapsed_s);
    if (watch.hosts->rank == FIRN_LEADER)
        look_for_a_stall(own, elapsed_s);
}

static void *keep_watch(void *unused)
{
    double mark_s = firn_clock_seconds(), starting_s = 0;
    for (firn_wakeup_wait(&watch.wakeup, 0, tick_s); !watch.over;
         firn_wakeup_wait(&watch.wakeup, 0, tick_s)) {
        double elapsed_s = fmin(firn_clock_lap(&mark_s), 2 * tick_s);
        if (watch.connected) {
            look_around(elapsed_s);
        } else {
            starting_s += elapsed_s;
            look_at_the_start(starting_s);
        }
    }
    return unused;
}

firn_status firn_watch_start(const firn_mpi_options *options, firn_error *err)
{
    watch.options = *options;
    watch.missing_rank = -1;
    watch.work_clock = CLOCK_PROCESS_CPUTIME_ID;
    pthread_mutex_init(&watch.stage_lock, NULL);
    int code = pthread_create(&watch.thread, NULL, keep_watch, NULL);
    if (code != 0)
        return firn_fail(err, FIRN_NO_MEMORY, "cannot start a thread: %s", strerror(code));
    return FIRN_OK;
}

firn_status firn_watch_connect(const firn_mpi_hosts *hosts, firn_error *err)
{
    watch.hosts = hosts;
    FIRN_TRY(FIRN_ALLOCATE(watch.silent_s, hosts->size, err));
    FIRN_TRY(firn_heartbeat_start(&watch.heartbeat, hosts, err));
    watch.connected = true;
    return FIRN_OK;
}

void firn_watch_stop(void)
{
    firn_heartbeat_stop(&watch.heartbeat);
    watch.over = true;
    firn_wakeup_signal(&watch.wakeup);
    pthread_join(watch.thread, NULL);
    watch.connected = false;
    free(watch.heartbeat.peers);
    free(watch.silent_s);
}

void firn_watch_enter(const char *stage)
{
    pthread_mutex_lock(&watch.stage_lock);
    snprintf(watch.stage, sizeof watch.stage, "%s", stage);
    pthread_mutex_unlock(&watch.stage_lock);
}

void firn_watch_count_own_thread(void)
{
    clockid_t own;
    if (pthread_getcpuclockid(pthread_self(), &own) == 0)
        watch.work_clock = own;
    watch.call_count++; /* the next look starts from the new clock */
}

void firn_watch_set_waiting(bool waiting)
{
    /* A frozen rank wakes when the launcher signals it, and the job must not go on. Its
     * host's shared memory says so before its own thread has heard of it. */
    const firn_host_state *shared = watch.connected ? watch.hosts->shared : NULL;
    if (watch.heartbeat.ending || (shared && shared->ending))
        firn_watch_await_end();
    watch.waiting = waiting;
    watch.call_count++;
}
