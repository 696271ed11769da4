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

#define FIRN_PI 3.14159265358979323846
#define FIRN_RAD_PER_DEG (FIRN_PI / 180)

/* Laid out like fftwf_complex and float2. */
typedef struct {
    float re, im;
} firn_complex;

/* A 3 x 3 matrix, m[row][column]. As an orientation it takes map to image coordinates. */
typedef struct {
    double m[3][3];
} firn_matrix;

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
