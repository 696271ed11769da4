/* Classification, initial models and auto-refinement, from the input files to the output files. */
#ifndef FIRN_JOB_REFINE_H
#define FIRN_JOB_REFINE_H

#include "backend/backend.h"
#include "job/settings/settings.h"
#include "parallel/load_balance.h"
#include "parallel/team.h"

/* How a worker gets its device. open is called once, on a side thread while the input is read, so
 * it must not use the team. It is not called on a leader that has followers. */
typedef struct {
    void *context;
    firn_status (*open)(void *context, firn_device **out, firn_error *err);
    const firn_worker_placement *placements; /* [worker]; NULL if all are on the CPU */
} firn_device_opener;

/* Collective. Every rank returns the same status and message; FIRN_OK means that all outputs are
 * complete. The leader alone logs and writes. Sets the number of OpenMP threads of the calling
 * thread, and closes the device. Pipeline markers are the caller's business. */
FIRN_NODISCARD firn_status firn_refine(const firn_settings *settings, firn_team *team,
                                       firn_device_opener opener, firn_error *err);

#endif
