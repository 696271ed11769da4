/* Counter-based random numbers (Philox 4x32-10). Valid as both C and CUDA.
 *
 * A draw is a pure function of its key, so ranks, threads and backends never change it. */
#ifndef FIRN_BASE_RANDOM_H
#define FIRN_BASE_RANDOM_H

/* Its vector types are not used, and their headers would double the time to compile most files. */
#define R123_USE_SSE 0
#include <Random123/philox.h>

#include "base/math.h"

/* The values are part of every seeded result: append, never renumber. */
typedef enum {
    FIRN_DRAW_HALF_SET = 1,
    FIRN_DRAW_CLASS_SPLIT,
    FIRN_DRAW_PERTURBATION,
    FIRN_DRAW_ACCURACY,
    FIRN_DRAW_NOISE_FILL,
    FIRN_DRAW_SHUFFLE,
    FIRN_DRAW_SIMULATED_PARTICLE,
    FIRN_DRAW_SIMULATED_NOISE,
    FIRN_DRAW_PHANTOM,
    FIRN_DRAW_TEST,
    FIRN_DRAW_PHASES,
    FIRN_DRAW_FIRST_ANGLES,
    FIRN_DRAW_BLOBS,
    FIRN_DRAW_BATCH,
    FIRN_DRAW_COMPONENTS,
    FIRN_DRAW_SAMPLES,
} firn_draw_purpose;

typedef struct {
    uint32_t seed;
    firn_draw_purpose purpose;
    uint32_t iteration;
    int64_t item; /* usually a particle */
} firn_draw_key;

FIRN_MATH philox4x32_ctr_t firn_random_bits(firn_draw_key key, uint32_t index)
{
    philox4x32_key_t words = {{key.seed, (uint32_t)key.purpose}};
    philox4x32_ctr_t counter = {
        {index, key.iteration, (uint32_t)key.item, (uint32_t)((uint64_t)key.item >> 32)}};
    return philox4x32(counter, words);
}

/* The index-th uniform number of a key, strictly between 0 and 1. */
FIRN_MATH double firn_random_uniform(firn_draw_key key, uint32_t index)
{
    return (firn_random_bits(key, index).v[0] + 0.5) / 4294967296.0;
}

/* The index-th pair of independent standard normal numbers of a key. */
FIRN_MATH firn_complex firn_random_normal_pair(firn_draw_key key, uint32_t index)
{
    philox4x32_ctr_t bits = firn_random_bits(key, index);
    float radius = sqrtf(-2 * logf(((float)(bits.v[0] >> 9) + 0.5f) / 8388608.0f));
    float angle = (float)(2 * FIRN_PI / 16777216.0) * (float)(bits.v[1] >> 8);
    firn_complex pair = {radius * cosf(angle), radius * sinf(angle)};
    return pair;
}

#endif
