/* A map without its runs of zeros, as it travels between hosts. A map whose solvent has been
 * flattened shrinks to about the volume of its mask. These use the caller's OpenMP threads. */
#ifndef FIRN_PARALLEL_SPARSE_MAP_H
#define FIRN_PARALLEL_SPARSE_MAP_H

#include <stddef.h>

/* The most that a map of so many values takes. */
size_t firn_sparse_map_room(size_t count);

/* `packed` has that room, aligned for doubles. Gives the bytes that it has used. */
size_t firn_sparse_map_pack(const float *map, size_t count, void *packed);

/* Writes one of share_count shares of the map. */
void firn_sparse_map_unpack(const void *packed, size_t count, int share, int share_count,
                            float *map);

#endif
