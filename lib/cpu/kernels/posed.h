/* Kernels for backend/posed.h, with a pixel in each lane. */
#ifndef FIRN_CPU_KERNELS_POSED_H
#define FIRN_CPU_KERNELS_POSED_H

#include "cpu/kernels/peak.h"

#include "backend/posed_terms.h"

/* Pixels beyond the tile's count might lie outside the volume, so they read its origin. */
INLINE void locate_posed(const firn_posed_tile *tile, firn_volume_grid grid, cells *found)
{
    _Alignas(64) float qx[FIRN_TILE], qy[FIRN_TILE];
    for (int i = 0; i < tile->length; i += LANES) {
        ints lane = {EACH_QUAD(0, 1, 2, 3)};
        floats factor = choose(lane < tile->count - i, splat((float)grid.padding), splat(0));
        store(qx + i, factor * load(tile->pixels->qx + tile->first + i));
        store(qy + i, factor * load(tile->pixels->qy + tile->first + i));
    }
    locate_tile(&(firn_tile_place){grid, qx, qy, tile->length}, &tile->particle->axes, found);
}

INLINE void centre_posed_image(firn_posed_tile *tile)
{
    firn_complex_tile *image = &tile->terms[FIRN_TERM_IMAGE];
    const firn_posed_pixels *pixels = tile->pixels;
    int first = tile->first;
    phase_ramp(pixels->kx + first, pixels->ky + first, tile->particle->centre, pixels->box_px,
               tile->length, image);
    for (int i = 0; i < tile->length; i += LANES) {
        floats re = load(tile->re + first + i) * tile->particle->intensity;
        floats im = load(tile->im + first + i) * tile->particle->intensity;
        floats cosine = load(image->re + i), sine = load(image->im + i);
        store(image->re + i, re * cosine - im * sine);
        store(image->im + i, re * sine + im * cosine);
    }
}

INLINE void fetch_terms_of_mean(const firn_posed_terms *terms, firn_posed_tile *tile)
{
    const firn_posed_pixels *list = tile->pixels;
    const firn_peak_frame frame = firn_posed_frame(&tile->particle->axes);
    float padding = (float)terms->mean_grid.padding;
    float radians = (float)(2 * FIRN_PI) / (float)list->box_px;
    rows volume = rows_of(terms->mean, terms->mean_grid, sizeof *terms->mean);
    cells found;
    firn_peak_pixel pixels[FIRN_TILE / LANES]; /* read first, so that cache misses overlap */
    locate_posed(tile, terms->mean_grid, &found);
    for (int i = 0; i < tile->length; i += LANES)
        read_sloped_pixels(volume, &found, i, &pixels[i / LANES]);
    for (int i = 0, at = tile->first; i < tile->length; i += LANES, at += LANES) {
        firn_peak_pixel *pixel = &pixels[i / LANES];
        firn_peak_value values[FIRN_TERMS_WITH_MEAN];
        pixel->qx = padding * load(list->qx + at);
        pixel->qy = padding * load(list->qy + at);
        pixel->fx = radians * load(list->kx + at);
        pixel->fy = radians * load(list->ky + at);
        firn_terms_of_mean(&frame, pixel, values);
        UNROLLED
        for (int t = FIRN_TERM_MEAN; t < FIRN_TERMS_WITH_MEAN; t++) {
            store(tile->terms[t].re + i, values[t].re);
            store(tile->terms[t].im + i, values[t].im);
        }
    }
}

static void fetch_terms(const firn_posed_terms *terms, firn_posed_tile *tile)
{
    centre_posed_image(tile);
    if (terms->mean)
        fetch_terms_of_mean(terms, tile);
    if (terms->map_count == 0)
        return;
    cells found;
    locate_posed(tile, terms->map_grid, &found);
    firn_complex_tile *slice = &tile->terms[firn_first_map_term(terms)];
    for (int m = 0, length = tile->length; m < terms->map_count; m++, slice++) {
        rows volume = rows_of(terms->maps[m], terms->map_grid, sizeof(firn_complex));
        for (int i = 0; i < length; i += LANES)
            read_pixels(volume, &found, i, slice->re + i, slice->im + i);
    }
}

/* One term against `width` others, which share its loads. */
INLINE void multiply_block(const firn_complex_tile *a, const firn_complex_tile *others, int width,
                           int length, float *products)
{
    floats re[4] = {0}, im[4] = {0};
    for (int i = 0; i < length; i += LANES) {
        UNROLLED
        for (int t = 0; t < width; t++) {
            re[t] += load(a->re + i) * load(others[t].re + i);
            im[t] += load(a->im + i) * load(others[t].im + i);
        }
    }
    UNROLLED
    for (int t = 0; t < width; t++)
        products[t] += add_lanes(re[t] + im[t]);
}

static void multiply_terms(firn_posed_tile *tile, int term_count, float *products)
{
    firn_complex_tile *terms = tile->terms, weighted;
    int length = tile->length;
    for (int s = 0; s < term_count; s++) {
        for (int i = 0; i < length; i += LANES) {
            floats ctf = s == FIRN_TERM_IMAGE ? splat(1) : load(tile->ctf + i);
            floats re = ctf * load(terms[s].re + i), im = ctf * load(terms[s].im + i);
            store(terms[s].re + i, re);
            store(terms[s].im + i, im);
            store(weighted.re + i, re * load(tile->noise_weight + i));
            store(weighted.im + i, im * load(tile->noise_weight + i));
        }
        float *row = products + firn_triangle_index(s, 0);
        int t = 0;
        for (; t + 4 <= s + 1; t += 4)
            multiply_block(&weighted, terms + t, 4, length, row + t);
        for (; t + 2 <= s + 1; t += 2)
            multiply_block(&weighted, terms + t, 2, length, row + t);
        if (t <= s)
            multiply_block(&weighted, terms + t, 1, length, row + t);
    }
}

static void combine_terms(const firn_posed_tile *tile, int term_count, const float *coefficients,
                          firn_sum_tile *combined, float *power)
{
    const firn_complex_tile *terms = tile->terms;
    for (int i = 0; i < tile->length; i += LANES) {
        floats re = splat(0), im = splat(0), ctf = load(tile->ctf + i);
        for (int t = FIRN_TERM_IMAGE + 1; t < term_count; t++) {
            re += coefficients[t] * load(terms[t].re + i);
            im += coefficients[t] * load(terms[t].im + i);
        }
        re = ctf * re + coefficients[FIRN_TERM_IMAGE] * load(terms[FIRN_TERM_IMAGE].re + i);
        im = ctf * im + coefficients[FIRN_TERM_IMAGE] * load(terms[FIRN_TERM_IMAGE].im + i);
        floats factor = ctf * load(tile->noise_weight + i);
        store(combined->data.re + i, factor * re);
        store(combined->data.im + i, factor * im);
        store(combined->weight + i, factor * ctf);
        store(power + i, re * re + im * im);
    }
}

#endif
