#include "cpu/slice_cache.h"

#include <sched.h>

/* A place is one of these, or 1 more than the slice's number in the cache. */
enum { ABSENT = 0, COMING = -1 };

/* A particle usually reads a few times this many slices of a class. */
enum { COARSE_SLICES_PER_PARTICLE = 48, FINE_SLICES_PER_PARTICLE = 8 };

/* Of the real parts, and of the imaginary parts. A strip may read up to a tile step too far. */
static int64_t part_floats(const firn_slice_cache *cache)
{
    return (int64_t)(cache->pixels.length / FIRN_TILE_STEP + 2) * FIRN_TILE_STEP;
}

firn_status firn_slice_cache_plan(const firn_search_setup *setup, firn_search_pass pass,
                                  firn_tile_place pixels, firn_buffer *memory,
                                  firn_slice_cache *cache, firn_error *err)
{
    const firn_search *search = setup->search;
    bool coarse = pass == FIRN_PASS_COARSE;
    *cache = (firn_slice_cache){setup, pixels,
                                .children = coarse ? 1 : firn_orientation_children(&search->grid)};
    int64_t per_class =
        (int64_t)search->direction_count * firn_setup_distinct_psi(setup) * cache->children;
    int64_t wanted =
        search->particle_count * (coarse ? COARSE_SLICES_PER_PARTICLE : FINE_SLICES_PER_PARTICLE);
    int64_t total = per_class * search->imaging.class_count;
    int64_t room = setup->limits.slice_bytes / (2 * part_floats(cache) * (int64_t)sizeof(float));
    /* In a global search a particle reads the slices of few classes. */
    int64_t offered = search->direction_prior ? total : per_class;
    /* With room for too small a share, hardly an octet would be found whole. */
    if (search->own_orientations || search->grid_follows_particle || offered > wanted ||
        total > 8 * room)
        return FIRN_OK;
    FIRN_TRY(FIRN_TAKE(setup->pool, cache->count, 1, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, cache->places, total, err));
    FIRN_TRY(firn_buffer_reserve(memory, setup->limits.slice_bytes, 1, err));
    cache->values = memory->memory;
    cache->capacity = (int)firn_least(total, room);
    return FIRN_OK;
}

static float *values_at(const firn_slice_cache *cache, int32_t place)
{
    return cache->values + 2 * part_floats(cache) * (place - 1);
}

static void fetch_slice(const firn_slice_cache *cache, firn_pose pose, firn_frame_cache *frames,
                        float *values)
{
    const firn_search_setup *setup = cache->setup;
    firn_slice_axes axes = firn_frame_cache_axes(frames, pose.direction, pose.psi, pose.child);
    for (int tile = 0; tile < firn_tile_count(cache->pixels.length); tile++) {
        int first = tile * FIRN_TILE;
        firn_tile_place place = {setup->grid, cache->pixels.qx + first, cache->pixels.qy + first,
                                 firn_tile_length(cache->pixels.length, tile)};
        firn_complex_tile slice;
        setup->kernels->fetch(firn_setup_reference(setup, pose.class_index), &place, &axes, &slice);
        for (int i = 0; i < place.length; i++) {
            values[first + i] = slice.re[i];
            values[part_floats(cache) + first + i] = slice.im[i];
        }
    }
}

/* The slice's place, or ABSENT. */
static int32_t settle(const firn_slice_cache *cache, _Atomic int32_t *entry, firn_pose pose,
                      firn_frame_cache *frames, firn_work *work)
{
    for (;;) {
        int32_t place = atomic_load(entry);
        if (place == COMING) {
            sched_yield();
        } else if (place != ABSENT || atomic_load(cache->count) >= cache->capacity) {
            return place;
        } else if (atomic_compare_exchange_strong(entry, &place, COMING)) {
            break;
        }
    }
    int32_t place = atomic_fetch_add(cache->count, 1) + 1;
    if (place > cache->capacity) {
        place = ABSENT;
    } else {
        fetch_slice(cache, pose, frames, values_at(cache, place));
        work->pixels_fetched += cache->pixels.length;
    }
    atomic_store(entry, place);
    return place;
}

bool firn_slice_cache_find(const firn_slice_cache *cache, firn_pose pose, firn_frame_cache *frames,
                           firn_work *work, firn_lane *lane)
{
    if (cache->capacity == 0)
        return false;
    int distinct = firn_setup_distinct_psi(cache->setup);
    bool mate = pose.psi >= distinct;
    pose.psi %= distinct;
    int64_t pair =
        (int64_t)pose.class_index * cache->setup->search->direction_count + pose.direction;
    int64_t index = (pair * distinct + pose.psi) * cache->children + firn_most(pose.child, 0);
    int32_t place = settle(cache, &cache->places[index], pose, frames, work);
    if (place == ABSENT)
        return false;
    const float *values = values_at(cache, place);
    *lane = (firn_lane){values, values + part_floats(cache), mate};
    return true;
}
