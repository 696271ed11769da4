/* Several devices of one process, acting as one.
 *
 * Every device holds all references and takes a part of each batch, on a thread of its own. An
 * image keeps going to the same device unless the devices' measured speeds differ. Sums are
 * brought together on the first device when they are needed, by copies from GPU to GPU, and all
 * else runs there. */
#ifndef FIRN_BACKEND_SEVERAL_H
#define FIRN_BACKEND_SEVERAL_H

#include "backend/backend.h"

/* Takes over the devices, which are not yet configured, also if it fails. The caller closes *out,
 * which is NULL on failure. */
FIRN_NODISCARD firn_status firn_several_open(firn_device *const *devices, int count,
                                             firn_device **out, firn_error *err);

#endif
