/* The kernel of pass 2 and of the local pass 1, with one orientation of an octet in each lane.
 *
 * With P = Z conj(V), the sum of P exp(-i ky y) over a pair of pixels is
 * (P+ + P-) cos(ky y) - i (P+ - P-) sin(ky y), and the line at -y needs the same two sums. A score
 * is then a short sum over the runs. */
#ifndef FIRN_CPU_KERNELS_STRIP_H
#define FIRN_CPU_KERNELS_STRIP_H

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/simd.h"

enum { NARROW = FIRN_LANES < FIRN_OCTET ? LANES : FIRN_OCTET, STRIP_HEIGHTS = 3 };

/* An octet, or as much of one as a register holds. */
typedef float narrow __attribute__((vector_size(4 * NARROW), aligned(4), may_alias));

typedef struct {
    narrow re, im;
} narrow_complex;

typedef struct {
    narrow_complex sum, difference;
} folded_pair;

/* One part of four lanes. `to` is the first pixel's place for them. */
INLINE void join_quarter(const float *const from[4], const ints sign[4], int pixel_count, float *to)
{
    for (int64_t at = 0; at < pixel_count; at += LANES, to += 2 * FIRN_OCTET * LANES) {
        floats v[4];
        UNROLLED
        for (int i = 0; i < 4; i++)
            v[i] = flip(load(from[i] + at), sign[i]);
        transpose(v);
        UNROLLED
        for (int i = 0; i < LANES; i++)
            store_quad(to + (i / 2 * 4 + i % 2) * FIRN_OCTET, quad_of(v[i % 4], i / 4));
    }
}

static void join_lanes(const firn_lane lanes[FIRN_OCTET], int first, int pixel_count,
                       firn_pair_values *slices)
{
    for (int lane = 0; lane < FIRN_OCTET; lane += 4) {
        const float *re[4], *im[4];
        ints plain[4] = {0}, sign[4];
        for (int i = 0; i < 4; i++) {
            re[i] = lanes[lane + i].re + first;
            im[i] = lanes[lane + i].im + first;
            sign[i] = sign_bits(splat(lanes[lane + i].mate ? -1.0f : 1.0f));
        }
        join_quarter(re, plain, pixel_count, (float *)slices + lane);
        join_quarter(im, sign, pixel_count, (float *)slices + 2 * FIRN_OCTET + lane);
    }
}

/* Returns sum(weight |V|^2). */
INLINE narrow fold_pairs(bool mate, const firn_pair_values *slices, int lane,
                         const firn_pixel_operand *z, int pair_count, folded_pair *folded)
{
    narrow power[2] = {0};
    for (int i = 0; i < pair_count; i++, z += 2) {
        narrow_complex p[2];
        UNROLLED
        for (int side = 0; side < 2; side++) {
            narrow re = *(const narrow *)&slices[i].re[side][lane];
            narrow im = *(const narrow *)&slices[i].im[side][lane];
            power[side] += (re * re + im * im) * z[side].weight;
            p[side].re =
                mate ? re * z[side].re - im * z[side].im : re * z[side].re + im * z[side].im;
            p[side].im =
                mate ? re * z[side].im + im * z[side].re : re * z[side].im - im * z[side].re;
        }
        folded[i].sum.re = p[0].re + p[1].re;
        folded[i].sum.im = p[0].im + p[1].im;
        folded[i].difference.re = p[0].re - p[1].re;
        folded[i].difference.im = p[0].im - p[1].im;
    }
    return power[0] + power[1];
}

