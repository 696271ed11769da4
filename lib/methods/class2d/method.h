/* 2D classes: the references are images, which the host transforms and averages, and particles turn
 * only in the plane. */
#ifndef FIRN_METHODS_CLASS2D_METHOD_H
#define FIRN_METHODS_CLASS2D_METHOD_H

#include "engine/engine.h"

/* With keeps_unmasked, each class of the model also has its average before flattening. */
FIRN_NODISCARD firn_status firn_class2d_add(firn_engine *engine, bool keeps_unmasked,
                                            firn_error *err);

#endif
