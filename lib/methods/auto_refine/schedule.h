/* The schedule of an auto-refinement whose poses leave the grid; docs/search.md describes it.
 *
 * The grid only has to find each particle's peak, so it stops at the first order that is local. */
#ifndef FIRN_METHODS_AUTO_REFINE_SCHEDULE_H
#define FIRN_METHODS_AUTO_REFINE_SCHEDULE_H

#include "engine/sampling.h"

/* Whether the job follows this schedule, and not RELION's. */
bool firn_leaves_grid(const firn_engine_options *options);

/* When an iteration has its number. Sets whether the sampling is fine enough, and otherwise makes
 * it finer if it has given all that it can. */
firn_sampling_change firn_off_grid_update_sampling(const firn_engine_options *options,
                                                   firn_model *model);

#endif
