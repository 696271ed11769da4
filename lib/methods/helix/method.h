/* Helical refinement and classification: priors along filaments, and helical symmetry. A 2D
 * classification has only the band that images are masked to, and the shifts along it. */
#ifndef FIRN_METHODS_HELIX_METHOD_H
#define FIRN_METHODS_HELIX_METHOD_H

#include "engine/engine.h"
#include "methods/helix/state.h"

/* Follows the methods of the classes and the other regularisers. Borrows filaments, which may be
 * NULL in 2D. In a job that is `continued`, the particles' angles are left as they are. */
FIRN_NODISCARD firn_status firn_helix_add(firn_engine *engine, const firn_helix_options *options,
                                          const firn_filaments *filaments, bool continued,
                                          firn_error *err);

#endif
