/* The four maps go through the transforms side by side. The window's corner is their origin along
 * y and z, which turns the phases of all alike and so leaves the products as they are. */
#include <omp.h>
#include <string.h>

#include "volume/sphere/state.h"

enum { MAPS = FIRN_SPHERE_MAPS, SUMS = FIRN_SPHERE_SUMS };

static void transform_section(const firn_sphere *s, const firn_sphere_scratch *b,
                              const firn_sphere_window *w, const float *const maps[MAPS], int z)
{
    firn_complex *out = b->outputs[0];
    for (int y = 0; y < w->size[1]; y++) {
        firn_sphere_row row = firn_sphere_row_at(s, w, y, z);
        if (row.first == row.end)
            continue;
        memset(b->row, 0, (size_t)s->box * sizeof *b->row);
        for (int m = 0; m < MAPS; m++) {
            for (int x = row.first; x < row.end; x++)
                b->row[x] = maps[m][row.start + x] * row.mask[(x - row.centre) * (x - row.centre)];
            firn_fft_forward(&s->row_fft, b->row, out + m * s->line_size);
        }
        firn_complex *to = (firn_complex *)s->slabs.memory + ((size_t)z * w->size[1] + y) * MAPS;
        for (int kx = 0; kx <= s->box / 2; kx++, to += s->slab_size)
            for (int m = 0; m < MAPS; m++)
                to[m] = out[m * s->line_size + kx];
    }
}

static firn_complex *column_at(const firn_sphere *s, const firn_sphere_scratch *b, int ky)
{
    return b->plane + (size_t)(ky < 0 ? ky + s->box : ky) * (s->side | 1) * MAPS;
}

/* From a slab to the scratch's plane. Rows that miss the sphere were never written. */
static void transform_along_y(const firn_sphere *s, const firn_sphere_scratch *b,
                              const firn_sphere_window *w, int kx, int highest)
{
    const firn_complex *slab = (firn_complex *)s->slabs.memory + kx * s->slab_size;
    const firn_complex *out = b->outputs[0];
    size_t stride = (size_t)s->line_size;
    int middle = w->centre[1] - w->first[1];
    for (int z = 0; z < w->size[2]; z++) {
        int reach = firn_row_length(s->squared_reach, 0, z + w->first[2] - w->centre[2]) - 1;
        int first = middle > reach ? middle - reach : 0;
        int end = middle + reach < w->size[1] ? middle + reach + 1 : w->size[1];
        memset(b->input, 0, (size_t)w->size[1] * MAPS * sizeof *slab);
        memcpy(b->input + first * MAPS, slab + ((size_t)z * w->size[1] + first) * MAPS,
               (size_t)(end - first) * MAPS * sizeof *slab);
        firn_fft_lines(&s->lines_fft, false, b->input, b->outputs[0]);
        for (int ky = -highest; ky <= highest; ky++) {
            firn_complex *to = column_at(s, b, ky) + z * MAPS;
            const firn_complex *from = out + (ky < 0 ? ky + s->box : ky);
            for (int m = 0; m < MAPS; m++)
                to[m] = from[m * stride];
        }
    }
}

/* Of one pair of maps, summed over ky and -ky, for the floats first ... end - 1 of a line. */
static void multiply_pair(const float *restrict plus, const float *restrict minus, int stride,
                          int first, int end, float *restrict products)
{
#pragma omp simd
    for (int i = first; i < end; i++) {
        float a = plus[i], b = plus[i + stride], c = minus[i], d = minus[i + stride];
        products[i] = a * b + c * d;
        products[i + stride] = a * a + c * c;
        products[i + 2 * stride] = b * b + d * d;
    }
}

/* The four coefficients (kx, +-ky, +-kz) share a shell, and are added up before they enter it. */
static void sum_columns(const firn_sphere *s, const firn_sphere_scratch *b, int across,
                        double *sums)
{
    int box = s->box, stride = 2 * s->line_size;
    int highest = firn_sphere_highest(s, s->squared_limit - across);
    for (int pair = 0; pair < 2; pair++) {
        const float *plus = (const float *)b->outputs[0] + 2 * pair * stride;
        const float *minus = (const float *)b->outputs[1] + 2 * pair * stride;
        float *products = b->products + 3 * pair * stride;
        multiply_pair(plus, minus, stride, 0, 2 * highest + 2, products);
        multiply_pair(plus, minus, stride, 2 * (box - highest), 2 * box, products);
    }
    for (int kz = 0; kz <= highest; kz++) {
        double *bin = sums + s->shells[across + kz * kz] * SUMS;
        bool mirrored = kz > 0 && 2 * kz < box;
        const float *up = b->products + 2 * kz;
        const float *down = mirrored ? b->products + 2 * (box - kz) : up;
        float share = mirrored ? 1 : 0.5f;
        for (int i = 0; i < SUMS; i++, up += stride, down += stride)
            bin[i] += share * ((up[0] + down[0]) + (up[1] + down[1]));
    }
}

static void sum_slab(const firn_sphere *s, const firn_sphere_scratch *b,
                     const firn_sphere_window *w, int kx, double *sums)
{
    int highest = firn_sphere_highest(s, s->squared_limit - kx * kx);
    size_t line_bytes = (size_t)s->line_size * MAPS * sizeof *b->input;
    memset(sums, 0, (size_t)(s->box / 2 + 1) * SUMS * sizeof *sums);
    memset(b->input, 0, line_bytes);
    transform_along_y(s, b, w, kx, highest);
    memset(b->input, 0, line_bytes);
    for (int ky = 0; ky <= highest; ky++) {
        for (int side = 0; side < 2; side++) {
            if (side == 1 && (ky == 0 || 2 * ky == s->box)) {
                memset(b->outputs[side], 0, line_bytes);
                continue;
            }
            memcpy(b->input, column_at(s, b, side ? -ky : ky),
                   (size_t)w->size[2] * MAPS * sizeof *b->input);
            firn_fft_lines(&s->lines_fft, false, b->input, b->outputs[side]);
        }
        sum_columns(s, b, kx * kx + ky * ky, sums);
    }
}

void firn_sphere_correlate(firn_sphere *sphere, firn_sphere_centre centre,
                           const float *const maps[4], double *const fsc[2])
{
    firn_sphere_window w = firn_sphere_window_at(sphere, centre);
    int shell_count = sphere->box / 2 + 1;
    size_t size = (size_t)shell_count * SUMS;
    double *sums = sphere->sums;
#pragma omp parallel num_threads(sphere->thread_count)
    {
        const firn_sphere_scratch *scratch = &sphere->scratch[omp_get_thread_num()];
#pragma omp for schedule(dynamic)
        for (int z = 0; z < w.size[2]; z++)
            transform_section(sphere, scratch, &w, maps, z);
#pragma omp for schedule(dynamic)
        for (int kx = 0; kx < shell_count; kx++)
            sum_slab(sphere, scratch, &w, kx, sums + kx * size);
    }
    for (int kx = 1; kx < shell_count; kx++)
        for (size_t i = 0; i < size; i++)
            sums[i] += sums[kx * size + i];
    for (int pair = 0; pair < 2; pair++)
        firn_fsc_from_bins(sums + FIRN_FSC_BINS * pair, SUMS, shell_count, fsc[pair]);
}
