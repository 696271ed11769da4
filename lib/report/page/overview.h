/* The page of a project: a row for each job. */
#ifndef FIRN_REPORT_PAGE_OVERVIEW_H
#define FIRN_REPORT_PAGE_OVERVIEW_H

#include "report/job.h"

#define FIRN_OVERVIEW_TITLE "Project"

/* Texts are any text, and may be empty. */
typedef struct {
    const char *name;       /* the folder, from the project's */
    const char *link;       /* the path of its page, from the overview's folder or from "/" */
    const char *title;      /* the kind of job */
    const char *progress;   /* in place of the word for the job's state */
    const char *resolution; /* for a job that has none itself */
    double written_s;
    const firn_job *job;
} firn_overview_row;

/* It starts as {0}. */
typedef struct {
    firn_text rows;
    int count, state_counts[FIRN_JOB_UNFINISHED + 1];
    double best_angstrom; /* by the FSC of half maps; 0 for none */
    firn_text best_name;
} firn_overview;

void firn_overview_add(firn_overview *overview, const firn_overview_row *row);

/* Atomic. */
FIRN_NODISCARD firn_status firn_overview_write(const firn_overview *overview, const char *name,
                                               const char *path, firn_error *err);

void firn_overview_release(firn_overview *overview);

#endif
