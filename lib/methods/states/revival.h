/* For a 3D classification from one map: a class that has emptied starts again from the best split
 * of another, if that split repeats between half sets. */
#ifndef FIRN_METHODS_STATES_REVIVAL_H
#define FIRN_METHODS_STATES_REVIVAL_H

#include "engine/engine.h"
#include "methods/helix/helix.h"

/* The method also names the classes that are empty or alike after the last iteration. It revives
 * classes only if the model's schedule has a revival_iteration, which it starts with if
 * the engine's classes come from one map. */
FIRN_NODISCARD firn_status firn_revival_add(firn_engine *engine, const firn_helix_options *helix,
                                            firn_error *err);

#endif
