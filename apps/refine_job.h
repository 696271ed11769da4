/* What firn_refine and firn_refine_mpi share: all but the choice of the team. */
#ifndef FIRN_APPS_REFINE_JOB_H
#define FIRN_APPS_REFINE_JOB_H

#include "refine/team.h"

/* First of all: hands over a job that is not for firn, and sets up signals and markers. */
void firn_job_begin(int argc, char *const *argv);

/* Collective. Parses the command line, refines and reports. Gives the exit code. */
int firn_job_run(const char *program, int argc, char *const *argv, firn_team *team);

/* Prints the error and leaves the status's marker, for a rank that cannot reach the others. */
void firn_job_report_broken(firn_status status, const firn_error *err);

#endif
