/* A merged tilt stack against one turned reference, at a cube of shifts. Valid as both C and CUDA.
 *
 * The phases of those shifts separate into three axes, so the sum runs over z, then y, then x, and
 * costs about 17 operations a voxel for all 125 shifts. Code that works on vectors of orientations
 * defines FIRN_PEAK_LANES as their type. */
#ifndef FIRN_BACKEND_TILT_SCREEN_MATH_H
#define FIRN_BACKEND_TILT_SCREEN_MATH_H

#include "backend/peak_terms.h"
#include "backend/tilts.h"

/* Adds to the sums of the value times 1 and times each of four waves. */
FIRN_MATH void firn_waves_add(firn_peak_value value, const float *waves, firn_peak_value *sums)
{
    sums[0].re += value.re;
    sums[0].im += value.im;
    FIRN_UNROLLED
    for (int i = 0; i < 4; i++) {
        sums[1 + i].re += value.re * waves[i];
        sums[1 + i].im += value.im * waves[i];
    }
}

/* From those sums to the one whose values are shifted by -2 to 2 steps. */
FIRN_MATH firn_peak_value firn_waves_shifted(const firn_peak_value *sums, int steps)
{
    if (steps == 0)
        return sums[0];
    int size = steps < 0 ? -steps : steps;
    float sign = steps < 0 ? -1.0f : 1.0f;
    firn_peak_value cosine = sums[2 * size - 1], sine = sums[2 * size];
    firn_peak_value shifted = {cosine.re + sine.im * sign, cosine.im - sine.re * sign};
    return shifted;
}

/* The reference is panel[(2 voxel + part) * stride], with the real part first. Overwrites
 * crosses[shift], and gives the sum of weight |V|^2. */
FIRN_MATH FIRN_PEAK_LANES firn_screen_sums(const firn_tilt_screen *screen, const firn_sum *merged,
                                           const FIRN_PEAK_LANES *panel, int64_t stride,
                                           FIRN_PEAK_LANES *crosses)
{
    enum { SIDE = FIRN_SCREEN_SIDE, REACH = SIDE / 2 };
    const FIRN_PEAK_LANES zero = {0};
    const firn_peak_value nothing = {zero, zero};
    int radius = screen->radius;
    int section = (screen->grid.reach + 1) * (2 * screen->grid.reach + 1);
    FIRN_PEAK_LANES power = zero;
    for (int i = 0; i < FIRN_SCREEN_SHIFTS; i++)
        crosses[i] = zero;
    for (int x = 0; x <= radius; x++) {
        firn_peak_value slab[SIDE][SIDE]; /* [shift in z][wave in y] */
        FIRN_UNROLLED
        for (int i = 0; i < SIDE; i++)
            slab[i][0] = slab[i][1] = slab[i][2] = slab[i][3] = slab[i][4] = nothing;
        int width = firn_ball_height(radius, x, 0);
        for (int y = -width; y <= width; y++) {
            firn_peak_value column[SIDE] = {nothing, nothing, nothing, nothing, nothing};
            int height = firn_ball_height(radius, x, y);
            const firn_sum *voxel = merged + firn_volume_index(screen->grid, x, y, -height);
            for (int z = -height; z <= height; z++, voxel += section, panel += 2 * stride) {
                firn_sum image = *voxel;
                if (image.weight == 0) /* in the missing wedge */
                    continue;
                FIRN_PEAK_LANES re = panel[0], im = panel[stride];
                firn_peak_value product = {re * image.re + im * image.im,
                                           re * image.im - im * image.re};
                power += (re * re + im * im) * image.weight;
                firn_waves_add(product, screen->waves[radius + z], column);
            }
            FIRN_UNROLLED
            for (int i = 0; i < SIDE; i++)
                firn_waves_add(firn_waves_shifted(column, i - REACH), screen->waves[radius + y],
                               slab[i]);
        }
        const float *waves = screen->waves[radius + x];
        FIRN_UNROLLED
        for (int j = 0; j < SIDE; j++) {
            FIRN_UNROLLED
            for (int k = 0; k < SIDE; k++) {
                firn_peak_value value = firn_waves_shifted(slab[k], j - REACH);
                FIRN_PEAK_LANES *line = crosses + (REACH * SIDE + j) * SIDE + k;
                line[0] += value.re;
                FIRN_UNROLLED
                for (int i = 1; i <= REACH; i++) {
                    FIRN_PEAK_LANES even = value.re * waves[2 * i - 2];
                    FIRN_PEAK_LANES odd = value.im * waves[2 * i - 1];
                    line[i * SIDE * SIDE] += even + odd;
                    line[-i * SIDE * SIDE] += even - odd;
                }
            }
        }
    }
    return power;
}

#endif
