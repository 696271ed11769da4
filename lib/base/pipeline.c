#include "base/pipeline.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

typedef enum { SUCCESS, FAILURE, ABORTED, ABORT_REQUEST, MARKER_COUNT } marker;

static const char *const marker_names[MARKER_COUNT] = {
    "RELION_JOB_EXIT_SUCCESS",
    "RELION_JOB_EXIT_FAILURE",
    "RELION_JOB_EXIT_ABORTED",
    "RELION_JOB_ABORT_NOW",
};

/* A cause for stopping is a signal's number, or one of these. */
enum { NO_CAUSE = 0, REQUEST_FILE = -1 };

static const double poll_interval_s = 0.2;

/* The paths are made in advance because signal handlers use them. One that is too long for the
 * system stays too long here. */
static char marker_paths[MARKER_COUNT][PATH_MAX + 1];
static bool controlled, restartable;
static atomic_bool mark_signals;
static atomic_int stop_cause;
static _Atomic double next_poll_s;

static char checkpoint_path[PATH_MAX];
static pthread_mutex_t checkpoint_lock = PTHREAD_MUTEX_INITIALIZER;

/* Safe in a signal handler. An empty file cannot be half written, so it needs no temporary name. */
static bool create_marker(marker which)
{
    int file = open(marker_paths[which], O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return file >= 0 && close(file) == 0;
}

static void on_stop_signal(int number)
{
    int saved_errno = errno;
    stop_cause = number;
    if (mark_signals && access(marker_paths[FAILURE], F_OK) != 0)
        create_marker(ABORTED);
    errno = saved_errno;
}

/* Runs once; the signal then takes its default course. */
static void on_crash(int number)
{
    create_marker(FAILURE);
    raise(number);
}

static void handle(int number, void (*handler)(int), int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    sigemptyset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

const char *firn_pipeline_find_control(int argc, char *const *argv)
{
    for (int i = argc - 2; i > 0; i--)
        if (strcmp(argv[i], "--pipeline_control") == 0)
            return argv[i + 1][0] != '\0' ? argv[i + 1] : NULL;
    return NULL;
}

void firn_pipeline_begin(const char *control)
{
    controlled = control != NULL;
    restartable = getenv("FIRN_RESTARTABLE") != NULL;
    mark_signals = false;
    stop_cause = NO_CAUSE;
    next_poll_s = 0;
    handle(SIGTERM, on_stop_signal, SA_RESTART);
    handle(SIGINT, on_stop_signal, SA_RESTART);
    handle(SIGXFSZ, SIG_IGN, 0);
    handle(SIGPIPE, SIG_IGN, 0);
    if (!control)
        return;

    for (int i = 0; i < MARKER_COUNT; i++)
        snprintf(marker_paths[i], sizeof marker_paths[i], "%s%s", control, marker_names[i]);
    const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    for (size_t i = 0; i < sizeof crashes / sizeof crashes[0]; i++)
        handle(crashes[i], on_crash, (int)SA_RESETHAND);
}

void firn_pipeline_mark_signals_at_once(bool on)
{
    mark_signals = controlled && !restartable && on;
}

firn_status firn_pipeline_check_stop(firn_error *err)
{
    if (controlled && stop_cause == NO_CAUSE) {
        double now_s = firn_clock_seconds();
        if (now_s >= next_poll_s) {
            next_poll_s = now_s + poll_interval_s;
            if (firn_file_exists(marker_paths[ABORT_REQUEST]))
                stop_cause = REQUEST_FILE;
        }
    }
    int cause = stop_cause;
    if (cause == NO_CAUSE)
        return FIRN_OK;
    if (cause == REQUEST_FILE)
        return firn_fail(err, FIRN_ABORTED, "stopped on request (%s exists)",
                         marker_paths[ABORT_REQUEST]);
    return firn_fail(err, FIRN_ABORTED, "stopped by %s", cause == SIGINT ? "SIGINT" : "SIGTERM");
}

void firn_pipeline_note_checkpoint(const char *optimiser_path)
{
    pthread_mutex_lock(&checkpoint_lock);
    snprintf(checkpoint_path, sizeof checkpoint_path, "%s", optimiser_path);
    pthread_mutex_unlock(&checkpoint_lock);
}

void firn_pipeline_explain_cut(firn_error *err)
{
    firn_error cause = *err;
    pthread_mutex_lock(&checkpoint_lock);
    firn_error_set(err, "%s; the stage in hand was cut short%s%s", cause.message,
                   checkpoint_path[0] ? "\nThe last complete checkpoint is " : "", checkpoint_path);
    pthread_mutex_unlock(&checkpoint_lock);
}

void firn_pipeline_clear_markers(void)
{
    for (int i = 0; controlled && i < ABORT_REQUEST; i++)
        unlink(marker_paths[i]);
}

/* The signal may have reached another rank only, or may have broken the team. */
static bool ended_by_signal(firn_status outcome)
{
    if (outcome == FIRN_ABORTED)
        return !firn_file_exists(marker_paths[ABORT_REQUEST]);
    return outcome != FIRN_OK && stop_cause > NO_CAUSE;
}

static marker marker_for(firn_status outcome)
{
    return outcome == FIRN_OK ? SUCCESS : outcome == FIRN_ABORTED ? ABORTED : FAILURE;
}

const char *firn_pipeline_marker_name(firn_status outcome)
{
    return marker_names[marker_for(outcome)];
}

firn_status firn_pipeline_write_marker(firn_status outcome, firn_error *err)
{
    if (!controlled || (restartable && ended_by_signal(outcome)))
        return FIRN_OK;
    marker which = marker_for(outcome);
    for (marker other = SUCCESS; other < ABORT_REQUEST; other++)
        if (other != which)
            unlink(marker_paths[other]);
    if (create_marker(which))
        return FIRN_OK;

    /* A job that fails early has not made its folder yet. */
    if (errno == ENOENT) {
        FIRN_TRY(firn_folder_prepare_for(marker_paths[which], err));
        if (create_marker(which))
            return FIRN_OK;
    }
    return firn_fail(err, FIRN_IO_ERROR, "cannot write the marker '%s': %s", marker_paths[which],
                     strerror(errno));
}

int firn_pipeline_exit_code(firn_status outcome)
{
    return outcome == FIRN_OK ? 0 : outcome == FIRN_ABORTED ? 2 : 1;
}
