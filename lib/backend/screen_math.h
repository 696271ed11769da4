/* The formulas of the screen that backend/screen.h describes. Valid as both C and CUDA. */
#ifndef FIRN_BACKEND_SCREEN_MATH_H
#define FIRN_BACKEND_SCREEN_MATH_H

#include "base/math.h"

/* Equal steps of radius, in padded voxels, and of angle over half a turn. */
typedef struct {
    int ring_count, angle_count;
    float first_radius, ring_step;
} firn_polar_grid;

/* Wave 2m is the cosine of harmonic m and wave 2m + 1 its sine, each with a mean square of 1. Even
 * harmonics make up the real part of a slice, and odd ones the imaginary part. */
FIRN_MATH float firn_wave(int wave, float angle_rad)
{
    int harmonic = wave / 2;
    float turned = (float)harmonic * angle_rad;
    return (harmonic == 0 ? 1 : 1.41421356f) * (wave % 2 ? sinf(turned) : cosf(turned));
}

FIRN_MATH bool firn_wave_is_imaginary(int wave)
{
    return wave / 2 % 2 == 1;
}

/* The power of a slice is described by its mean and the second harmonic, which astigmatism sees. */
enum { FIRN_POWER_WAVES = 3 };

FIRN_MATH int firn_power_wave(int index)
{
    return index == 0 ? 0 : 3 + index;
}

/* A ring's share in the cubic through the four rings around a radius. */
FIRN_MATH float firn_ring_share(firn_polar_grid grid, int ring, float radius)
{
    float at = (radius - grid.first_radius) / grid.ring_step, share = 1;
    int first = (int)fminf(fmaxf(at - 1, 0), (float)(grid.ring_count - 4));
    if (ring < first || ring > first + 3)
        return 0;
    for (int other = first; other <= first + 3; other++)
        share *= other == ring ? 1 : (at - (float)other) / (float)(ring - other);
    return share;
}

/* One particle and the slices of one class and direction. */
typedef struct {
    float power;                  /* the sum of w |P|^2, as a mean over psi */
    float ripple_cos, ripple_sin; /* its second harmonic in psi */
    float omitted_rms;            /* the root of that sum for what the features leave out */
} firn_screen_terms;

/* What to add to the highest cross term that the features give, priors included. */
typedef struct {
    float upper; /* the exact score is unlikely to be higher */
    float lower; /* the best exact score is about this or higher */
} firn_screen_bounds;

/* What is left out adds to the cross term its power if the pose is right, nothing if it is wrong,
 * and noise whose deviation is the root of that power, or 1.4 times as much where a mask has
 * lowered sigma^2. The square pixel grid makes the power vary with psi by about 1%. */
FIRN_MATH firn_screen_bounds firn_screen_bounds_of(firn_screen_terms terms)
{
    float rms = terms.omitted_rms;
    float ripple = (fabsf(terms.ripple_cos) + fabsf(terms.ripple_sin)) / 2;
    firn_screen_bounds bounds = {-0.495f * terms.power + ripple + rms * (0.7f * rms + 3),
                                 -0.5f * terms.power + rms * (0.4f * rms - 1)};
    return bounds;
}

/* What a screen keeps: the views whose upper bounds lie within this depth of the highest lower
 * bound, and in any case so many directions with the highest lower bounds. */
typedef struct {
    float depth;
    int leader_count;
} firn_screen_rule;

/* The least upper bound that is kept. An overflow drops nothing. */
FIRN_MATH float firn_screen_threshold(firn_screen_rule rule, float highest)
{
    return highest < INFINITY ? highest - rule.depth : -INFINITY;
}

#endif
