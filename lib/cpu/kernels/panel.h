/* Kernels of the global pass 1, with one orientation in each lane.
 *
 * With a the products of the real parts and b those of the imaginary parts, an orientation scores
 * a + b. Its mate, whose slice is the conjugate, scores a - b. */
#ifndef FIRN_CPU_KERNELS_PANEL_H
#define FIRN_CPU_KERNELS_PANEL_H

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/simd.h"

/* Two sums a row and three operands fit in sixteen registers. */
enum { PANEL_ROWS = FIRN_PANEL_ROWS };

/* The next of the fewest blocks, as equal as can be, that cover some rows. */
INLINE int next_rows(int rows_left)
{
    static const int8_t few[2 * PANEL_ROWS + 1] = {0, 1, 2, 3, 4, 5, 6, 4, 4, 5, 5, 6, 6};
    return rows_left <= 2 * PANEL_ROWS ? few[rows_left] : PANEL_ROWS - 1;
}

/* Calls function(rows, ...) with rows as a constant. */
#define WITH_ROWS(rows, function, ...)                                                             \
    ((rows) == 5   ? function(5, __VA_ARGS__)                                                      \
     : (rows) == 3 ? function(3, __VA_ARGS__)                                                      \
     : (rows) == 4 ? function(4, __VA_ARGS__)                                                      \
     : (rows) == 6 ? function(6, __VA_ARGS__)                                                      \
     : (rows) == 2 ? function(2, __VA_ARGS__)                                                      \
                   : function(1, __VA_ARGS__))

/* A lone particle takes several pixels at a time, so that no sum waits for itself. */
INLINE void sum_powers(int particles, const float *panel, int pixel_count, const float *weights,
                       float *powers)
{
    enum { RUN = 64 }; /* short runs keep rounding small */
    const int step = FIRN_PANEL_PARTICLES / particles;
    floats total[FIRN_PANEL_PARTICLES] = {0};
    for (int first = 0; first < pixel_count; first += RUN) {
        floats sum[FIRN_PANEL_PARTICLES] = {0};
        int end = pixel_count - first < RUN ? pixel_count : first + RUN;
        for (int64_t i = first; i < end; i += step) {
            UNROLLED
            for (int j = 0; j < FIRN_PANEL_PARTICLES; j++) {
                int64_t pixel = i + j / particles;
                if (pixel >= end)
                    continue;
                floats re = load(panel + 2 * LANES * pixel),
                       im = load(panel + 2 * LANES * pixel + LANES);
                sum[j] +=
                    (re * re + im * im) * weights[pixel * FIRN_PANEL_PARTICLES + j % particles];
            }
        }
        UNROLLED
        for (int j = 0; j < FIRN_PANEL_PARTICLES; j++)
            total[j % particles] += sum[j];
    }
    memcpy(powers, total, (size_t)particles * sizeof *total);
}

static void panel_powers(const float *panel, int pixel_count, const float *weights, bool alone,
                         float *powers)
{
    if (alone)
        sum_powers(1, panel, pixel_count, weights, powers);
    else
        sum_powers(FIRN_PANEL_PARTICLES, panel, pixel_count, weights, powers);
}

/* Sums each column for some lines, into partial[line][column][part of Z][part of V]. */
INLINE void sum_columns(int rows, const firn_panel_layout *layout, const float *panel,
                        const float *image, float *partial)
{
    /* Both parts of Z go together if the registers hold their sums. AVX-512 has twice as many. */
    const int parts = LANES == 16 || 2 * rows <= PANEL_ROWS ? 2 : 1;
    int64_t lines = layout->line_count, columns = layout->column_count;
    for (int column = 0; column < columns; column++) {
        int64_t length = layout->column_length[column];
        const float *end = panel + length * 2 * LANES;
        for (int part = 0; part < 2; part += parts, partial += parts * 2 * LANES) {
            floats with_re[2 * PANEL_ROWS] = {0}, with_im[2 * PANEL_ROWS] = {0};
            const float *z = image + part * lines, *v = panel;
            do {
                floats re = load(v), im = load(v + LANES);
                UNROLLED
                for (int i = 0; i < parts * rows; i++) {
                    with_re[i] += re * z[i / rows * lines + i % rows];
                    with_im[i] += im * z[i / rows * lines + i % rows];
                }
                z += 2 * lines;
                v += 2 * LANES;
            } while (v != end);
            UNROLLED
            for (int i = 0; i < parts * rows; i++) {
                float *to = partial + (i % rows * columns * 4 + i / rows * 2) * LANES;
                store(to, with_re[i]);
                store(to + LANES, with_im[i]);
            }
        }
        panel = end;
        image += length * 2 * lines;
    }
}

