/* The kernels behind backend/observer.h. */
#ifndef FIRN_CPU_KERNELS_OBSERVED_H
#define FIRN_CPU_KERNELS_OBSERVED_H

#include "cpu/kernels/functions.h"

#define FIRN_OBSERVED_LANES floats
#include "backend/observer_terms.h"

/* So many cells are summed in single precision. */
enum { CELL_RUN = 1024 };

static void ctf_with_slope(const firn_ctf *ctf, const float *sx, const float *sy,
                           const float *even_rad, int length, float *sines, float *cosines)
{
    const firn_ctf_mode mode = {.enabled = true};
    firn_ctf turned = *ctf;
    turned.phase_rad += (float)(FIRN_PI / 2);
    ctf_values(ctf, mode, sx, sy, even_rad, length, sines);
    ctf_values(&turned, mode, sx, sy, even_rad, length, cosines);
}

INLINE firn_observed_value value_at(const firn_complex_tile *tile, int i)
{
    return (firn_observed_value){load(tile->re + i), load(tile->im + i)};
}

static void add_pixel_terms(const firn_observed_tile *tile, firn_pixel_purpose purpose,
                            double (*sums)[FIRN_TILE])
{
    const firn_observed_pixels *pixels = tile->pixels;
    _Alignas(64) float sines[FIRN_TILE], cosines[FIRN_TILE], terms[FIRN_PIXEL_SUM_COUNT][FIRN_TILE];
    ctf_with_slope(tile->ctf, pixels->sx + tile->first, pixels->sy + tile->first,
                   pixels->even_rad + tile->first, tile->length, sines, cosines);
    for (int i = 0; i < tile->length; i += LANES) {
        firn_observed_pixel pixel = {
            .image = value_at(&tile->image, i),
            .own = value_at(&tile->own, i),
            .other = value_at(&tile->other, i),
            .slopes = {value_at(&tile->slopes[0], i), value_at(&tile->slopes[1], i)},
            .ctf = {load(sines + i), load(cosines + i)},
            .own_gain = load(tile->own_gain + i)};
        floats values[FIRN_PIXEL_SUM_COUNT];
        firn_pixel_terms(&pixel, values);
        UNROLLED
        for (int k = 0; k < FIRN_PIXEL_SUM_COUNT; k++)
            store(terms[k] + i, values[k]);
    }
    for (int k = firn_first_pixel_sum(purpose); k < firn_end_of_pixel_sums(purpose); k++) {
        for (int i = 0; i < tile->length; i++)
            sums[k][i] += terms[k][i];
    }
}

static void sum_rings(const firn_observed_pixels *pixels, const firn_ctf *ctf, const float *cross,
                      const float *power, float *sums)
{
    int pitch = pixels->ring_pitch;
    _Alignas(64) float sines[FIRN_MOST_RINGS], cosines[FIRN_MOST_RINGS];
    memset(sums, 0, (size_t)pitch * FIRN_RING_SUM_COUNT * sizeof *sums);
    for (int row = 0; row < pixels->ring_depth * pitch; row += pitch) {
        ctf_with_slope(ctf, pixels->cell_sx + row, pixels->cell_sy + row,
                       pixels->cell_even_rad + row, pitch, sines, cosines);
        for (int r = 0; r < pitch; r += LANES) {
            floats totals[FIRN_RING_SUM_COUNT];
            UNROLLED
            for (int64_t k = 0; k < FIRN_RING_SUM_COUNT; k++)
                totals[k] = load(sums + k * pitch + r);
            firn_add_ring_terms((firn_products){load(cross + row + r), load(power + row + r)},
                                (firn_observed_ctf){load(sines + r), load(cosines + r)}, totals);
            UNROLLED
            for (int64_t k = 0; k < FIRN_RING_SUM_COUNT; k++)
                store(sums + k * pitch + r, totals[k]);
        }
    }
}

static void sum_phases(const firn_observed_pixels *pixels, const firn_ctf *ctf, const float *cross,
                       const float *power, firn_phase_sums *sums)
{
    int cells = pixels->ring_depth * pixels->ring_pitch;
    _Alignas(64) float sines[CELL_RUN], cosines[CELL_RUN];
    *sums = (firn_phase_sums){0};
    for (int first = 0; first < cells; first += CELL_RUN) {
        int length = cells - first < CELL_RUN ? cells - first : CELL_RUN;
        const float *sx = pixels->cell_sx + first, *sy = pixels->cell_sy + first;
        floats totals[FIRN_PHASE_SUM_COUNT] = {0};
        ctf_with_slope(ctf, sx, sy, pixels->cell_even_rad + first, length, sines, cosines);
        for (int i = 0; i < length; i += LANES)
            firn_add_phase_terms((firn_products){load(cross + first + i), load(power + first + i)},
                                 (firn_observed_ctf){load(sines + i), load(cosines + i)},
                                 load(sx + i), load(sy + i), totals);
        for (int k = 0; k < FIRN_PHASE_SUM_COUNT; k++)
            for (int lane = 0; lane < LANES; lane++)
                sums->of[k] += totals[k][lane];
    }
}

#endif
