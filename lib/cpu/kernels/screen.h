/* Kernels of the screen, with one class and direction in each lane.
 *
 * The features of an image and of a slice give the cross term as a Fourier series in psi. Its sums
 * over even and odd harmonics, with cosines and with sines, serve psi, -psi and both their mates.
 */
#ifndef FIRN_CPU_KERNELS_SCREEN_H
#define FIRN_CPU_KERNELS_SCREEN_H

#include "cpu/kernels/panel.h"

INLINE void mix_rows(int rows, const float *weights, int64_t pitch, const float *vectors, int count,
                     float *sums)
{
    floats sum[PANEL_ROWS] = {0};
    for (int i = 0; i < count; i++, weights += pitch, vectors += LANES) {
        UNROLLED
        for (int row = 0; row < rows; row++)
            sum[row] += load(vectors) * weights[row];
    }
    UNROLLED
    for (int row = 0; row < rows; row++)
        store(sums + row * LANES, sum[row]);
}

static void mix(const float *weights, int row_count, const float *vectors, int count, float *sums)
{
    for (int row = 0, rows = 0; row < row_count; row += rows) {
        rows = next_rows(row_count - row);
        WITH_ROWS(rows, mix_rows, weights + row, row_count, vectors, count, sums + row * LANES);
    }
}

/* Writes series[shift][harmonic][cosine, sine] for some shifts, and to ceilings[shift] a value that
 * the series cannot exceed. */
INLINE void sum_series(int rows, const firn_screen_layout *layout, const float *slices,
                       const float *image, float *series, float *ceilings)
{
    int64_t shifts = layout->shift_count, pitch = 2 * LANES * layout->harmonic_count;
    floats ceiling[PANEL_ROWS] = {0};
    for (int m = 0; m < layout->harmonic_count; m++, series += 2 * LANES) {
        floats cosine[PANEL_ROWS] = {0}, sine[PANEL_ROWS] = {0};
        for (int i = layout->pair_count[m]; i > 0; i--, slices += 2 * LANES, image += 2 * shifts) {
            floats a = load(slices), b = load(slices + LANES);
            UNROLLED
            for (int row = 0; row < rows; row++) {
                cosine[row] += a * image[row];
                sine[row] += b * image[row];
            }
            UNROLLED
            for (int row = 0; row < rows; row++) {
                cosine[row] += b * image[shifts + row];
                sine[row] -= a * image[shifts + row];
            }
        }
        UNROLLED
        for (int row = 0; row < rows; row++) {
            store(series + row * pitch, cosine[row]);
            store(series + row * pitch + LANES, sine[row]);
            /* The modulus is at most the larger part plus 0.42 of the smaller. */
            floats x = magnitude(cosine[row]), y = magnitude(sine[row]);
            ceiling[row] =
                m == 0 ? cosine[row] : ceiling[row] + 0.58f * larger(x, y) + 0.42f * (x + y);
        }
    }
    UNROLLED
    for (int row = 0; row < rows; row++)
        store(ceilings + row * LANES, ceiling[row]);
}

INLINE floats highest_of_turns(int turns, const firn_screen_layout *layout, const float *series,
                               const float *phases, floats highest)
{
    enum { MOST = 4 };
    int64_t pitch = 2 * layout->harmonic_count;
    floats sum[MOST][4] = {0}; /* even cosines and sines, odd cosines and sines */
    for (int m = 0; m < layout->harmonic_count; m += 2, series += 4 * LANES, phases += 4) {
        UNROLLED
        for (int i = 0; i < 4 * turns; i++)
            sum[i % turns][i / turns] +=
                load(series + i / turns * LANES) * phases[i % turns * pitch + i / turns];
    }
    UNROLLED
    for (int i = 0; i < turns; i++) {
        floats forward = sum[i][0] + sum[i][1] + magnitude(sum[i][2] + sum[i][3]);
        floats backward = sum[i][0] - sum[i][1] + magnitude(sum[i][2] - sum[i][3]);
        highest = larger(larger(forward, backward), highest);
    }
    return highest;
}

INLINE floats highest_of_series(const firn_screen_layout *layout, const float *series)
{
    floats highest = splat(-INFINITY);
    for (int first = 0, turns = 0; first < layout->turn_count; first += turns) {
        const float *phases = layout->phases + first * 2 * layout->harmonic_count;
        int left = layout->turn_count - first;
        turns = LANES == 16 && left >= 4 ? 4 : left >= 3 ? 3 : 1;
        highest = turns == 4   ? highest_of_turns(4, layout, series, phases, highest)
                  : turns == 3 ? highest_of_turns(3, layout, series, phases, highest)
                               : highest_of_turns(1, layout, series, phases, highest);
    }
    return highest;
}

static void screen(const firn_screen_layout *layout, const float *slices, const float *image,
                   const float *shift_prior, const float *floors, float *scratch, float *peaks)
{
    floats peak = splat(-INFINITY), lowest = load(floors);
    for (int first = 0, rows = 0; first < layout->shift_count; first += rows) {
        _Alignas(64) float ceilings[PANEL_ROWS * LANES];
        rows = next_rows(layout->shift_count - first);
        WITH_ROWS(rows, sum_series, layout, slices, image + first, scratch, ceilings);
        for (int row = 0; row < rows; row++) {
            floats prior = layout->prior_by_lane ? load(shift_prior + (first + row) * LANES)
                                                 : splat(shift_prior[first + row]);
            if (!lane_bits(load(ceilings + row * LANES) + prior > larger(peak, lowest)))
                continue;
            const float *series = scratch + row * 2 * LANES * layout->harmonic_count;
            peak = larger(highest_of_series(layout, series) + prior, peak);
        }
    }
    store(peaks, peak);
}

#endif
