#include "base/buffer.h"

#include <stdbool.h>
#include <sys/mman.h>

enum { HUGE_PAGE_BYTES = 2 << 20, LINE_BYTES = 64 };

firn_status firn_buffer_reserve(firn_buffer *buffer, int64_t count, size_t item_bytes,
                                firn_error *err)
{
    size_t bytes = 0;
    bool absurd =
        __builtin_mul_overflow(count > 0 ? count : 1, item_bytes, &bytes) || bytes > SIZE_MAX / 2;
    if (!absurd && bytes <= buffer->bytes)
        return FIRN_OK;
    firn_buffer_release(buffer);
    bool huge = bytes >= HUGE_PAGE_BYTES;
    if (huge)
        bytes = (bytes / HUGE_PAGE_BYTES + 1) * HUGE_PAGE_BYTES;
    void *memory =
        absurd ? MAP_FAILED
               : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return firn_fail(err, FIRN_NO_MEMORY, "out of memory reserving %.0f bytes of work space",
                         (double)count * (double)item_bytes);
#ifdef MADV_HUGEPAGE
    if (huge)
        (void)madvise(memory, bytes, MADV_HUGEPAGE); /* only a hint */
#endif
    *buffer = (firn_buffer){memory, bytes};
    return FIRN_OK;
}

void firn_buffer_release(firn_buffer *buffer)
{
    if (buffer->memory)
        munmap(buffer->memory, buffer->bytes);
    *buffer = (firn_buffer){0};
}

void *firn_carve(firn_carver *carver, int64_t count, size_t item_bytes)
{
    char *start = carver->memory ? carver->memory + carver->used : NULL;
    carver->used += ((size_t)count * item_bytes / LINE_BYTES + 1) * LINE_BYTES;
    return start;
}

/* Each allocation starts with a pointer to the one before it. The items follow at the next cache
 * line; their pages take memory only once they are touched. */
void *firn_pool_take(firn_pool *pool, int64_t count, size_t item_bytes, firn_error *err)
{
    void **block = firn_allocate(count + LINE_BYTES / (int64_t)item_bytes + 1, item_bytes, err);
    if (!block)
        return NULL;
    *block = pool->last;
    pool->last = block;
    return (char *)block + LINE_BYTES - (uintptr_t)block % LINE_BYTES;
}

void firn_pool_release(firn_pool *pool)
{
    while (pool->last) {
        void **block = pool->last;
        pool->last = *block;
        free(block);
    }
}
