/* Kernels for the peaks of a posterior, with a pixel in each lane. */
#ifndef FIRN_CPU_KERNELS_PEAK_H
#define FIRN_CPU_KERNELS_PEAK_H

#include "cpu/kernels/functions.h"
#include "cpu/kernels/trilinear.h"

#define FIRN_PEAK_LANES floats
#include "backend/peak_terms.h"

/* For each pixel, at its two x: the value, and its slopes along y and z. */
typedef struct {
    _Alignas(64) quad value[FIRN_TILE];
    quad along_y[FIRN_TILE], along_z[FIRN_TILE];
} sloped_edges;

INLINE void read_sloped_edges(rows r, const cells *found, int count, sloped_edges *edges)
{
    for (int64_t at = 0; at < count; at += LANES) {
        UNROLLED
        for (int lane = 0; lane < LANES; lane++) {
            int64_t offset = found->voxel[at + lane] * (int64_t)sizeof(firn_complex);
            quad near = load_quad(r.near + offset), back = load_quad(r.back + offset);
            quad rise = load_quad(r.up + offset) - near;
            quad back_rise = load_quad(r.far + offset) - back;
            near += rise * found->y[at + lane];
            quad depth = back + back_rise * found->y[at + lane] - near;
            edges->value[at + quad_place(lane)] = near + depth * found->z[at + lane];
            edges->along_y[at + quad_place(lane)] = rise + (back_rise - rise) * found->z[at + lane];
            edges->along_z[at + quad_place(lane)] = depth;
        }
    }
}

/* Interpolates along x, and gives the slope of that. */
INLINE firn_peak_value along_edge(const quad *edges, floats x, firn_peak_value *slope)
{
    const float *from = (const float *)edges;
    floats v[4] = {load(from), load(from + LANES), load(from + 2 * LANES), load(from + 3 * LANES)};
    transpose(v);
    *slope = (firn_peak_value){v[2] - v[0], v[3] - v[1]};
    return (firn_peak_value){v[0] + slope->re * x, v[1] + slope->im * x};
}

/* V(q) is the conjugate of V(-q), so a mate's gradient changes the sign of its real part. */
INLINE void finish_sloped_edges(const sloped_edges *edges, const cells *found, int at,
                                firn_peak_pixel *pixel)
{
    floats x = load(found->x + at);
    ints mirrored = mirrored_at(found, at);
    firn_peak_value unused;
    pixel->slice = along_edge(edges->value + at, x, &pixel->gradient[0]);
    pixel->gradient[1] = along_edge(edges->along_y + at, x, &unused);
    pixel->gradient[2] = along_edge(edges->along_z + at, x, &unused);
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
    sloped_edges edges;
    firn_complex_tile phases;
    for (int first = 0; first < count; first += FIRN_TILE) {
        const firn_sum_tile *operands = image->operands + first / FIRN_TILE;
        firn_tile_place place = {image->grid, image->qx + first, image->qy + first,
                                 firn_tile_length(count, first / FIRN_TILE)};
        locate_tile(&place, &axes, &found);
        read_sloped_edges(volume, &found, place.length, &edges);
        phase_ramp(image->kx + first, image->ky + first, f.shift, image->box_px, place.length,
                   &phases);
        for (int i = 0; i < place.length; i += LANES) {
            ints lane = {EACH_QUAD(0, 1, 2, 3)};
            floats counted = choose(lane < count - first - i, splat(1), splat(0));
            floats re = counted * load(operands->data.re + i), cosine = load(phases.re + i);
            floats im = counted * load(operands->data.im + i), sine = load(phases.im + i);
            float radians = (float)(2 * FIRN_PI) / (float)image->box_px;
            firn_peak_pixel pixel = {.qx = load(place.qx + i),
                                     .qy = load(place.qy + i),
                                     .fx = radians * load(image->kx + first + i),
                                     .fy = radians * load(image->ky + first + i),
                                     .image = {re * cosine + im * sine, im * cosine - re * sine},
                                     .weight = counted * load(operands->weight + i)};
            finish_sloped_edges(&edges, &found, i, &pixel);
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
