/* The quarter sets of --nonuniform. The first quarters of both half sets are searched before the
 * second ones, and in between their sums move to the rank that owns the class. */
#ifndef FIRN_METHODS_REGULARISERS_QUARTERS_H
#define FIRN_METHODS_REGULARISERS_QUARTERS_H

#include "engine/iteration.h"

/* Whether this iteration's maps get the local filter, and whether that takes quarters: the joined
 * map of the last iteration has the half sets instead. */
bool firn_filters_locally(const firn_refinement *job);
bool firn_needs_quarters(const firn_refinement *job);

/* Sets chosen[id] for the particles of the first (0) or second (1) quarters, and counts them. The
 * segments of a filament stay together, and so do copies of an image. */
FIRN_NODISCARD firn_status firn_quarters_choose(const firn_dataset *data, int quarter, bool *chosen,
                                                int64_t *count, firn_error *err);

/* Collective, after the first quarters. Leaves the devices with their references and no sums. */
FIRN_NODISCARD firn_status firn_quarters_set_aside(firn_refinement *job, firn_error *err);

/* Exchanges a half set's sums with those of its first quarter, which are not completed. */
void firn_quarters_swap(firn_refinement *job, int half);

#endif
