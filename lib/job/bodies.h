/* The start of a multi-body refinement: from a consensus, or from its own checkpoint. */
#ifndef FIRN_JOB_BODIES_H
#define FIRN_JOB_BODIES_H

#include "job/refinement.h"

/* On every rank. Reads the body file and the masks into job->bodies. */
FIRN_NODISCARD firn_status firn_bodies_open(firn_refinement *job, firn_map_grid grid,
                                            firn_error *err);

/* On the leader of a new job. Gives job->inputs the first map of each half of each body. */
FIRN_NODISCARD firn_status firn_bodies_begin_maps(firn_refinement *job, firn_error *err);

/* Makes iteration 0 of a model that has the consensus as its first class, and its schedule. */
void firn_bodies_begin_model(firn_refinement *job);

/* For a job that is continued. */
FIRN_NODISCARD firn_status firn_bodies_restore_poses(firn_refinement *job, firn_error *err);

#endif
