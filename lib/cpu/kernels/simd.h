/* Vectors of FIRN_LANES floats, on the compiler's vector extensions.
 *
 * A vector is a row of quads, and shuffles stay inside a quad, which every instruction set does
 * quickly. Intrinsics appear only where the compiler's own choice is slow. */
#ifndef FIRN_CPU_KERNELS_SIMD_H
#define FIRN_CPU_KERNELS_SIMD_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if FIRN_LANES == 16 && defined(__AVX512DQ__)
#define SIMD_AVX512
#elif FIRN_LANES == 8 && defined(__AVX2__)
#define SIMD_AVX2
#elif FIRN_LANES == 4 && defined(__SSE2__)
#define SIMD_SSE2
#endif
#ifdef __SSE2__
#include <immintrin.h>
#endif

enum { LANES = FIRN_LANES, QUADS = LANES / 4 };

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef float quad __attribute__((vector_size(16)));

/* Inlining turns a constant count into a block of registers. */
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

#if FIRN_LANES == 4
#define EACH_QUAD(a, b, c, d) a, b, c, d
#elif FIRN_LANES == 8
#define EACH_QUAD(a, b, c, d) a, b, c, d, (a) + 4, (b) + 4, (c) + 4, (d) + 4
#else
#define EACH_QUAD(a, b, c, d)                                                                      \
    a, b, c, d, (a) + 4, (b) + 4, (c) + 4, (d) + 4, (a) + 8, (b) + 8, (c) + 8, (d) + 8, (a) + 12,  \
        (b) + 12, (c) + 12, (d) + 12
#endif

/* Picks four items in each quad; LANES + i is item i of y. */
#ifdef __clang__
#define SHUFFLE(x, y, a, b, c, d) __builtin_shufflevector(x, y, EACH_QUAD(a, b, c, d))
#else
#define SHUFFLE(x, y, a, b, c, d) __builtin_shuffle(x, y, (ints){EACH_QUAD(a, b, c, d)})
#endif

INLINE floats load(const float *from)
{
    floats value;
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE void store(float *to, floats value)
{
    memcpy(to, &value, sizeof value);
}

INLINE quad load_quad(const void *from)
{
    quad value;
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE void store_quad(void *to, quad value)
{
    memcpy(to, &value, sizeof value);
}

INLINE floats splat(float value)
{
    return value - (floats){0};
}

INLINE floats choose(ints condition, floats yes, floats no)
{
    return (floats)((condition & (ints)yes) | (~condition & (ints)no));
}

/* Gives b where a is not a number. */
INLINE floats larger(floats a, floats b)
{
#if defined(SIMD_AVX512)
    return _mm512_max_ps(a, b);
#elif defined(SIMD_AVX2)
    return _mm256_max_ps(a, b);
#else
    return choose(a > b, a, b);
#endif
}

INLINE ints sign_bits(floats value)
{
    return (ints)value & INT32_MIN;
}

INLINE floats flip(floats value, ints sign)
{
    return (floats)((ints)value ^ sign);
}

INLINE floats magnitude(floats value)
{
    return flip(value, sign_bits(value));
}

INLINE ints to_ints(floats value)
{
    return __builtin_convertvector(value, ints);
}

INLINE floats round_down(floats value)
{
#if defined(SIMD_AVX512)
    return _mm512_floor_ps(value);
#elif defined(SIMD_AVX2)
    return _mm256_floor_ps(value);
#else
    floats cut = __builtin_convertvector(to_ints(value), floats);
    return cut + __builtin_convertvector(cut > value, floats);
#endif
}

/* Bit i is set where lane i of a comparison holds. */
INLINE unsigned lane_bits(ints condition)
{
#if defined(SIMD_AVX512)
    return _mm512_movepi32_mask((__m512i)condition);
#elif defined(SIMD_AVX2)
    return (unsigned)_mm256_movemask_ps((floats)condition);
#elif defined(SIMD_SSE2)
    return (unsigned)_mm_movemask_ps((floats)condition);
#else
    unsigned bits = 0;
    for (int i = 0; i < LANES; i++)
        bits |= (unsigned)(condition[i] & 1) << i;
    return bits;
#endif
}

INLINE quad quad_of(floats value, int index)
{
    return (quad){value[4 * index], value[4 * index + 1], value[4 * index + 2],
                  value[4 * index + 3]};
}

/* The vector whose quad i lies at from + 8 * index[4 * i] bytes. */
INLINE floats gather_quads(const char *from, const int32_t *index)
{
    quad first = load_quad(from + 8 * (int64_t)index[0]);
#if defined(SIMD_AVX512)
    floats value = _mm512_castps128_ps512(first);
    value = _mm512_insertf32x4(value, load_quad(from + 8 * (int64_t)index[4]), 1);
    value = _mm512_insertf32x4(value, load_quad(from + 8 * (int64_t)index[8]), 2);
    return _mm512_insertf32x4(value, load_quad(from + 8 * (int64_t)index[12]), 3);
#elif defined(SIMD_AVX2)
    return _mm256_insertf128_ps(_mm256_castps128_ps256(first),
                                load_quad(from + 8 * (int64_t)index[4]), 1);
#else
    floats value;
    for (int i = 0; i < QUADS; i++)
        store_quad((quad *)&value + i,
                   i == 0 ? first : load_quad(from + 8 * (int64_t)index[4 * i]));
    return value;
#endif
}

/* Fills each quad with one of its items. */
INLINE floats repeat_item(floats v, int item)
{
    return item == 0   ? SHUFFLE(v, v, 0, 0, 0, 0)
           : item == 1 ? SHUFFLE(v, v, 1, 1, 1, 1)
           : item == 2 ? SHUFFLE(v, v, 2, 2, 2, 2)
                       : SHUFFLE(v, v, 3, 3, 3, 3);
}

/* Transposes each 4 x 4 block that the four vectors' quads form. */
INLINE void transpose(floats v[4])
{
    floats a = SHUFFLE(v[0], v[1], 0, LANES, 1, LANES + 1);
    floats b = SHUFFLE(v[0], v[1], 2, LANES + 2, 3, LANES + 3);
    floats c = SHUFFLE(v[2], v[3], 0, LANES, 1, LANES + 1);
    floats d = SHUFFLE(v[2], v[3], 2, LANES + 2, 3, LANES + 3);
    v[0] = SHUFFLE(a, c, 0, 1, LANES, LANES + 1);
    v[1] = SHUFFLE(a, c, 2, 3, LANES + 2, LANES + 3);
    v[2] = SHUFFLE(b, d, 0, 1, LANES, LANES + 1);
    v[3] = SHUFFLE(b, d, 2, 3, LANES + 2, LANES + 3);
}

INLINE quad add_quads(floats value)
{
    quad sum = quad_of(value, 0);
    UNROLLED
    for (int i = 1; i < QUADS; i++)
        sum += quad_of(value, i);
    return sum;
}

INLINE float add_lanes(floats value)
{
    quad sum = add_quads(value);
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

#endif
