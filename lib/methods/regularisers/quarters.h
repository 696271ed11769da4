/* The quarter sets of --nonuniform. The first quarters of both half sets are searched before the
 * second ones, and in between their sums move to the rank that owns the class. It keeps them on its
 * GPU, or else on the host. */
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
FIRN_NODISCARD firn_status firn_quarters_set_aside(firn_refinement *job, firn_iteration *step,
                                                   firn_error *err);

/* On the owner: adds the first quarter's sums to the slot of its half set, or puts them in place
 * of what that holds, which uses them up. They are not completed. */
FIRN_NODISCARD firn_status firn_quarters_add(const firn_refinement *job, const firn_iteration *step,
                                             int half, firn_error *err);
FIRN_NODISCARD firn_status firn_quarters_restore(const firn_refinement *job,
                                                 const firn_iteration *step, int half,
                                                 firn_error *err);

#endif
