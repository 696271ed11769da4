/* From the command line to a job that is ready for its first iteration. */
#ifndef FIRN_JOB_START_H
#define FIRN_JOB_START_H

#include "engine/refinement.h"
#include "job/refine.h"

/* Collective. Reads and checks every input while the device opens, makes the model of iteration 0
 * and loads the images. The job has its settings and team, and is released also after a failure. */
FIRN_NODISCARD firn_status firn_refinement_start(firn_refinement *job, firn_device_opener opener,
                                                 firn_error *err);

/* Collective. Makes the roster and the dispatch anew, after the geometries have changed. */
FIRN_NODISCARD firn_status firn_refinement_share_again(firn_refinement *job, firn_error *err);

#endif
