/* Classification, initial models and auto-refinement, from the input files to the output files. */
#ifndef FIRN_JOB_REFINE_H
#define FIRN_JOB_REFINE_H

#include "job/start.h"

/* Collective. Every rank returns the same status and message; FIRN_OK means that all outputs are
 * complete. The leader alone logs and writes. Sets the number of OpenMP threads of the calling
 * thread, and closes the device. Pipeline markers are the caller's business. */
FIRN_NODISCARD firn_status firn_refine(const firn_settings *settings, firn_team *team,
                                       firn_device_opener opener, firn_error *err);

#endif
