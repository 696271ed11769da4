/* 3D classes: the device transforms their maps, and reconstructs new ones from its sums. */
#ifndef FIRN_METHODS_CLASS3D_METHOD_H
#define FIRN_METHODS_CLASS3D_METHOD_H

#include "engine/iteration.h"

FIRN_NODISCARD firn_status firn_class3d_add(firn_engine *engine, firn_error *err);

/* On the class's owner, from the symmetrised sums of one half. Sets the class's spectra in the
 * model, and fills its map in step->maps, or leaves that to step->remake_map. */
FIRN_NODISCARD firn_status firn_class3d_reconstruct(firn_engine *engine, firn_iteration *step,
                                                    int half, int class_index, firn_error *err);

/* For the worker that sets it. Makes reference [half][class] of a map, and filters it. */
FIRN_NODISCARD firn_status firn_class3d_set_reference(firn_engine *engine, firn_iteration *step,
                                                      int slot, const float *map, firn_error *err);

#endif
