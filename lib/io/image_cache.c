#include "io/image_cache.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { LANE_COUNT = 64, CACHE_LINE = 64, HUGE_PAGE = 2 << 20, SMALLEST_CHUNK = 64 << 20 };

/* The first cache line of a run of huge pages. */
typedef struct chunk {
    struct chunk *older;
} chunk;

/* Each core fills chunks of its own. Threads that touched one fresh huge page together would each
 * have the kernel clear a page, and all but one in vain. */
typedef struct {
    pthread_mutex_t lock;
    chunk *newest;
    size_t size, filled;
} lane;

struct firn_image_cache {
    int64_t capacity_bytes;
    _Atomic int64_t used_bytes;
    _Atomic(const void *) *entries;
    atomic_bool *claimed;
    lane lanes[LANE_COUNT];
};

firn_image_cache *firn_image_cache_create(int64_t key_count, int64_t capacity_bytes)
{
    firn_image_cache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return NULL;
    for (int i = 0; i < LANE_COUNT; i++)
        cache->lanes[i].lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    cache->capacity_bytes = capacity_bytes;
    cache->entries = calloc((size_t)key_count, sizeof *cache->entries);
    cache->claimed = calloc((size_t)key_count, sizeof *cache->claimed);
    if (!cache->entries || !cache->claimed) {
        firn_image_cache_free(cache);
        return NULL;
    }
    return cache;
}

void firn_image_cache_free(firn_image_cache *cache)
{
    if (!cache)
        return;
    for (int i = 0; i < LANE_COUNT; i++) {
        for (chunk *next = cache->lanes[i].newest; next;) {
            chunk *older = next->older;
            free(next);
            next = older;
        }
    }
    free(cache->entries);
    free(cache->claimed);
    free(cache);
}

const void *firn_image_cache_find(const firn_image_cache *cache, int64_t key)
{
    return atomic_load_explicit(&cache->entries[key], memory_order_acquire);
}

static size_t round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

static bool add_chunk(lane *own, size_t image_bytes)
{
    size_t size = round_up(CACHE_LINE + 16 * image_bytes, SMALLEST_CHUNK);
    chunk *fresh = aligned_alloc(HUGE_PAGE, size);
    if (!fresh)
        return false;
    (void)madvise(fresh, size, MADV_HUGEPAGE); /* small pages serve too */
    fresh->older = own->newest;
    own->newest = fresh;
    own->size = size;
    own->filled = CACHE_LINE;
    return true;
}

static void *take_room(firn_image_cache *cache, size_t bytes)
{
    lane *own = &cache->lanes[(unsigned)sched_getcpu() % LANE_COUNT];
    void *room = NULL;
    pthread_mutex_lock(&own->lock);
    if (own->size - own->filled >= bytes || add_chunk(own, bytes)) {
        room = (char *)own->newest + own->filled;
        own->filled += bytes;
    }
    pthread_mutex_unlock(&own->lock);
    return room;
}

static bool reserve(firn_image_cache *cache, int64_t bytes)
{
    int64_t used = atomic_load(&cache->used_bytes);
    while (bytes <= cache->capacity_bytes - used)
        if (atomic_compare_exchange_weak(&cache->used_bytes, &used, used + bytes))
            return true;
    return false;
}

void firn_image_cache_offer(firn_image_cache *cache, int64_t key, const void *stored, size_t bytes)
{
    size_t padded = round_up(bytes, CACHE_LINE);
    if (atomic_exchange(&cache->claimed[key], true) || !reserve(cache, (int64_t)padded))
        return;
    void *room = take_room(cache, padded);
    if (!room) {
        atomic_fetch_sub(&cache->used_bytes, (int64_t)padded);
        return;
    }
    memcpy(room, stored, bytes);
    atomic_store_explicit(&cache->entries[key], room, memory_order_release);
}

int64_t firn_image_cache_used_bytes(const firn_image_cache *cache)
{
    return atomic_load(&cache->used_bytes);
}
