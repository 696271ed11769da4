/* How a program tells its user and RELION's pipeline that it has ended. For one rank only. */
#ifndef FIRN_APPS_OUTCOME_H
#define FIRN_APPS_OUTCOME_H

#include "base/error.h"

void firn_outcome_print_failure(firn_status status, const firn_error *err);

/* Prints a failure and leaves the marker. Gives the job's status, which a missing success marker
 * turns into a failure. */
firn_status firn_outcome_report(firn_status status, const firn_error *err);

#endif
