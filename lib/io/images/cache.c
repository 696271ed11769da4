#include "io/images/cache.h"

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
    char *index; /* holds the next three */
    _Atomic int64_t *used_bytes;
    _Atomic uintptr_t *entries; /* distances from the index, which each process maps elsewhere */
    atomic_bool *claimed;
    char *shared_room; /* NULL in a cache of one process, which has lanes */
    lane lanes[LANE_COUNT];
};

static size_t round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

static size_t index_bytes(int64_t key_count)
{
    return CACHE_LINE + round_up((size_t)key_count * (sizeof(uintptr_t) + 1), CACHE_LINE);
}

static firn_image_cache *create_on(char *index, int64_t key_count, int64_t capacity_bytes)
{
    firn_image_cache *cache = index ? calloc(1, sizeof *cache) : NULL;
    if (!cache)
        return NULL;
    for (int i = 0; i < LANE_COUNT; i++)
        cache->lanes[i].lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    cache->capacity_bytes = capacity_bytes;
    cache->index = index;
    cache->used_bytes = (_Atomic int64_t *)index;
    cache->entries = (_Atomic uintptr_t *)(index + CACHE_LINE);
    cache->claimed = (atomic_bool *)(cache->entries + key_count);
    return cache;
}

firn_image_cache *firn_image_cache_create(int64_t key_count, int64_t capacity_bytes)
{
    char *index = calloc(1, index_bytes(key_count));
    firn_image_cache *cache = create_on(index, key_count, capacity_bytes);
    if (!cache)
        free(index);
    return cache;
}

size_t firn_image_cache_shared_bytes(int64_t key_count, int64_t image_bytes)
{
    return index_bytes(key_count) + (size_t)(image_bytes + key_count * CACHE_LINE);
}

firn_image_cache *firn_image_cache_attach(void *memory, int64_t key_count, int64_t capacity_bytes)
{
    firn_image_cache *cache = create_on(memory, key_count, capacity_bytes);
    if (cache)
        cache->shared_room = cache->index + index_bytes(key_count);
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
    if (!cache->shared_room)
        free(cache->index);
    free(cache);
}

const void *firn_image_cache_find(const firn_image_cache *cache, int64_t key)
{
    uintptr_t distance = atomic_load_explicit(&cache->entries[key], memory_order_acquire);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): a chunk is not part of the index */
    return distance == 0 ? NULL : (const void *)((uintptr_t)cache->index + distance);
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

/* Gives the bytes in use before, or -1. */
static int64_t reserve(firn_image_cache *cache, int64_t bytes)
{
    int64_t used = atomic_load(cache->used_bytes);
    while (bytes <= cache->capacity_bytes - used)
        if (atomic_compare_exchange_weak(cache->used_bytes, &used, used + bytes))
            return used;
    return -1;
}

bool firn_image_cache_offer(firn_image_cache *cache, int64_t key, const void *stored, size_t bytes)
{
    size_t padded = round_up(bytes, CACHE_LINE);
    if (atomic_exchange(&cache->claimed[key], true))
        return firn_image_cache_find(cache, key) != NULL;
    int64_t before = reserve(cache, (int64_t)padded);
    if (before < 0)
        return false;
    void *room = cache->shared_room ? cache->shared_room + before : take_room(cache, padded);
    if (!room) {
        atomic_fetch_sub(cache->used_bytes, (int64_t)padded);
        return false;
    }
    memcpy(room, stored, bytes);
    atomic_store_explicit(&cache->entries[key], (uintptr_t)room - (uintptr_t)cache->index,
                          memory_order_release);
    return true;
}

int64_t firn_image_cache_used_bytes(const firn_image_cache *cache)
{
    return atomic_load(cache->used_bytes);
}
