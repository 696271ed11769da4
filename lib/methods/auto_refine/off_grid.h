/* The host's part of a search that leaves the grid: its rule, and where each particle starts. */
#ifndef FIRN_METHODS_AUTO_REFINE_OFF_GRID_H
#define FIRN_METHODS_AUTO_REFINE_OFF_GRID_H

#include "engine/iteration.h"

/* Makes the iteration's searches find sharp posteriors by their peaks. */
void firn_off_grid_plan(firn_iteration *step);

#endif
