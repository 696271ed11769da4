/* One particle's part in a search: what the device is told, and what its answer means.
 *
 * Threads may work on different particles at once. */
#ifndef FIRN_ENGINE_PARTICLE_H
#define FIRN_ENGINE_PARTICLE_H

#include "engine/search_plan.h"
#include "geometry/neighbourhood.h"

/* Fills *particle and its firn_shift_prior_count priors, and appends its candidates, if it has any.
 */
FIRN_NODISCARD firn_status firn_particle_describe(const firn_search_plan *plan, int64_t id,
                                                  firn_batch_particle *particle, float *shift_prior,
                                                  firn_candidate_list *candidates, firn_error *err);

/* Replaces the particle's assignment in the model, and gives its share of the totals. */
firn_totals firn_particle_assign(const firn_search_plan *plan, const firn_batch_particle *particle,
                                 const firn_posterior *posterior, const float *residual);

#endif
