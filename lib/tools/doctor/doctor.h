/* firn_doctor's examination. */
#ifndef FIRN_TOOLS_DOCTOR_DOCTOR_H
#define FIRN_TOOLS_DOCTOR_DOCTOR_H

#include "base/options.h"

typedef struct {
    int thread_count;
    bool needs_gpu;
    double megabytes;
    double rank_timeout_s; /* parsed to check it; the team has found it earlier */
} firn_doctor_settings;

/* The whole of main. The leader prints a line for each finding as it is made, and every rank gives
 * 1 if something failed. */
int firn_doctor_main(const firn_command *command, int argc, char **argv);

#endif
