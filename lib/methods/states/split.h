/* Proposing how a state might divide. */
#ifndef FIRN_METHODS_STATES_SPLIT_H
#define FIRN_METHODS_STATES_SPLIT_H

#include "methods/states/sorting.h"
#include "methods/variability/components.h"

/* Collective. Finds how the state's particles vary, in each half set on its own. If that repeats,
 * the smaller part of them moves into a new last state, for which there must be room, and the maps
 * need an update. `attempt` counts the earlier proposals for this state. */
FIRN_NODISCARD firn_status firn_propose_split(firn_sorting *sorting, int state, int attempt,
                                              firn_component_evidence *evidence, firn_error *err);

#endif
