/* The overview of all jobs in and below a folder, whether firn or RELION ran them.
 *
 * A job is a folder with results that report/folder/folder.h reads, with a page, with the
 * pipeline's files, or with a file of particles. Links to folders, such as RELION's aliases, are
 * not followed. */
#ifndef FIRN_REPORT_FOLDER_PROJECT_H
#define FIRN_REPORT_FOLDER_PROJECT_H

#include "report/folder/files.h"

/* Whether the path is a folder that has jobs below it, and no results of its own. */
bool firn_is_project(const char *path);

/* report.html in the folder, or overview.html if a job's page has that name. */
firn_job_path firn_project_page_path(const char *path);

/* A job that cannot be read is a warning, and still has its row. */
FIRN_NODISCARD firn_status firn_project_write_page(const char *path, const char *page_path,
                                                   firn_error *err);

#endif
