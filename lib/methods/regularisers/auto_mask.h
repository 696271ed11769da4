/* --auto_mask: each half map is masked by its own outline, and the FSC is taken within the mean of
 * the two. docs/regularisation.md has the method. */
#ifndef FIRN_METHODS_REGULARISERS_AUTO_MASK_H
#define FIRN_METHODS_REGULARISERS_AUTO_MASK_H

#include "engine/engine.h"

/* For a model with halves whose FSC is masked. */
FIRN_NODISCARD firn_status firn_auto_mask_add(firn_engine *engine, firn_error *err);

/* The most host memory that it takes, on the rank that owns the class. */
double firn_auto_mask_bytes(int box_px);

#endif
