/* Where the loop keeps house for a gradient optimisation. All of it does nothing without --grad. */
#ifndef FIRN_METHODS_GRADIENT_METHOD_H
#define FIRN_METHODS_GRADIENT_METHOD_H

#include "engine/iteration.h"

/* For a new model. */
FIRN_NODISCARD firn_status firn_gradient_job_start(firn_refinement *job, firn_error *err);

/* Before the parameters are updated: notes the classes' weights, and makes room for the moments. */
FIRN_NODISCARD firn_status firn_gradient_job_prepare(firn_refinement *job, firn_iteration *step,
                                                     firn_error *err);

/* Collective, once all ranks have prepared and the parameters are updated. Replaces a class that
 * has dwindled by a copy of the most active one, and brings each class's moments to its owner. */
void firn_gradient_job_gather(firn_refinement *job, firn_iteration *step);

/* Collective. Gives the leader's model a copy of the moments, for its files. */
FIRN_NODISCARD firn_status firn_gradient_job_save(firn_refinement *job, firn_error *err);

#endif
