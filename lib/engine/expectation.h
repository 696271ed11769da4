/* The expectation step: every particle's posterior, and the sums that maximisation needs. */
#ifndef FIRN_ENGINE_EXPECTATION_H
#define FIRN_ENGINE_EXPECTATION_H

#include "engine/iteration.h"

/* Collective. Runs the iteration's search, and gives every rank the assignments and step->sums. The
 * volumes of sums stay on the workers' devices. */
FIRN_NODISCARD firn_status firn_expect(firn_engine *engine, firn_iteration *step, firn_error *err);

/* The usual search: of all particles, or of the iteration's subset. */
firn_method_stage firn_expect_subset;

/* Collective. Searches the schedule.subset_size particles that are chosen[id] on the leader, or
 * with NULL all, and adds to the sums. */
FIRN_NODISCARD firn_status firn_expect_chosen(firn_engine *engine, firn_iteration *step,
                                              const bool *chosen, firn_error *err);

#endif
