/* --nonuniform: each half map is filtered place by place, as far as two quarter sets of its own
 * particles agree there. docs/regularisation.md has the method. */
#ifndef FIRN_METHODS_REGULARISERS_NONUNIFORM_H
#define FIRN_METHODS_REGULARISERS_NONUNIFORM_H

#include "engine/engine.h"
#include "methods/helix/segments.h"

/* For a model with halves. Borrows filaments, which may be NULL. */
FIRN_NODISCARD firn_status firn_nonuniform_add(firn_engine *engine, const firn_filaments *filaments,
                                               firn_error *err);

/* The most host memory that it takes, on the rank that owns the class. */
double firn_nonuniform_bytes(int box_px, int padding);

#endif
