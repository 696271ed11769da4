/* A map or a reference without its runs of zeros, as it travels between hosts. A flattened map
 * shrinks to about the volume of its mask, and a reference to its ball. These use the caller's
 * OpenMP threads. */
#ifndef FIRN_PARALLEL_SPARSE_MAP_H
#define FIRN_PARALLEL_SPARSE_MAP_H

#include "parallel/hosts.h"

/* The most that a map of so many values takes. */
size_t firn_sparse_map_room(size_t count);

/* `packed` has that room, aligned for doubles. Gives the bytes that it has used. */
size_t firn_sparse_map_pack(const float *map, size_t count, void *packed);

/* Writes one of share_count shares of the map. */
void firn_sparse_map_unpack(const void *packed, size_t count, int share, int share_count,
                            float *map);

/* Shared memory for so many maps on their way. */
typedef struct {
    firn_team *team;
    firn_shared shared; /* NULL unless there are several hosts, which can share memory */
    size_t map_room;
    double *bytes; /* [map] */
} firn_sparse_route;

/* Collective, but each rank has its own status. *route is released also after a failure. */
FIRN_NODISCARD firn_status firn_sparse_route_open(firn_team *team, size_t most_values,
                                                  int map_count, firn_sparse_route *route,
                                                  firn_error *err);

void firn_sparse_route_release(firn_sparse_route *route); /* accepts {0} */

/* Collective. Copies maps of `count` values, which lie in shared memory, from the hosts of their
 * roots to the others. Those that are NULL are left out. Gives the bytes that travel. */
double firn_sparse_publish(const firn_sparse_route *route, const int *roots, float *const *maps,
                           int map_count, size_t count);

#endif
