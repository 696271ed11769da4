/* From the command line to a job that is ready for its first iteration. */
#ifndef FIRN_JOB_START_H
#define FIRN_JOB_START_H

#include "job/refinement.h"

/* How a worker gets its device. open is called once, on a side thread while the input is read, so
 * it must not use the team. It is not called on a leader that has followers. */
typedef struct {
    void *context;
    firn_status (*open)(void *context, firn_device **out, firn_error *err);
    const firn_worker_placement *placements; /* [worker]; NULL if all are on the CPU */
} firn_device_opener;

/* Collective. Reads and checks every input while the device opens, makes the model of iteration 0
 * and loads the images. The job has its settings and team, and is released also after a failure. */
FIRN_NODISCARD firn_status firn_refinement_start(firn_refinement *job, firn_device_opener opener,
                                                 firn_error *err);

#endif
