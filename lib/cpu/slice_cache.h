/* The slices of a small grid, each fetched when it is first needed and then kept for all threads.
 *
 * That pays when the particles ask for each slice several times: in local searches with much
 * symmetry, with a free angle, or with very many particles. */
#ifndef FIRN_CPU_SLICE_CACHE_H
#define FIRN_CPU_SLICE_CACHE_H

#include <stdatomic.h>

#include "cpu/setup/axes.h"
#include "cpu/setup/lattice.h"

/* A class in a coarse orientation or in one of its children. */
typedef struct {
    int32_t class_index, direction, psi, child;
} firn_pose;

typedef struct {
    const firn_search_setup *setup;
    firn_tile_place pixels; /* of any length; its arrays are padded to FIRN_TILE_STEP */
    int children, capacity; /* no capacity if the cache would not pay */
    _Atomic int32_t *count;
    _Atomic int32_t *places; /* [class][direction][distinct psi][child] */
    float *values;
} firn_slice_cache;

/* Borrows memory until the search ends. */
FIRN_NODISCARD firn_status firn_slice_cache_plan(const firn_search_setup *setup,
                                                 firn_search_pass pass, firn_tile_place pixels,
                                                 firn_buffer *memory, firn_slice_cache *cache,
                                                 firn_error *err);

/* False if the slice is not kept and there is no room for it. Any thread may call this. */
bool firn_slice_cache_find(const firn_slice_cache *cache, firn_pose pose, firn_frame_cache *frames,
                           firn_work *work, firn_lane *lane);

#endif
