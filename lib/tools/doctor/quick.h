/* The checks that a job makes before it reads any data. They take milliseconds. */
#ifndef FIRN_TOOLS_DOCTOR_QUICK_H
#define FIRN_TOOLS_DOCTOR_QUICK_H

#include "parallel/team.h"

/* Collective. Every rank has loaded an MPI that suits its build, and all have the same firn and the
 * same MPI. */
FIRN_NODISCARD firn_status firn_doctor_check_software(firn_team *team, firn_error *err);

/* Collective. That, a warning of an MPI with known faults, and small checked transfers. Does
 * nothing for a team of one. */
FIRN_NODISCARD firn_status firn_doctor_check_quickly(firn_team *team, firn_error *err);

#endif