/* Sums one run for some heights, into lines[line][run]. */
INLINE void sum_run(int heights, const int32_t *height, const folded_pair *folded, int pair_count,
                    const firn_complex *phases, int64_t pitch, narrow_complex *lines)
{
    const firn_complex *phase[STRIP_HEIGHTS];
    UNROLLED
    for (int h = 0; h < heights; h++)
        phase[h] = phases + height[h] * pitch;
    narrow even_re[STRIP_HEIGHTS] = {0}, even_im[STRIP_HEIGHTS] = {0};
    narrow odd_re[STRIP_HEIGHTS] = {0}, odd_im[STRIP_HEIGHTS] = {0};
    int64_t i = 0;
    do {
        narrow re = folded->sum.re, im = folded->sum.im;
        UNROLLED
        for (int h = 0; h < heights; h++) {
            even_re[h] += re * phase[h][i].re;
            even_im[h] += im * phase[h][i].re;
        }
        re = folded->difference.re;
        im = folded->difference.im;
        UNROLLED
        for (int h = 0; h < heights; h++) {
            odd_re[h] += re * phase[h][i].im;
            odd_im[h] += im * phase[h][i].im;
        }
        folded++;
    } while (++i != pair_count);
    UNROLLED
    for (int h = 0; h < heights; h++) {
        narrow_complex *above = lines + 2 * height[h] * FIRN_STRIP_RUNS,
                       *below = above + FIRN_STRIP_RUNS;
        above->re = even_re[h] + odd_im[h];
        above->im = even_im[h] - odd_re[h];
        below->re = even_re[h] - odd_im[h];
        below->im = even_im[h] + odd_re[h];
    }
}

INLINE void sum_runs(const firn_strip *strip, const folded_pair *folded,
                     const firn_comparison *comparison, narrow_complex *lines)
{
    const firn_shift_table *table = &comparison->image->table;
    int64_t pitch = table->pitch;
    for (int r = 0; r < strip->run_count; r++) {
        firn_run run = strip->runs[r];
        const firn_complex *phases = table->along_y + run.first_ky;
        const int32_t *height = comparison->heights;
        for (int left = comparison->height_count; left > 0;) {
            int heights = left == 1 ? 1 : left == 2 || left == 4 ? 2 : 3;
            if (heights == 3)
                sum_run(3, height, folded, run.pair_count, phases, pitch, lines + r);
            else if (heights == 2)
                sum_run(2, height, folded, run.pair_count, phases, pitch, lines + r);
            else
                sum_run(1, height, folded, run.pair_count, phases, pitch, lines + r);
            height += heights;
            left -= heights;
        }
        folded += run.pair_count;
    }
}

INLINE void sum_shifts(int run_count, const firn_strip *strip, const narrow_complex *lines,
                       const firn_shift_table *table, const firn_comparison *comparison,
                       narrow start, float *scores)
{
    const firn_shift_table t = *table;
    const int32_t *shifts = comparison->shifts, *end = shifts + comparison->shift_count;
    for (; shifts < end; shifts++, scores += FIRN_OCTET) {
        const narrow_complex *line = lines + t.line_of[*shifts] * FIRN_STRIP_RUNS;
        const firn_complex *phase = t.along_x + t.x_of[*shifts] * t.pitch;
        narrow sum = start;
        for (int r = 0; r < run_count; r++) {
            firn_complex turn = phase[strip->runs[r].kx];
            sum += line[r].re * turn.re + line[r].im * turn.im;
        }
        *(narrow *)scores += sum;
    }
}

static void score_strip(const firn_strip *strip, const firn_pair_values *slices,
                        firn_comparison *comparison, float *scratch)
{
    const firn_shift_table *table = &comparison->image->table;
    _Alignas(64) folded_pair folded[FIRN_STRIP_PAIRS];
    narrow_complex *lines = (narrow_complex *)scratch;
    const firn_pixel_operand *operand =
        comparison->image->operands + 2 * (int64_t)strip->first_pair;
    for (int lane = 0; lane < FIRN_OCTET; lane += NARROW) {
        narrow power = comparison->mate
                           ? fold_pairs(true, slices, lane, operand, strip->pair_count, folded)
                           : fold_pairs(false, slices, lane, operand, strip->pair_count, folded);
        *(narrow *)&comparison->power[lane] += power;
        sum_runs(strip, folded, comparison, lines);
        narrow start = power * -table->power_share;
        float *scores = comparison->scores + lane;
        if (strip->run_count == 1)
            sum_shifts(1, strip, lines, table, comparison, start, scores);
        else if (strip->run_count == 2)
            sum_shifts(2, strip, lines, table, comparison, start, scores);
        else
            sum_shifts(strip->run_count, strip, lines, table, comparison, start, scores);
    }
}

#endif
