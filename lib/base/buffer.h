/* Memory in bulk: large work arrays that are kept, so that their pages are faulted in only once,
 * and pools of arrays that are released together. */
#ifndef FIRN_BASE_BUFFER_H
#define FIRN_BASE_BUFFER_H

#include <stddef.h>
#include <stdint.h>

#include "base/alloc.h"

/* Start from {0}. */
typedef struct {
    void *memory; /* page-aligned, on huge pages where the system has them */
    size_t bytes;
} firn_buffer;

/* Makes room for count items. A buffer that has to grow loses its content and reads as zeros;
 * pages take memory only once they are touched. On failure the buffer is empty. */
FIRN_NODISCARD firn_status firn_buffer_reserve(firn_buffer *buffer, int64_t count,
                                               size_t item_bytes, firn_error *err);

void firn_buffer_release(firn_buffer *buffer); /* leaves it empty and usable */

/* Cuts one buffer into arrays. A layout runs twice: without memory, to learn how much it uses, and
 * then with it. */
typedef struct {
    char *memory;
    size_t used;
} firn_carver;

/* Aligned to 64 bytes, and not zeroed. NULL while the carver has no memory. */
void *firn_carve(firn_carver *carver, int64_t count, size_t item_bytes);

/* Allocations that are released together. Start from {0}. */
typedef struct {
    void *last;
} firn_pool;

/* Zeroed and aligned to 64 bytes. NULL, with the message set, when memory is short. */
FIRN_NODISCARD void *firn_pool_take(firn_pool *pool, int64_t count, size_t item_bytes,
                                    firn_error *err);

void firn_pool_release(firn_pool *pool); /* leaves it empty and usable */

/* These assign to a typed pointer. FIRN_TAKE yields a status. */
/* NOLINTBEGIN(bugprone-sizeof-expression): arrays of pointers are meant too */
#define FIRN_CARVE(carver, pointer, count)                                                         \
    ((pointer) = (__typeof__(pointer))firn_carve(carver, count, sizeof(__typeof__(*(pointer)))))
#define FIRN_TAKE(pool, pointer, count, err)                                                       \
    firn_allocation_status((pointer) = (__typeof__(pointer))firn_pool_take(                        \
                               pool, count, sizeof(__typeof__(*(pointer))), err))
/* NOLINTEND(bugprone-sizeof-expression) */

#endif
