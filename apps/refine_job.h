/* What firn_refine and firn_refine_mpi share: all but the choice of the team. */
#ifndef FIRN_APPS_REFINE_JOB_H
#define FIRN_APPS_REFINE_JOB_H

#include "refine/team.h"

/* First of all: sets up signals and the pipeline's markers. */
void firn_job_begin(int argc, char *const *argv);

/* Collective. Parses the command line, refines and reports. Gives the exit code. */
int firn_job_run(const char *program, int argc, char *const *argv, firn_team *team);

/* Prints the error and leaves the failure marker, for a rank that cannot reach the others. */
void firn_job_report_broken(const firn_error *err);

#endif
