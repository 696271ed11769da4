/* The host's part of a search that leaves the grid: its rule, and where each particle starts. */
#ifndef FIRN_METHODS_AUTO_REFINE_OFF_GRID_H
#define FIRN_METHODS_AUTO_REFINE_OFF_GRID_H

#include "engine/iteration.h"

/* Makes the iteration's searches find sharp posteriors by their peaks. */
void firn_off_grid_plan(firn_iteration *step);

/* ---- For methods with rules of their own ---- */

/* Gives the coarse shifts the prior of the search's peak rule about start->shift_centre, with a
 * mean of 1, and sets start->shift_prior. */
void firn_off_grid_weigh_shifts(const firn_search *search, firn_pose_start *start, float *prior);

/* Once pass 1 finds no better peaks, only broad posteriors and searches of two places need it. */
bool firn_off_grid_needs_pass_1(const firn_search_plan *plan, const firn_assignment *previous);

#endif
