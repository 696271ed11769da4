/* Proposing how a state might divide, and judging whether two states are distinct. Both are
 * collective. */
#ifndef FIRN_METHODS_STATES_SPLIT_H
#define FIRN_METHODS_STATES_SPLIT_H

#include "methods/states/sorting.h"
#include "methods/variability/components.h"

/* Half sets need this many particles each for a map that can be compared. */
enum { FIRN_FEWEST_IN_STATE = 30 };

/* Finds how the state's particles vary, in each half set on its own. If that repeats, the smaller
 * part of them moves into a new last state, for which there must be room, and the maps need an
 * update. `attempt` counts the earlier proposals for this state. */
FIRN_NODISCARD firn_status firn_propose_split(firn_sorting *sorting, int state, int attempt,
                                              firn_component_evidence *evidence, firn_error *err);

typedef struct {
    /* In deviations of one image's noise, from what both halves have in common. Differences of
     * pose, strength and sharpness do not count. */
    double separation;
    bool is_distinct;
} firn_state_contrast;

FIRN_NODISCARD firn_status firn_compare_states(firn_sorting *sorting, int larger, int smaller,
                                               firn_state_contrast *contrast, firn_error *err);

#endif
