/* What formulas shared by C and CUDA are written with. */
#ifndef FIRN_BASE_MATH_H
#define FIRN_BASE_MATH_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __CUDACC__
#define FIRN_MATH static inline __host__ __device__
#else
#define FIRN_MATH static inline
#endif

/* Before a short loop of constant length, whose arrays should stay in registers. */
#if defined(__CUDA_ARCH__)
#define FIRN_UNROLLED _Pragma("unroll")
#elif defined(__CUDACC__)
#define FIRN_UNROLLED
#else
#define FIRN_UNROLLED _Pragma("GCC unroll 8")
#endif

/* Compiles a host function for AVX2 too; the loader picks the copy that the processor can run. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__)
#define FIRN_WIDE_CLONES __attribute__((target_clones("avx2", "default")))
#else
#define FIRN_WIDE_CLONES
#endif

#define FIRN_PI 3.14159265358979323846
#define FIRN_RAD_PER_DEG (FIRN_PI / 180)

FIRN_MATH int64_t firn_least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

FIRN_MATH int64_t firn_most(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* Laid out like fftwf_complex and float2. */
typedef struct {
    float re, im;
} firn_complex;

FIRN_MATH firn_complex firn_complex_scaled(firn_complex value, float factor)
{
    firn_complex scaled = {value.re * factor, value.im * factor};
    return scaled;
}

FIRN_MATH firn_complex firn_complex_product(firn_complex a, firn_complex b)
{
    firn_complex product = {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
    return product;
}

/* exp(i angle). */
FIRN_MATH firn_complex firn_phasor(double angle_rad)
{
    firn_complex phasor = {(float)cos(angle_rad), (float)sin(angle_rad)};
    return phasor;
}

/* A 3 x 3 matrix, m[row][column]. As an orientation it takes map to image coordinates. */
typedef struct {
    double m[3][3];
} firn_matrix;

/* The place of an entry in a lower triangle that is stored row by row. */
FIRN_MATH int firn_triangle_index(int row, int column)
{
    return row * (row + 1) / 2 + column;
}

/* The raised cosine that is 1 up to start and 0 from start + width. */
FIRN_MATH float firn_soft_step(float radius, float start, float width)
{
    if (radius < start)
        return 1;
    if (radius >= start + width)
        return 0;
    return 0.5f + 0.5f * cosf((float)FIRN_PI * (radius - start) / width);
}

/* The signed frequency at an index of a transform of the given length; length / 2 is positive. */
FIRN_MATH int firn_frequency(int index, int length)
{
    return index <= length / 2 ? index : index - length;
}

/* round(|k|). No integer point is near a tie, so single precision decides it. */
FIRN_MATH int firn_shell(int squared_radius)
{
    return (int)(sqrtf((float)squared_radius) + 0.5f);
}

#endif
