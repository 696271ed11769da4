/* How far apart two states lie, as their own particles see them. Both functions are collective. */
#ifndef FIRN_METHODS_STATES_COMPARE_H
#define FIRN_METHODS_STATES_COMPARE_H

#include "methods/states/sorting.h"

/* Differences that correlate less between the halves are mostly noise. */
#define FIRN_LEAST_CONTRAST_CORRELATION 0.25

typedef struct {
    /* In deviations of one image's noise, from what both halves have in common. Differences of
     * pose, strength and sharpness do not count. */
    double separation;
    double correlation; /* between the halves' differences */
    bool is_distinct;
} firn_state_contrast;

FIRN_NODISCARD firn_status firn_compare_states(firn_sorting *sorting, int larger, int smaller,
                                               firn_state_contrast *contrast, firn_error *err);

/* The same after laying the smaller state's map on the larger's. If the two are then not distinct,
 * the poses of the smaller's particles are moved alike; the sorting must have movable poses. */
FIRN_NODISCARD firn_status firn_bring_into_frame(firn_sorting *sorting, int larger, int smaller,
                                                 firn_state_contrast *contrast, firn_error *err);

#endif
