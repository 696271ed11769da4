/* The host memory that reconstructions go to.
 *
 * There are banks with a map for each slot, so that an iteration can fill one while the writer
 * still reads another. A map is allocated at its first use and kept to the end. The ranks of a
 * host share one set of maps if they can, so only the rank that makes a map may write to it. */
#ifndef FIRN_PARALLEL_MAP_STORE_H
#define FIRN_PARALLEL_MAP_STORE_H

#include "backend/backend.h"
#include "parallel/team.h"

typedef struct firn_map_store firn_map_store;

/* Collective, but each rank has its own status. team is NULL for a store of this rank alone.
 * The team and the device, which may be NULL too, outlive the store. The caller owns *out. */
FIRN_NODISCARD firn_status firn_map_store_create(firn_team *team, firn_device *device,
                                                 int64_t voxels, int bank_count, int slot_count,
                                                 firn_map_store **out, firn_error *err);

void firn_map_store_free(firn_map_store *store); /* accepts NULL */

/* A new map's content is unspecified. */
FIRN_NODISCARD firn_status firn_map_store_get(firn_map_store *store, int bank, int slot,
                                              float **map, firn_error *err);

/* Collective. Gives every rank the root's content of one of the store's maps. */
void firn_map_store_publish(const firn_map_store *store, int root, float *map);

/* Collective. The same for up to slot_count maps, on which their roots work at once. A map that is
 * NULL is left out. Gives the bytes that each other host gets. */
double firn_map_store_publish_all(const firn_map_store *store, const int *roots, float *const *maps,
                                  int count);

/* Whether the leader can read these maps as they are, and some other host cannot. */
bool firn_map_store_only_leader_has(const firn_map_store *store, const int *roots,
                                    float *const *maps, int count);

/* A map of zeros, which takes no memory as long as nobody writes to it. */
const float *firn_map_store_zeros(const firn_map_store *store);

#endif
