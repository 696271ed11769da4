/* The thread that ends a job which cannot go on. Private to mpi/.
 *
 * Five times a second each follower and the leader exchange a heartbeat, whatever the
 * ranks are computing. So a slow stage is no fault, but these are:
 *
 *   - a process of the same host that has gone;
 *   - a rank that sends no heartbeat for the timeout;
 *   - ten timeouts in which no rank computes or completes an exchange, as on a hung file system;
 *   - MPI taking longer to start than the timeout and a minute;
 *   - a request to stop that the job has not obeyed within seven seconds.
 *
 * Time counts only while the watch itself runs, so a job may be suspended as a whole. */
#ifndef FIRN_MPI_WATCH_H
#define FIRN_MPI_WATCH_H

#include "mpi/hosts.h"
#include "mpi/options.h"

/* A process has one watch, because MPI's error handlers take no context. */

/* Before MPI starts. */
FIRN_NODISCARD firn_status firn_watch_start(const firn_mpi_options *options, firn_error *err);

/* Collective, and blocks in MPI. Borrows hosts. From here on, MPI needs the lock. */
FIRN_NODISCARD firn_status firn_watch_connect(const firn_mpi_hosts *hosts, firn_error *err);

/* Collective. */
void firn_watch_stop(void);

void firn_watch_enter(const char *stage);

/* See discount_other_threads in parallel/team.h. */
void firn_watch_count_own_thread(void);

/* Brackets each of the team's calls. Does not return once the job is ending. */
void firn_watch_set_waiting(bool waiting);

/* Reports the error with the stage, unless another rank is doing so, and ends all ranks. */
_Noreturn void firn_watch_end_job(firn_status status, firn_error *err);

/* For a rank that knows that another is ending the job. */
_Noreturn void firn_watch_await_end(void);

#endif
