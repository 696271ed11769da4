/* firn_doctor's examination. */
#ifndef FIRN_APPS_FIRN_DOCTOR_CHECKS_H
#define FIRN_APPS_FIRN_DOCTOR_CHECKS_H

#include "parallel/team.h"

typedef struct {
    int thread_count;
    bool needs_gpu;
    double megabytes;
    double rank_timeout_s; /* parsed to check it; the team has found it earlier */
} firn_doctor_settings;

/* Collective. The leader prints a line for each finding as it is made. Gives every rank whether
 * nothing failed. */
bool firn_doctor_examine(const firn_doctor_settings *settings, firn_team *team);

#endif
