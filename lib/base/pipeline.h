/* The contract with RELION's pipeliner and with schedulers: stop requests, markers, exit codes.
 *
 * Signals belong to the process, so this state is global. A marker's path is the value of
 * --pipeline_control with the marker's name appended; no slash is put between them.
 *
 * With FIRN_RESTARTABLE in the environment, a job that a signal stops leaves no marker. That is
 * then up to the queue script, which alone knows whether the job will start again. */
#ifndef FIRN_BASE_PIPELINE_H
#define FIRN_BASE_PIPELINE_H

#include <stdbool.h>

#include "base/error.h"

/* FIRN_ABORTED, with the cause, once SIGTERM or SIGINT has arrived or RELION_JOB_ABORT_NOW exists;
 * from then on always. Looks for the file at most five times a second and otherwise costs tens of
 * nanoseconds, so call it between batches and between stages, on every rank. Any thread may call
 * it. Without firn_pipeline_begin it always gives FIRN_OK. */
FIRN_NODISCARD firn_status firn_pipeline_check_stop(firn_error *err);

/* Work that has not heeded a stop request after this long is cut short. */
enum { FIRN_STOP_DEADLINE_S = 7 };

/* Keeps the path of the newest complete checkpoint, for the next function. Any thread may call
 * either. */
void firn_pipeline_note_checkpoint(const char *optimiser_path);

/* Adds to the cause of a stop that the work was cut short, and where it can go on from. */
void firn_pipeline_explain_cut(firn_error *err);

/* The value of --pipeline_control, or NULL. It is found without parsing, so that a wrong command
 * line still gets its failure marker. */
const char *firn_pipeline_find_control(int argc, char *const *argv);

/* Turns SIGTERM and SIGINT into stop requests, and makes a file-size limit or a closed pipe a
 * failed write and not a fatal signal. With a control, which may be NULL, a crash also leaves the
 * failure marker. Call it before any other thread exists. */
void firn_pipeline_begin(const char *control);

/* While this is on, a stop signal writes the aborted marker at once, unless a rank has left the
 * failure marker. For every rank under mpirun, which follows SIGTERM with SIGKILL within a second.
 * It does the same after a rank has been killed, so that job counts as aborted too. */
void firn_pipeline_mark_signals_at_once(bool on);

/* Removes the exit markers of an earlier run. For one rank only. */
void firn_pipeline_clear_markers(void);

/* Leaves the one marker for a job that ended with this status. For one rank only, after every
 * output is complete. */
FIRN_NODISCARD firn_status firn_pipeline_write_marker(firn_status outcome, firn_error *err);

/* The name of that marker. */
const char *firn_pipeline_marker_name(firn_status outcome);

/* 0 for success, 2 for an aborted job and 1 for every failure. */
int firn_pipeline_exit_code(firn_status outcome);

#endif
