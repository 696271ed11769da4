/* The expectation step: every particle's posterior, and the sums that maximisation needs. */
#ifndef FIRN_ENGINE_EXPECTATION_H
#define FIRN_ENGINE_EXPECTATION_H

#include "engine/iteration.h"

/* Collective. Searches on the model's sampling, with the references that the devices have. Every
 * rank ends with all new assignments and with the team's step->sums; each device keeps the volumes
 * of the particles that it has searched. */
FIRN_NODISCARD firn_status firn_expect(firn_refinement *job, firn_iteration *step, firn_error *err);

#endif
