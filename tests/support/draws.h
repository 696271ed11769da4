/* Seeded random input for property tests. */
#ifndef FIRN_TESTS_DRAWS_H
#define FIRN_TESTS_DRAWS_H

#include <string.h>

#include "base/random.h"

/* A sequence of draws; start from {.seed = n}. */
typedef struct {
    uint32_t seed, position;
} firn_test_draws;

static inline uint64_t firn_test_bits(firn_test_draws *draws)
{
    firn_draw_key key = {.seed = draws->seed, .purpose = FIRN_DRAW_TEST};
    philox4x32_ctr_t bits = firn_random_bits(key, draws->position++);
    return (uint64_t)bits.v[0] << 32 | bits.v[1];
}

/* From 0 to limit - 1. */
static inline int firn_test_below(firn_test_draws *draws, int limit)
{
    return (int)(firn_test_bits(draws) % (uint64_t)limit);
}

/* In [0, 1), with all 53 bits. */
static inline double firn_test_fraction(firn_test_draws *draws)
{
    return (double)(firn_test_bits(draws) >> 11) * 0x1p-53;
}

/* A finite number: any bit pattern, an everyday size, or a short decimal as files hold them. */
static inline double firn_test_real(firn_test_draws *draws)
{
    int kind = firn_test_below(draws, 4);
    double value = 0;
    if (kind == 0) {
        uint64_t bits = firn_test_bits(draws);
        memcpy(&value, &bits, sizeof value);
        return isfinite(value) ? value : 0;
    }
    value = (2 * firn_test_fraction(draws) - 1) * pow(10, firn_test_below(draws, 20) - 10);
    double scale = pow(10, firn_test_below(draws, 9));
    return kind == 1 ? value : round(value * scale) / scale;
}

/* Fills text with fewer than capacity characters of an alphabet. */
static inline void firn_test_word(firn_test_draws *draws, const char *alphabet, char *text,
                                  int capacity)
{
    int length = firn_test_below(draws, capacity);
    for (int i = 0; i < length; i++)
        text[i] = alphabet[firn_test_below(draws, (int)strlen(alphabet))];
    text[length] = '\0';
}

#endif
