/* Stored images in host memory, up to a limit. Threads may share a cache.
 *
 * Every iteration reads all images, so any eviction would only replace a future hit by a miss: the
 * cache fills once and stays. Memory is touched only as it is filled. */
#ifndef FIRN_IO_IMAGES_CACHE_H
#define FIRN_IO_IMAGES_CACHE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct firn_image_cache firn_image_cache;

/* For the keys 0 to key_count, exclusive. NULL if memory is short. */
firn_image_cache *firn_image_cache_create(int64_t key_count, int64_t capacity_bytes);

/* The size of a shared cache that could hold images of so many bytes in all. */
size_t firn_image_cache_shared_bytes(int64_t key_count, int64_t image_bytes);

/* One that processes share, in memory of that size that starts as zeros and that it borrows. The
 * capacity counts what all of them keep. */
firn_image_cache *firn_image_cache_attach(void *memory, int64_t key_count, int64_t capacity_bytes);

void firn_image_cache_free(firn_image_cache *cache); /* accepts NULL */

/* Valid until the cache is freed; NULL if the key has nothing. */
const void *firn_image_cache_find(const firn_image_cache *cache, int64_t key);

/* Keeps a copy if there is room and the key has none yet. False if there was no room. */
bool firn_image_cache_offer(firn_image_cache *cache, int64_t key, const void *stored, size_t bytes);

int64_t firn_image_cache_used_bytes(const firn_image_cache *cache);

#endif
