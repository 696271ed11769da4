/* Filling a job from the files that firn or any version of RELION has left.
 *
 * Files may be gzipped, and the folder may have moved. What is absent is left out, and what is
 * damaged is a warning in the log. */
#ifndef FIRN_REPORT_FOLDER_FOLDER_H
#define FIRN_REPORT_FOLDER_FOLDER_H

#include "report/job.h"

/* The path names a folder, an output root, an iteration's STAR file or a postprocess.star. Of
 * several jobs in a folder, this takes the one that was written last. *root tells which it was,
 * and the caller frees it. */
FIRN_NODISCARD firn_status firn_job_read(const char *path, firn_job *job, char **root,
                                         firn_error *err);

/* Adds the iterations and commands up to a checkpoint, through all the runs that led to it. */
FIRN_NODISCARD firn_status firn_job_read_history(const char *optimiser_path, firn_job *job,
                                                 firn_error *err);

/* Draws the latest iteration of the job from its files under that root. */
FIRN_NODISCARD firn_status firn_job_read_pictures(const char *root, firn_job *job, firn_error *err);

/* Adds the verdict on the views from ROOT_views.star, if the job has converged. */
FIRN_NODISCARD firn_status firn_job_read_views(const char *root, firn_job *job, firn_error *err);

#endif
