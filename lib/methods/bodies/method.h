/* Multi-body refinement: each body of a particle is aligned to the image less all the others.
 *
 * The model's classes are the bodies, with their unmasked maps in the frame of the consensus. Its
 * assignments keep the consensus poses. docs/multibody.md describes the method. */
#ifndef FIRN_METHODS_BODIES_METHOD_H
#define FIRN_METHODS_BODIES_METHOD_H

#include "engine/engine.h"
#include "methods/bodies/body.h"

/* Follows firn_auto_refine_add, for a model with a class for each body, and borrows the bodies. All
 * start at rest. Without `reconstructs_subtracted`, each body's map is made of the whole images. */
FIRN_NODISCARD firn_status firn_multibody_add(firn_engine *engine, const firn_bodies *bodies,
                                              bool reconstructs_subtracted, firn_error *err);

/* What a worker needs beyond the handles and the maps of as many classes. */
double firn_multibody_bytes(int body_count, int box_px, int padding, bool on_host);

#endif
