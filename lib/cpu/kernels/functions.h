/* Kernels made of elementary functions: the CTF, phase ramps and weights. */
#ifndef FIRN_CPU_KERNELS_FUNCTIONS_H
#define FIRN_CPU_KERNELS_FUNCTIONS_H

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/simd.h"

/* The Taylor series, for up to a quarter of a turn. */
INLINE floats small_sine(floats x)
{
    floats x2 = x * x, series = x2 * (-1.0f / 39916800) + 1.0f / 362880;
    series = series * x2 - 1.0f / 5040;
    series = series * x2 + 1.0f / 120;
    series = series * x2 - 1.0f / 6;
    return series * x2 * x + x;
}

/* Subtracts the nearest multiple of pi, in three parts whose products are exact (Cody and Waite).
 * The error is below 2e-7 up to 1e4 radians. */
INLINE floats sine(floats angle)
{
    floats turns = round_down(angle * (float)(1 / FIRN_PI) + 0.5f);
    floats x = angle - turns * 3.140625f - turns * 9.67502593994140625e-4f -
               turns * 1.509957990978376432e-7f;
    return flip(small_sine(x), -(to_ints(turns) & 1) & INT32_MIN);
}

/* Within 2e-7 of exp(x); x is first clamped to +-87. */
INLINE floats exponential(floats x)
{
    x = -larger(-larger(x, splat(-87)), splat(-87));
    floats twos = round_down(x * 1.44269504f + 0.5f);
    x = x - twos * 0.693359375f + twos * 2.12194440e-4f;
    floats series = x * (1.0f / 720) + 1.0f / 120;
    series = series * x + 1.0f / 24;
    series = series * x + 1.0f / 6;
    series = series * x + 0.5f;
    series = (series * x + 1) * x + 1;
    return series * (floats)((to_ints(twos) + 127) << 23);
}

static void ctf_values(const firn_ctf *ctf, firn_ctf_mode mode, const float *sx, const float *sy,
                       const float *aberration_rad, int length, float *values)
{
    const firn_ctf c = *ctf;
    for (int i = 0; i < length; i += LANES) {
        floats x = load(sx + i), y = load(sy + i), s2 = x * x + y * y;
        floats chi = c.xx * x * x + c.xy * x * y + c.yy * y * y + c.quartic * s2 * s2 + c.phase_rad;
        if (aberration_rad)
            chi -= load(aberration_rad + i);
        floats value = sine(chi);
        if (mode.intact_first_peak)
            value = choose(magnitude(chi) < (float)(FIRN_PI / 2), splat(1), value);
        if (mode.only_flip_phases && !mode.phase_flipped) {
            value = choose(value < 0, splat(-c.scale), splat(c.scale));
        } else {
            value *= c.scale;
            if (c.bfactor_angstrom2 != 0)
                value *= exponential(-0.25f * c.bfactor_angstrom2 * s2);
            floats size = larger(splat(1e-8f), magnitude(value));
            value = mode.phase_flipped ? size : choose(value < 0, -size, size);
        }
        store(values + i, mode.enabled ? value : splat(1));
    }
}

static void phase_ramp(const float *kx, const float *ky, firn_shift shift, int box_px, int length,
                       firn_complex_tile *phases)
{
    float x = shift.x / (float)box_px, y = shift.y / (float)box_px;
    for (int i = 0; i < length; i += LANES) {
        floats turns = load(kx + i) * x + load(ky + i) * y;
        turns -= round_down(turns + 0.5f);
        floats size = magnitude(turns), folded = -larger(-size, size - 0.5f);
        store(phases->re + i, small_sine((0.25f - size) * (float)(2 * FIRN_PI)));
        store(phases->im + i, flip(small_sine(folded * (float)(2 * FIRN_PI)), sign_bits(turns)));
    }
}

static int weigh(const float *scores, int count, float best, float from, float to, float *depths,
                 float *weights)
{
    int listed = 0, i = 0;
    for (; i + LANES <= count; i += LANES) {
        floats depth = best - load(scores + i) + FIRN_DEPTH_OF_BEST;
        unsigned inside = lane_bits((depth >= from) & (depth < to));
        if (!inside)
            continue;
        UNROLLED
        for (int lane = 0; lane < LANES; lane++) {
            depths[listed] = depth[lane];
            listed += (int)(inside >> lane & 1);
        }
    }
    for (; i < count; i++) {
        depths[listed] = best - scores[i] + FIRN_DEPTH_OF_BEST;
        listed += depths[listed] >= from && depths[listed] < to;
    }
    store(depths + listed, splat(0));
    for (i = 0; i < listed; i += LANES)
        store(weights + i, exponential(FIRN_DEPTH_OF_BEST - load(depths + i)));
    return listed;
}

#endif
