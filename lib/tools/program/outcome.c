#include "tools/program/outcome.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/pipeline.h"
#include "base/text.h"

void firn_outcome_print_failure(firn_status status, const firn_error *err)
{
    fflush(stdout);
    fprintf(stderr, "%s: %s\n", status == FIRN_ABORTED ? "ABORTED" : "ERROR", err->message);
}

firn_status firn_outcome_report(firn_status status, const firn_error *err)
{
    if (status != FIRN_OK)
        firn_outcome_print_failure(status, err);
    firn_error marker_err;
    firn_status marked = firn_pipeline_write_marker(status, &marker_err);
    if (marked == FIRN_OK)
        return status;
    if (status != FIRN_OK) {
        firn_log_warning("%s", marker_err.message);
        return status;
    }
    firn_outcome_print_failure(marked, &marker_err);
    return marked;
}

/* ---- The stop watchdog ---- */

enum { LONGEST_SILENCE_S = 55, REPORT_ALLOWANCE_S = 2, LOOKS_PER_S = 5, NS_PER_S = 1000000000 };

static pthread_t thread;
static sem_t dismissed;
static bool running, has_mpi;

static bool is_dismissed_after_a_pause(void)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_nsec += NS_PER_S / LOOKS_PER_S;
    until.tv_sec += until.tv_nsec / NS_PER_S;
    until.tv_nsec %= NS_PER_S;
    return sem_clockwait(&dismissed, CLOCK_MONOTONIC, &until) == 0;
}

static _Noreturn void cut_short(firn_error *err)
{
    alarm(REPORT_ALLOWANCE_S); /* what holds up the work may hold up the report too */
    firn_pipeline_explain_cut(err);
    firn_outcome_report(FIRN_ABORTED, err);
    firn_writer_abandon_all();
    _exit(firn_pipeline_exit_code(FIRN_ABORTED));
}

static void *keep_watch(void *unused)
{
    double start_s = firn_clock_seconds(), spoken_s = start_s, undisturbed_s = start_s;
    for (long line_count = 0; !is_dismissed_after_a_pause();) {
        double now_s = firn_clock_seconds();
        firn_error err;
        if (has_mpi || firn_pipeline_check_stop(&err) == FIRN_OK)
            undisturbed_s = now_s;
        else if (now_s - undisturbed_s >= FIRN_STOP_DEADLINE_S)
            cut_short(&err);
        if (firn_log_line_count() == line_count && now_s - spoken_s >= LONGEST_SILENCE_S)
            firn_log_aloud(" Still at work after %s", firn_describe_duration(now_s - start_s).text);
        if (firn_log_line_count() != line_count)
            spoken_s = now_s;
        line_count = firn_log_line_count();
    }
    return unused;
}

/* A job can do without the thread. */
void firn_stop_watchdog_start(bool under_mpi)
{
    has_mpi = under_mpi;
    running =
        sem_init(&dismissed, 0, 0) == 0 && pthread_create(&thread, NULL, keep_watch, NULL) == 0;
}

void firn_stop_watchdog_end(void)
{
    if (!running)
        return;
    sem_post(&dismissed);
    pthread_join(thread, NULL);
    sem_destroy(&dismissed);
    running = false;
}
