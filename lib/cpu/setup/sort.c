#include "cpu/setup/sort.h"

#include <string.h>

enum { DIGIT_BITS = 8, DIGIT_COUNT = 1 << DIGIT_BITS };

void firn_sort_keys(uint64_t *keys, int count, int first_bit)
{
    uint64_t differing = 0, *from = keys, *to = keys + count;
    for (int i = 1; i < count; i++)
        differing |= keys[i] ^ keys[0];
    for (int bit = first_bit; bit < 64 && differing >> bit != 0; bit += DIGIT_BITS) {
        int starts[DIGIT_COUNT + 1] = {0};
        for (int i = 0; i < count; i++)
            starts[(from[i] >> bit) % DIGIT_COUNT + 1]++;
        for (int digit = 1; digit < DIGIT_COUNT; digit++)
            starts[digit] += starts[digit - 1];
        for (int i = 0; i < count; i++)
            to[starts[(from[i] >> bit) % DIGIT_COUNT]++] = from[i];
        uint64_t *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != keys)
        memcpy(keys, from, (size_t)count * sizeof *keys);
}
