/* Reading from very many files with few of them open. Threads may share a pool. */
#ifndef FIRN_IO_IMAGES_FILE_POOL_H
#define FIRN_IO_IMAGES_FILE_POOL_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

typedef struct firn_file_pool firn_file_pool;

/* Keeps at most 512 files open, and at most a quarter of those that the process may have; each
 * read in progress may add one. The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_file_pool_create(firn_file_pool **out, firn_error *err);

void firn_file_pool_free(firn_file_pool *pool); /* accepts NULL */

/* Reads exactly size bytes. `file` is any non-negative number that always stands for this path. A
 * read that fails or falls short is tried again for about a second, from a fresh descriptor. */
FIRN_NODISCARD firn_status firn_file_pool_read(firn_file_pool *pool, int32_t file, const char *path,
                                               int64_t offset, void *bytes, size_t size,
                                               firn_error *err);

#endif
