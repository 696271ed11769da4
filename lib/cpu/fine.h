/* Pass 2 of one thread: scores the children of its rows, and turns scores into weights.
 *
 * Rows are taken in the order of their views, so that the members of a group which meet at a view
 * or at its mate share its slices and its back-projection. */
#ifndef FIRN_CPU_FINE_H
#define FIRN_CPU_FINE_H

#include "cpu/insert.h"
#include "cpu/setup/axes.h"
#include "cpu/strips.h"

typedef struct {
    const firn_search_setup *setup;
    firn_group_member *members;
    firn_frame_cache *frames;
    firn_rows rows;
    uint64_t *order; /* a view's number above the index of its row */
    firn_strip_queue queue;
    firn_term *terms;
} firn_fine;

/* Sums that all threads add to. */
typedef struct {
    double *direction_weights; /* [class][direction] */
    double *class_shifts;      /* as firn_search.class_shift_sums */
} firn_search_totals;

void firn_fine_carve(const firn_strips *strips, firn_group_member *members,
                     firn_frame_cache *frames, firn_work *work, firn_carver *carver,
                     firn_fine *fine);

/* Gives every row its scores, priors included. */
void firn_fine_score(firn_fine *fine);

/* After firn_fine_score, once the members of the rows have their fine selections. Adds the
 * surviving samples to the members' statistics, to the totals and to the inserter. */
void firn_fine_weigh(firn_fine *fine, const firn_search_totals *totals, firn_inserter *inserter);

#endif
