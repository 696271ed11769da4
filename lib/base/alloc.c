#include "base/alloc.h"

#include <string.h>

#include "base/text.h"

enum { CACHE_LINE_BYTES = 64 };

/* The bytes to ask for: at least 1, or 0 if no array can be that large. */
static size_t array_bytes(int64_t count, size_t item_bytes)
{
    size_t bytes = 0;
    if (count < 0 || __builtin_mul_overflow((size_t)count, item_bytes, &bytes) ||
        bytes > PTRDIFF_MAX)
        return 0;
    return bytes ? bytes : 1;
}

static void describe_shortage(int64_t count, size_t item_bytes, firn_error *err)
{
    firn_error_set(err, "out of memory: could not allocate %s",
                   firn_describe_bytes((double)count * (double)item_bytes).text);
}

void *firn_allocate(int64_t count, size_t item_bytes, firn_error *err)
{
    size_t bytes = array_bytes(count, item_bytes);
    void *memory = bytes ? calloc(1, bytes) : NULL;
    if (!memory)
        describe_shortage(count, item_bytes, err);
    return memory;
}

void *firn_allocate_aligned(int64_t count, size_t item_bytes, firn_error *err)
{
    size_t bytes = array_bytes(count, item_bytes);
    void *memory = NULL;
    if (!bytes || posix_memalign(&memory, CACHE_LINE_BYTES, bytes) != 0) {
        describe_shortage(count, item_bytes, err);
        return NULL;
    }
    return memset(memory, 0, bytes);
}

firn_status firn_resize(void *pointer_address, int64_t count, size_t item_bytes, firn_error *err)
{
    void *memory = NULL;
    memcpy((void *)&memory, pointer_address, sizeof memory);
    size_t bytes = array_bytes(count, item_bytes);
    void *resized = bytes ? realloc(memory, bytes) : NULL;
    if (!resized) {
        describe_shortage(count, item_bytes, err);
        return FIRN_NO_MEMORY;
    }
    memcpy(pointer_address, (void *)&resized, sizeof resized);
    return FIRN_OK;
}
