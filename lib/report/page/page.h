/* A job as one HTML file that needs no other file and no network. */
#ifndef FIRN_REPORT_PAGE_PAGE_H
#define FIRN_REPORT_PAGE_PAGE_H

#include "report/page/frame.h"

/* Borrows from the job. */
firn_page_heading firn_page_heading_of(const firn_job *job);

/* report.html in the folder of an output root. The caller frees *path. */
FIRN_NODISCARD firn_status firn_page_path(const char *output_root, char **path, firn_error *err);

/* Atomic. The page of a running job reloads itself. */
FIRN_NODISCARD firn_status firn_page_write(const firn_job *job, const char *path, firn_error *err);

/* For a job's own page: shows the warnings that this process has logged, and does not wait for the
 * disk. Leaves the calling thread's writers flushing. */
FIRN_NODISCARD firn_status firn_page_publish(firn_job *job, const char *output_root,
                                             firn_error *err);

#endif
