/* One iteration's search for states, at fixed poses: sorting, merging and splitting. */
#ifndef FIRN_METHODS_STATES_TREE_H
#define FIRN_METHODS_STATES_TREE_H

#include "methods/states/sorting.h"

typedef struct {
    int iteration;
    int most_classes; /* junk included */
    bool may_split;
} firn_tree_limits;

/* Collective. Takes a sorting whose states are the classes of the tree's leaves, and leaves the
 * nodes of its new states in it. *is_complete says that no state changed and none is left to try.
 */
FIRN_NODISCARD firn_status firn_tree_grow(firn_sorting *sorting, firn_tree_limits limits,
                                          firn_findings *findings, bool *is_complete,
                                          firn_error *err);

#endif
