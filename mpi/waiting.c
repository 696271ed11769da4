#include "mpi/waiting.h"

#include <limits.h>
#include <linux/futex.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"

/* About what it costs to fall asleep and be woken. */
static const double awake_s = 20e-6;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

void firn_mpi_lock(void)
{
    pthread_mutex_lock(&lock);
}

bool firn_mpi_lock_within(double seconds)
{
    for (double end_s = firn_clock_seconds() + seconds; firn_clock_seconds() < end_s;) {
        if (pthread_mutex_trylock(&lock) == 0)
            return true;
        firn_sleep(100e-6);
    }
    return false;
}

void firn_mpi_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void firn_wakeup_signal(firn_wakeup *wakeup)
{
    if (!wakeup)
        return;
    atomic_fetch_add(wakeup, 1);
    syscall(SYS_futex, wakeup, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void firn_wakeup_wait(firn_wakeup *wakeup, uint32_t seen, double seconds)
{
    struct timespec span = {(time_t)seconds, (long)(fmod(seconds, 1) * 1e9)};
    syscall(SYS_futex, wakeup, FUTEX_WAIT, seen, &span, NULL, 0);
}

/* A quarter of the time waited so far bounds both the added delay and the number of wake-ups. A
 * rank that is sure to be woken still looks up now and then, because MPI may hold the rest of a
 * message that it has reported as sent. */
static double nap_seconds(double waited_s, bool sure_to_wake)
{
    return sure_to_wake ? fmin(fmax(waited_s / 4, 2e-3), 50e-3) : fmin(waited_s / 4, 1e-3);
}

void firn_wait_for_count(firn_wakeup *wakeup, const _Atomic uint32_t *counter, uint32_t value)
{
    double start_s = firn_clock_seconds();
    for (uint32_t seen = *wakeup; *counter != value; seen = *wakeup) {
        double waited_s = firn_clock_seconds() - start_s;
        if (waited_s < awake_s)
            continue;
        firn_wakeup_wait(wakeup, seen, nap_seconds(waited_s, true));
        int found = 0;
        if (*counter != value)
            FIRN_MPI_LOCKED(
                MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE));
    }
}

/* The second look finds what the first one's progress has completed. */
static bool is_complete(MPI_Request *request, MPI_Status *status)
{
    int done = 0;
    for (int look = 0; look < 2 && !done; look++)
        FIRN_MPI_LOCKED(MPI_Test(request, &done, status));
    return done;
}

int firn_wait_asleep(MPI_Request *request, firn_wakeup *wakeup, bool sure_to_wake)
{
    firn_wakeup silent = 0;
    double start_s = firn_clock_seconds();
    for (;;) {
        MPI_Status status;
        uint32_t seen = wakeup ? *wakeup : 0;
        if (is_complete(request, &status))
            return status.MPI_SOURCE;
        double waited_s = firn_clock_seconds() - start_s;
        if (waited_s > awake_s)
            firn_wakeup_wait(wakeup ? wakeup : &silent, seen,
                             nap_seconds(waited_s, wakeup && sure_to_wake));
    }
}

void firn_wait_briefly(MPI_Request request)
{
    const double queueing_s = 20e-3; /* the leader may first serve some hundred others */
    double start_s = firn_clock_seconds(), waited_s = 0;
    for (int done = 0; !done && waited_s < queueing_s; waited_s = firn_clock_seconds() - start_s) {
        if (waited_s > awake_s)
            sched_yield();
        FIRN_MPI_LOCKED(MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE));
    }
}

void firn_wait_awake(MPI_Request *request)
{
    const double stalled_s = 5; /* no piece takes this long on a working network */
    double start_s = firn_clock_seconds();
    while (!is_complete(request, MPI_STATUS_IGNORE)) {
        double waited_s = firn_clock_seconds() - start_s;
        if (waited_s > stalled_s)
            firn_sleep(50e-6);
        else if (waited_s > awake_s)
            sched_yield();
    }
}
