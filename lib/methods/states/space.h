/* An engine's particles, set up for sorting among states. */
#ifndef FIRN_METHODS_STATES_SPACE_H
#define FIRN_METHODS_STATES_SPACE_H

#include "engine/engine.h"
#include "methods/helix/helix.h"
#include "methods/states/sorting.h"

/* The caller fills in `helix` and leaves the rest as zeros. It stays in place once it is used. */
typedef struct {
    firn_helix_options helix;
    const firn_model *model;
    firn_aligned set;
    uint8_t *half_of;
    float *outline, *variable;
} firn_state_space;

/* The finest shell at which states are told apart. */
int firn_states_finest_shell(const firn_engine *engine);

/* Collective, and for a time at which every worker has its device. Does nothing if it is open. */
FIRN_NODISCARD firn_status firn_state_space_open(firn_state_space *space, firn_engine *engine,
                                                 firn_error *err);

/* Collective. Starts a sorting of a run of the model's classes, at the resolution that they have.
 */
FIRN_NODISCARD firn_status firn_state_space_sort(firn_state_space *space, firn_engine *engine,
                                                 int first_class, int state_count,
                                                 firn_sorting *sorting, firn_error *err);

void firn_state_space_release(firn_state_space *space);

#endif
