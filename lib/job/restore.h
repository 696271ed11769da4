/* The model of a continued job, from its checkpoint. */
#ifndef FIRN_JOB_RESTORE_H
#define FIRN_JOB_RESTORE_H

#include "job/checkpoint/checkpoint.h"
#include "job/refinement.h"

/* Collective. Stands in for firn_first_model_make if the settings have a checkpoint: needs the data
 * set, the symmetry and the leader's masks, and gives every rank the maps, job->engine.model and
 * job->engine.directions, with the changes that the new command line asks for. */
FIRN_NODISCARD firn_status firn_checkpoint_restore(firn_refinement *job, firn_error *err);

/* Its part for one model file: all of model->halves[half] but the maps and the directions. */
FIRN_NODISCARD firn_status firn_checkpoint_restore_half(const firn_checkpoint *checkpoint,
                                                        const firn_particles *particles, int half,
                                                        firn_model *model, firn_error *err);

#endif