/* What turns a sum of products into a score. */
typedef struct {
    floats factor, bias, mate_bias;
    const float *shift_prior;
    float *scores;
} score_terms;

/* Sums over the columns for some shifts of one line, and returns the lanes' highest scores. */
INLINE floats sum_line(int rows, const firn_panel_layout *layout, int first_shift,
                       const float *partial, const score_terms *terms, floats best)
{
    int64_t columns = layout->column_count;
    const float *phase = layout->shift_phase + first_shift * 2 * columns;
    floats a[PANEL_ROWS] = {0}, b[PANEL_ROWS] = {0};
    for (int column = 0; column < columns; column++, partial += 4 * LANES, phase += 2) {
        floats re_re = load(partial), im_im = load(partial + 3 * LANES);
        UNROLLED
        for (int row = 0; row < rows; row++) {
            a[row] += re_re * phase[row * 2 * columns];
            b[row] += im_im * phase[row * 2 * columns];
        }
        floats re_im = load(partial + LANES), im_re = load(partial + 2 * LANES);
        UNROLLED
        for (int row = 0; row < rows; row++) {
            a[row] += im_re * phase[row * 2 * columns + 1];
            b[row] -= re_im * phase[row * 2 * columns + 1];
        }
    }
    UNROLLED
    for (int row = 0; row < rows; row++) {
        int shift = layout->shift[first_shift + row];
        floats score = (a[row] + b[row]) * terms->factor + terms->bias + terms->shift_prior[shift];
        floats mate =
            (a[row] - b[row]) * terms->factor + terms->mate_bias + terms->shift_prior[shift];
        store(terms->scores + shift * 2 * LANES, score);
        store(terms->scores + shift * 2 * LANES + LANES, mate);
        best = larger(score, larger(mate, best));
    }
    return best;
}

static float score_panel(const firn_panel_layout *layout, const float *panel,
                         const firn_panel_operands *operands, float *scratch, float *scores)
{
    int64_t line_floats = (int64_t)layout->column_count * 4 * LANES;
    for (int line = 0, rows = 0; line < layout->line_count; line += rows) {
        rows = next_rows(layout->line_count - line);
        WITH_ROWS(rows, sum_columns, layout, panel, operands->image + line,
                  scratch + line * line_floats);
    }

    score_terms terms = {splat(1), load(operands->orientation_prior),
                         load(operands->orientation_prior + LANES), operands->shift_prior, scores};
    if (layout->correlation) {
        for (int lane = 0; lane < LANES; lane++)
            terms.factor[lane] = operands->power[lane] == 0 ? 0 : 1 / sqrtf(operands->power[lane]);
    } else {
        terms.bias -= 0.5f * load(operands->power);
        terms.mate_bias -= 0.5f * load(operands->power);
    }
    floats best = splat(-INFINITY);
    for (int line = 0, shift = 0; line < layout->line_count; line++) {
        for (int end = shift + layout->line_length[line], rows = 0; shift < end; shift += rows) {
            rows = next_rows(end - shift);
            best = WITH_ROWS(rows, sum_line, layout, shift, scratch + line * line_floats, &terms,
                             best);
        }
    }
    float highest = best[0];
    UNROLLED
    for (int lane = 1; lane < LANES; lane++)
        highest = best[lane] > highest ? best[lane] : highest;
    return highest;
}

#endif
