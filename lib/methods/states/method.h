/* Automatic classification: finds how many states the particles have, and which are junk.
 *
 * All particles are first aligned to one map. Each later iteration sorts them at those poses,
 * splitting and merging classes, and then aligns each to its own class. docs/states.md has the
 * method. */
#ifndef FIRN_METHODS_STATES_METHOD_H
#define FIRN_METHODS_STATES_METHOD_H

#include "engine/engine.h"
#include "methods/helix/helix.h"

/* For an engine that has the method of 3D classes, and particles with half sets. most_classes
 * counts junk, and is 0 for as many as it can handle. */
FIRN_NODISCARD firn_status firn_auto_classify_add(firn_engine *engine, int most_classes,
                                                  const firn_helix_options *helix, firn_error *err);

#endif
