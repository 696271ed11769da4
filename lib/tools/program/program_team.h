/* The team of a program. Each program links one of team_alone.c and team_mpi.c. */
#ifndef FIRN_TOOLS_PROGRAM_PROGRAM_TEAM_H
#define FIRN_TOOLS_PROGRAM_PROGRAM_TEAM_H

#include "parallel/team.h"

/* What follows the program's name: "" or "_mpi". */
extern const char firn_program_suffix[];

/* Collective. A team that breaks later is reported through firn_outcome_report. */
FIRN_NODISCARD firn_status firn_program_open_team(int argc, char *const *argv, firn_team **out,
                                                  firn_error *err);

void firn_program_close_team(firn_team *team); /* collective */

#endif
