/* Kernels for tilt stacks. */
#ifndef FIRN_CPU_KERNELS_TILTS_H
#define FIRN_CPU_KERNELS_TILTS_H

#include "cpu/kernels/peak.h"

/* After the type of the lanes has been defined. */
#include "backend/tilt_screen_math.h"

static void expose(const float *rates, float dose, int length, float *values)
{
    for (int i = 0; i < length; i += LANES)
        store(values + i, load(values + i) * exponential(-dose * load(rates + i)));
}

static void shift_operands(const firn_sum_tile *operands, const float *kx, const float *ky,
                           firn_shift shift, int box_px, int length, firn_complex_tile *shifted)
{
    phase_ramp(kx, ky, shift, box_px, length, shifted);
    for (int i = 0; i < length; i += LANES) {
        floats re = load(operands->data.re + i), cosine = load(shifted->re + i);
        floats im = load(operands->data.im + i), sine = load(shifted->im + i);
        store(shifted->re + i, re * cosine + im * sine);
        store(shifted->im + i, im * cosine - re * sine);
    }
}

static void multiply_tiles(const firn_complex_tile slices[FIRN_TILE_BLOCK], const float *weight,
                           const firn_complex_tile *images, int image_count, int length,
                           float *crosses, float *powers)
{
    enum { ROWS = FIRN_TILE_BLOCK, COLUMNS = LANES == 16 ? FIRN_TILE_BLOCK : 2 };
    int64_t pitch = (image_count + FIRN_TILE_BLOCK - 1) / FIRN_TILE_BLOCK * FIRN_TILE_BLOCK;
    for (int row = 0; row < ROWS; row++) {
        floats power = {0};
        for (int i = 0; i < length; i += LANES) {
            floats re = load(slices[row].re + i), im = load(slices[row].im + i);
            power += load(weight + i) * (re * re + im * im);
        }
        powers[row] += add_lanes(power);
    }
    for (int first = 0; first < image_count; first += COLUMNS) {
        floats sums[COLUMNS][ROWS] = {0};
        for (int part = 0; part < 2; part++) {
            for (int i = 0; i < length; i += LANES) {
                UNROLLED
                for (int column = 0; column < COLUMNS; column++) {
                    const firn_complex_tile *tile = &images[first + column];
                    floats image = load((part == 0 ? tile->re : tile->im) + i);
                    UNROLLED
                    for (int row = 0; row < ROWS; row++)
                        sums[column][row] +=
                            image * load((part == 0 ? slices[row].re : slices[row].im) + i);
                }
            }
        }
        UNROLLED
        for (int column = 0; column < COLUMNS; column++) {
            floats *v = sums[column];
            transpose(v);
            quad total = add_quads((v[0] + v[1]) + (v[2] + v[3]));
            for (int row = 0; row < ROWS; row++)
                crosses[row * pitch + first + column] += total[row];
        }
    }
}

static void fetch_ball(const firn_complex *reference, firn_volume_grid grid, int radius,
                       const firn_turn *orientations, float *panel)
{
    rows volume = rows_of(reference, grid, sizeof *reference);
    floats a[3][3] = {0};
    for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < 9; i++)
            a[i / 3][i % 3][lane] = (float)grid.padding * orientations[lane].m[i / 3][i % 3];
    cells found;
    for (int x = 0; x <= radius; x++) {
        for (int y = -radius; y <= radius; y++) {
            int height = firn_ball_height(radius, x, y);
            for (int z = -height; z <= height; z++, panel += 2 * LANES) {
                floats at[3];
                for (int i = 0; i < 3; i++)
                    at[i] = (float)x * a[0][i] + (float)y * a[1][i] + (float)z * a[2][i];
                locate(at[0], at[1], at[2], strides_of(grid), 0, &found);
                read_pixels(volume, &found, 0, panel, panel + LANES);
            }
        }
    }
}

static void screen_ball(const firn_tilt_screen *screen, const float *panel, const firn_sum *merged,
                        const float *shift_prior, float *peaks)
{
    floats crosses[FIRN_SCREEN_SHIFTS], best = splat(-INFINITY);
    floats power = firn_screen_sums(screen, merged, (const floats *)panel, 1, crosses);
    for (int i = 0; i < FIRN_SCREEN_SHIFTS; i++)
        best = larger(crosses[i] * screen->gain + shift_prior[i], best);
    for (int lane = 0; lane < LANES; lane++)
        peaks[lane] = firn_tilt_score(screen->correlation, best[lane], power[lane]);
}

#endif
