/* How a program tells its user and RELION's pipeline that it has ended. For one rank only. */
#ifndef FIRN_TOOLS_PROGRAM_OUTCOME_H
#define FIRN_TOOLS_PROGRAM_OUTCOME_H

#include <stdbool.h>

#include "base/error.h"

void firn_outcome_print_failure(firn_status status, const firn_error *err);

/* Prints a failure and leaves the marker. Gives the job's status, which a missing success marker
 * turns into a failure. */
firn_status firn_outcome_report(firn_status status, const firn_error *err);

/* Starts a thread beside the work, for stages that neither report progress nor look for a stop
 * request: one large transform, say, or a read from a file system that hangs. From now on the log
 * is never silent for a minute, and a request to stop that the work does not heed in time ends the
 * process as aborted. Under MPI the team does the latter. */
void firn_stop_watchdog_start(bool under_mpi);
void firn_stop_watchdog_end(void); /* before the outcome is reported */

#endif
