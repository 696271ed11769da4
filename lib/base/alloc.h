/* Checked allocation. Everything here is released with free().
 *
 *     float *values = NULL;
 *     FIRN_TRY(FIRN_ALLOCATE(values, count, err));
 */
#ifndef FIRN_BASE_ALLOC_H
#define FIRN_BASE_ALLOC_H

#include <stdint.h>
#include <stdlib.h>

#include "base/error.h"

/* Room for count zeroed items; a count of 0 is allowed. NULL, with the message set, when memory
 * is short or the count is negative or too large. */
FIRN_NODISCARD void *firn_allocate(int64_t count, size_t item_bytes, firn_error *err);

/* The same, aligned to a cache line of 64 bytes. */
FIRN_NODISCARD void *firn_allocate_aligned(int64_t count, size_t item_bytes, firn_error *err);

/* Resizes the array whose pointer is stored at pointer_address. Added items are not zeroed.
 * On failure the array is unchanged. */
FIRN_NODISCARD firn_status firn_resize(void *pointer_address, int64_t count, size_t item_bytes,
                                       firn_error *err);

/* These assign to a typed pointer and yield a status. */
/* NOLINTBEGIN(bugprone-sizeof-expression): arrays of pointers are meant too */
#define FIRN_ALLOCATE(pointer, count, err)                                                         \
    firn_allocation_status((pointer) = (__typeof__(pointer))firn_allocate(                         \
                               count, sizeof(__typeof__(*(pointer))), err))
#define FIRN_ALLOCATE_ALIGNED(pointer, count, err)                                                 \
    firn_allocation_status((pointer) = (__typeof__(pointer))firn_allocate_aligned(                 \
                               count, sizeof(__typeof__(*(pointer))), err))
#define FIRN_RESIZE(pointer, count, err)                                                           \
    firn_resize((void *)&(pointer), count, sizeof(__typeof__(*(pointer))), err)
/* Makes room for one more item in an array of `count` that has only ever grown in this way. */
#define FIRN_GROW(pointer, count, err)                                                             \
    (((count) & ((count)-1)) ? FIRN_OK : FIRN_RESIZE(pointer, 2 * (int64_t)(count) + 1, err))
/* NOLINTEND(bugprone-sizeof-expression) */

FIRN_NODISCARD static inline firn_status firn_allocation_status(const void *pointer)
{
    return pointer ? FIRN_OK : FIRN_NO_MEMORY;
}

#endif
