/* Numbers distinct keys, such as names, in order of first appearance. Start from {0}. */
#ifndef FIRN_IO_PARTICLES_KEY_SET_H
#define FIRN_IO_PARTICLES_KEY_SET_H

#include "base/buffer.h"
#include "base/text.h"

typedef struct {
    int32_t count, latest;
    firn_text bytes; /* the keys, each followed by a NUL */
    size_t *starts;  /* count + 1 of them */
    int32_t *slots;  /* a key's number plus 1, or 0 */
    size_t slot_count;
} firn_key_set;

/* Copies the key if it is new. Repeating the latest key costs one comparison. */
FIRN_NODISCARD firn_status firn_key_set_add(firn_key_set *set, const void *key, size_t length,
                                            int32_t *number, firn_error *err);

/* Valid until the next addition. */
const char *firn_key_set_text(const firn_key_set *set, int32_t number);

/* The keys as strings, in one block of the pool. */
FIRN_NODISCARD firn_status firn_key_set_export(const firn_key_set *set, firn_pool *pool,
                                               char ***names, firn_error *err);

void firn_key_set_free(firn_key_set *set); /* leaves it empty */

#endif
