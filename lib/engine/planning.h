/* The start and the end of an iteration. Between them lie firn_expect and firn_maximise. */
#ifndef FIRN_ENGINE_PLANNING_H
#define FIRN_ENGINE_PLANNING_H

#include "engine/iteration.h"

/* Collective. Counts an iteration on, lets the methods decide on it, gives the devices their
 * references, estimates the accuracies and plans the search. *step starts as {0}. */
FIRN_NODISCARD firn_status firn_iteration_plan(firn_engine *engine, firn_iteration *step,
                                               firn_error *err);

/* Follows firn_iteration_plan, also after a failure. Collective if the iteration is complete. */
void firn_iteration_end(firn_engine *engine, firn_iteration *step, bool complete);

#endif
