/* Kernels for the peaks of a posterior, with a pixel in each lane. */
#ifndef FIRN_CPU_KERNELS_PEAK_H
#define FIRN_CPU_KERNELS_PEAK_H

#include "cpu/kernels/functions.h"
#include "cpu/kernels/trilinear.h"

#define FIRN_PEAK_LANES floats
#include "backend/peak_terms.h"

/* Interpolates along x, and gives the slope of that. */
INLINE firn_peak_value along_edge(floats v[4], floats x, firn_peak_value *slope)
{
    transpose(v);
    *slope = (firn_peak_value){v[2] - v[0], v[3] - v[1]};
    return (firn_peak_value){v[0] + slope->re * x, v[1] + slope->im * x};
}

/* V(q) is the conjugate of V(-q), so a mate's gradient changes the sign of its real part. */
INLINE void read_sloped_pixels(rows r, const cells *found, int at, firn_peak_pixel *pixel)
{
    floats value[4], along_y[4], along_z[4], x = load(found->x + at);
    UNROLLED
    for (int item = 0; item < 4; item++) {
        edge e = read_edge(r, found, at, item);
        value[item] = e.value;
        along_y[item] = e.along_y;
        along_z[item] = e.along_z;
    }
    ints mirrored = mirrored_at(found, at);
    firn_peak_value unused;
    pixel->slice = along_edge(value, x, &pixel->gradient[0]);
    pixel->gradient[1] = along_edge(along_y, x, &unused);
    pixel->gradient[2] = along_edge(along_z, x, &unused);
    pixel->slice.im = flip(pixel->slice.im, mirrored);
    for (int i = 0; i < 3; i++)
        pixel->gradient[i].re = flip(pixel->gradient[i].re, mirrored);
}

static void measure_peak(const firn_complex *reference, const firn_peak_image *image, int count,
                         const firn_peak_frame *frame, float *sums)
{
    const firn_peak_frame f = *frame;
    firn_slice_axes axes = firn_frame_axes(&f);
    rows volume = rows_of(reference, image->grid, sizeof *reference);
    floats totals[FIRN_PEAK_SUM_COUNT] = {0};
    cells found;
    firn_peak_pixel pixels[FIRN_TILE / LANES]; /* read first, so that cache misses overlap */
    firn_complex_tile phases;
    for (int first = 0; first < count; first += FIRN_TILE) {
        const firn_sum_tile *operands = image->operands + first / FIRN_TILE;
        firn_tile_place place = {image->grid, image->qx + first, image->qy + first,
                                 firn_tile_length(count, first / FIRN_TILE)};
        locate_tile(&place, &axes, &found);
        for (int i = 0; i < place.length; i += LANES)
            read_sloped_pixels(volume, &found, i, &pixels[i / LANES]);
        phase_ramp(image->kx + first, image->ky + first, f.shift, image->box_px, place.length,
                   &phases);
        for (int i = 0; i < place.length; i += LANES) {
            ints lane = {EACH_QUAD(0, 1, 2, 3)};
            floats counted = choose(lane < count - first - i, splat(1), splat(0));
            floats re = counted * load(operands->data.re + i), cosine = load(phases.re + i);
            floats im = counted * load(operands->data.im + i), sine = load(phases.im + i);
            float radians = (float)(2 * FIRN_PI) / (float)image->box_px;
            firn_peak_pixel pixel = pixels[i / LANES];
            pixel.qx = load(place.qx + i);
            pixel.qy = load(place.qy + i);
            pixel.fx = radians * load(image->kx + first + i);
            pixel.fy = radians * load(image->ky + first + i);
            pixel.image = (firn_peak_value){re * cosine + im * sine, im * cosine - re * sine};
            pixel.weight = counted * load(operands->weight + i);
            firn_peak_add_pixel(&f, &pixel, totals);
        }
    }
    for (int i = 0; i < FIRN_PEAK_SUM_COUNT; i++)
        sums[i] = add_lanes(totals[i]);
}

static void damp(const float *kx, const float *ky, float exponent, int length,
                 firn_complex_tile *values)
{
    for (int i = 0; i < length; i += LANES) {
        floats x = load(kx + i), y = load(ky + i);
        floats factor = exponential(larger(exponent * (x * x + y * y), splat(-30)));
        store(values->re + i, load(values->re + i) * factor);
        store(values->im + i, load(values->im + i) * factor);
    }
}

#endif
