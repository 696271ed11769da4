/* The quarter sets of --nonuniform. The first quarters of both half sets are searched before the
 * second ones, and in between their sums move to the rank that owns the class. */
#ifndef FIRN_METHODS_REGULARISERS_QUARTERS_H
#define FIRN_METHODS_REGULARISERS_QUARTERS_H

#include "engine/iteration.h"
#include "methods/helix/segments.h"

typedef struct {
    const firn_filaments *filaments; /* NULL for single particles */
    firn_sums *sums[2]; /* [half]: on the owner, those of its first quarter; not symmetrised */
} firn_quarters;

/* Sets chosen[id] for the particles of the first (0) or second (1) quarters, and counts them. The
 * segments of a filament stay together, and so do copies of an image. */
FIRN_NODISCARD firn_status firn_quarters_choose(const firn_particles *particles,
                                                const firn_filaments *filaments, int quarter,
                                                bool *chosen, int64_t *count, firn_error *err);

/* An iteration's search; its `self` is a firn_quarters. */
firn_method_stage firn_quarters_search;

#endif
