/* A thread beside the work, for stages that neither report progress nor look for a stop request:
 * one large transform, say, or a read from a file system that hangs. */
#ifndef FIRN_APPS_WARDEN_H
#define FIRN_APPS_WARDEN_H

/* From now on the log is never silent for a minute, and a request to stop that the work does not
 * heed in time ends the process as aborted. Under MPI the team's watch does the latter. */
void firn_warden_start(void);

/* Must come before the job's outcome is reported. */
void firn_warden_stop(void);

#endif
