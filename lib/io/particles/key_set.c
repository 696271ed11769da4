#include "io/particles/key_set.h"

#include <string.h>

static uint64_t hash(const char *key, size_t length)
{
    uint64_t state = length;
    for (size_t at = 0; at < length; at += sizeof state) {
        uint64_t word = 0;
        memcpy(&word, key + at, length - at < sizeof word ? length - at : sizeof word);
        state = (state ^ word) * 0x9E3779B97F4A7C15U;
        state ^= state >> 32;
    }
    return state * 0x9E3779B97F4A7C15U >> 24;
}

const char *firn_key_set_text(const firn_key_set *set, int32_t number)
{
    return set->bytes.bytes + set->starts[number];
}

static size_t length_of(const firn_key_set *set, int32_t number)
{
    return set->starts[number + 1] - set->starts[number] - 1;
}

static bool matches(const firn_key_set *set, int32_t number, const void *key, size_t length)
{
    return length_of(set, number) == length &&
           memcmp(firn_key_set_text(set, number), key, length) == 0;
}

/* The slot that holds a key, or the empty one where it belongs. */
static int32_t *find_slot(const firn_key_set *set, const void *key, size_t length)
{
    size_t mask = set->slot_count - 1, at = hash(key, length) & mask;
    while (set->slots[at] != 0 && !matches(set, set->slots[at] - 1, key, length))
        at = (at + 1) & mask;
    return &set->slots[at];
}

static firn_status grow(firn_key_set *set, firn_error *err)
{
    if (set->count > INT32_MAX / 4)
        return firn_fail(err, FIRN_NO_MEMORY, "there are more than %d distinct names", set->count);
    int64_t slot_count = set->slot_count ? 4 * (int64_t)set->slot_count : 64;
    int32_t *slots = NULL;
    FIRN_TRY(FIRN_RESIZE(set->starts, slot_count / 2 + 1, err));
    FIRN_TRY(FIRN_ALLOCATE(slots, slot_count, err));
    free(set->slots);
    set->slots = slots;
    set->slot_count = (size_t)slot_count;
    set->starts[0] = 0;
    for (int32_t i = 0; i < set->count; i++)
        *find_slot(set, firn_key_set_text(set, i), length_of(set, i)) = i + 1;
    return FIRN_OK;
}

firn_status firn_key_set_add(firn_key_set *set, const void *key, size_t length, int32_t *number,
                             firn_error *err)
{
    if (set->count == 0 || !matches(set, set->latest, key, length)) {
        if (2 * (size_t)set->count >= set->slot_count)
            FIRN_TRY(grow(set, err));
        int32_t *slot = find_slot(set, key, length);
        if (*slot == 0) {
            firn_text_append(&set->bytes, key, length);
            firn_text_append(&set->bytes, "", 1);
            FIRN_TRY(firn_text_check(&set->bytes, err));
            *slot = ++set->count;
            set->starts[set->count] = set->bytes.length;
        }
        set->latest = *slot - 1;
    }
    *number = set->latest;
    return FIRN_OK;
}

firn_status firn_key_set_export(const firn_key_set *set, firn_pool *pool, char ***names,
                                firn_error *err)
{
    FIRN_TRY(FIRN_TAKE(pool, *names, set->count + (int64_t)(set->bytes.length / sizeof(char *)) + 1,
                       err));
    char *texts = (char *)(*names + set->count);
    memcpy(texts, firn_text_string(&set->bytes), set->bytes.length);
    for (int32_t i = 0; i < set->count; i++)
        (*names)[i] = texts + set->starts[i];
    return FIRN_OK;
}

void firn_key_set_free(firn_key_set *set)
{
    firn_text_free(&set->bytes);
    free(set->starts);
    free(set->slots);
    *set = (firn_key_set){0};
}
