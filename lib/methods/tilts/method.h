/* Particles that are tilt stacks, in any kind of 3D job. docs/tomography.md explains the search. */
#ifndef FIRN_METHODS_TILTS_METHOD_H
#define FIRN_METHODS_TILTS_METHOD_H

#include "engine/engine.h"

FIRN_NODISCARD firn_status firn_tilts_add(firn_engine *engine, firn_error *err);

/* Reads these particles once, on the caller's OpenMP threads, so that each is checked and the host
 * keeps what it has room for. A device keeps none. */
FIRN_NODISCARD firn_status firn_tilts_load(const firn_dataset *data, const int64_t *ids,
                                           int64_t count, firn_error *err);

#endif
