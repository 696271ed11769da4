/* The host memory that reconstructions go to.
 *
 * There are two banks with a map for each slot, so that an iteration can fill one while the writer
 * still reads the other. A map is allocated at its first use and kept to the end. */
#ifndef FIRN_REFINE_MAP_STORE_H
#define FIRN_REFINE_MAP_STORE_H

#include "backend/backend.h"

typedef struct firn_map_store firn_map_store;

/* device may be NULL, and otherwise outlives the store. The caller owns *out. */
FIRN_NODISCARD firn_status firn_map_store_create(firn_device *device, int box_px, int slot_count,
                                                 firn_map_store **out, firn_error *err);

void firn_map_store_free(firn_map_store *store); /* accepts NULL */

/* bank is 0 or 1. A new map's content is unspecified. */
FIRN_NODISCARD firn_status firn_map_store_get(firn_map_store *store, int bank, int slot,
                                              float **map, firn_error *err);

/* A map of zeros, which takes no memory as long as nobody writes to it. */
const float *firn_map_store_zeros(const firn_map_store *store);

#endif
