#include "volume/alignment/splines.h"

#define POLE (-0.26794919243f) /* the root of 3, less 2 */
enum { POLE_REACH = 12 };      /* its powers then fall below rounding */

/* Turns `width` neighbouring lines into their coefficients. Lines are mirrored beyond their ends.
 */
static void fit_lines(int count, int64_t stride, int width, float *first)
{
    float *last = first + (count - 1) * stride;
    for (int i = 0; i < width; i++) {
        float before = 0;
        for (int k = (int)firn_least(count, POLE_REACH) - 1; k >= 0; k--)
            before = POLE * (before + first[k * stride + i]);
        first[i] += before;
    }
    for (float *p = first + stride; p <= last; p += stride)
        for (int i = 0; i < width; i++)
            p[i] += POLE * p[i - stride];
    for (int i = 0; i < width; i++)
        last[i] *= -6 * POLE / (1 - POLE);
    for (float *p = last; p > first; p -= stride)
        for (int i = 0; i < width; i++)
            p[i - stride] = POLE * (p[i] - 6 * p[i - stride]);
}

void firn_splines_fit(int box, float *map)
{
    int64_t section = (int64_t)box * box;
#pragma omp parallel for
    for (int z = 0; z < box; z++) {
        for (int y = 0; y < box; y++)
            fit_lines(box, 1, 1, map + z * section + (int64_t)y * box);
        fit_lines(box, box, box, map + z * section);
    }
#pragma omp parallel for
    for (int y = 0; y < box; y++)
        fit_lines(box, section, box, map + (int64_t)y * box);
}
