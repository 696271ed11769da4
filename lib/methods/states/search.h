/* The search of an automatic classification. Classes are settled beforehand, so each particle is
 * aligned to one map: that of its own class and half set. */
#ifndef FIRN_METHODS_STATES_SEARCH_H
#define FIRN_METHODS_STATES_SEARCH_H

#include "engine/iteration.h"
#include "methods/states/sorting.h"

/* Starts as {0}. */
typedef struct {
    /* The caller sets these before each search. Without a sorting, all particles are aligned to the
     * engine's one reference. */
    const firn_sorting *sorting;
    int state_of_class[FIRN_MOST_STATES];

    firn_assignment *before; /* [particle]: what the last search started from */

    /* Private. */
    int class_index;       /* whose particles are being searched */
    firn_assignment *best; /* [particle]: of junk, against any state so far */
    bool *chosen;
    firn_reference *references[2];
    float *maps[2];
    firn_sums *const *sums;
    void (*complete_plan)(firn_search_plan *plan);
} firn_class_search;

/* Makes it the iteration's search, after any other say in step->complete_plan. */
void firn_class_search_plan(firn_class_search *search, firn_iteration *step);

void firn_class_search_release(firn_class_search *search);

#endif
