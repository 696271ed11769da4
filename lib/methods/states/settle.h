/* Rounds of new shares and new maps. Both functions are collective, and end with maps. */
#ifndef FIRN_METHODS_STATES_SETTLE_H
#define FIRN_METHODS_STATES_SETTLE_H

#include "methods/states/sorting.h"

/* Until few particles move. Junk stays as it is. */
FIRN_NODISCARD firn_status firn_sorting_settle(firn_sorting *sorting, int most_rounds,
                                               firn_error *err);

/* For new poses: scores every image, and decides anew which are junk. */
FIRN_NODISCARD firn_status firn_sorting_review(firn_sorting *sorting, firn_error *err);

#endif
