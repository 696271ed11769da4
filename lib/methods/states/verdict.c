#include "methods/states/verdict.h"

#include "base/alloc.h"
#include "methods/linear.h"
#include "volume/alignment/motion.h"
#include "volume/filter.h"

/* Maps are compared on a grid of this side, down to the particle's diameter over PERIODS. */
enum { SIDE = 32, VOXELS = SIDE * SIDE * SIDE, PERIODS = 10 };

/* Of the particle's density. Copies that a classification has frozen apart differ by up to a
 * quarter; a missing domain, or one that has moved by a third of that resolution, by 0.7 or more.
 */
#define LARGEST_DIFFERENCE 0.35

/* A map, its changes by three shifts and three turns, and its curvature. */
enum { TERM_COUNT = 8 };

static firn_status shrink(const firn_model_shape *shape, const float *map, float **out,
                          firn_error *err)
{
    const double margin = 1.15;
    FIRN_TRY(firn_map_shrink(map, (firn_map_grid){shape->box_px, shape->pixel_angstrom},
                             (firn_map_grid){SIDE, margin * shape->diameter_angstrom / SIDE}, out,
                             err));
    return firn_map_lowpass(SIDE, 3, margin * PERIODS, *out, err);
}

/* Of the two maps' mean, which is right to second order in the motion between them. False for a
 * voxel outside the sphere. */
static bool find_terms(const float *first, const float *second, int voxel, double terms[TERM_COUNT])
{
    static const int strides[3] = {1, SIDE, SIDE * SIDE};
    const int r[3] = {voxel % SIDE - SIDE / 2, voxel / SIDE % SIDE - SIDE / 2,
                      voxel / (SIDE * SIDE) - SIDE / 2};
    if (r[0] * r[0] + r[1] * r[1] + r[2] * r[2] >= (SIDE / 2 - 1) * (SIDE / 2 - 1))
        return false;
    const float *a = first + voxel, *b = second + voxel;
    terms[0] = (a[0] + b[0]) / 2;
    terms[TERM_COUNT - 1] = 0;
    for (int k = 0; k < 3; k++) {
        double next = a[strides[k]] + b[strides[k]], last = a[-strides[k]] + b[-strides[k]];
        terms[1 + k] = next - last;
        terms[TERM_COUNT - 1] += next + last - 4 * terms[0];
    }
    for (int k = 0; k < 3; k++)
        terms[4 + k] =
            r[(k + 1) % 3] * terms[1 + (k + 2) % 3] - r[(k + 2) % 3] * terms[1 + (k + 1) % 3];
    return true;
}

static bool are_alike(const float *first, const float *second)
{
    double matrix[TERM_COUNT * TERM_COUNT] = {0}, right[TERM_COUNT] = {0};
    double terms[TERM_COUNT], fit[TERM_COUNT], fourth_powers = 0, largest = 0;
    for (int i = 0; i < VOXELS; i++) {
        if (!find_terms(first, second, i, terms))
            continue;
        fourth_powers += terms[0] * terms[0] * terms[0] * terms[0];
        for (int t = 0; t < TERM_COUNT; t++) {
            right[t] += terms[t] * (second[i] - first[i]);
            for (int u = 0; u <= t; u++)
                matrix[t * TERM_COUNT + u] += terms[t] * terms[u];
        }
    }
    firn_solve_normal(TERM_COUNT, matrix, right, fit);
    for (int i = 0; i < VOXELS; i++) {
        if (!find_terms(first, second, i, terms))
            continue;
        double left = second[i] - first[i];
        for (int t = 0; t < TERM_COUNT; t++)
            left -= fit[t] * terms[t];
        largest = fmax(largest, fabs(left));
    }
    /* A faint copy, as empty images make, is not alike. The density is the root of the mean square,
     * weighted by the square, so that the solvent does not count. */
    return fabs(fit[0]) < LARGEST_DIFFERENCE &&
           largest * largest * matrix[0] <= pow(LARGEST_DIFFERENCE, 2) * fourth_powers;
}

firn_status firn_find_alike_classes(firn_model *model, firn_error *err)
{
    int count = model->shape.class_count;
    firn_class_model *classes = model->halves[0].classes;
    float **small = NULL;
    firn_status status = FIRN_ALLOCATE(small, count, err);
    for (int c = 0; status == FIRN_OK && c < count; c++)
        if (!firn_class_is_emptied(model, c))
            status = shrink(&model->shape, classes[c].map, &small[c], err);
#pragma omp parallel for schedule(dynamic)
    for (int c = 0; c < (status == FIRN_OK ? count : 0); c++) {
        int best = c;
        for (int other = 0; other < count && small[c]; other++) {
            double lead = classes[other].summary.weight - classes[best].summary.weight;
            if ((lead > 0 || (lead == 0 && other < best)) && are_alike(small[other], small[c]))
                best = other;
        }
        classes[c].summary.alike_class = best == c ? 0 : best + 1;
    }
    for (int c = 0; small && c < count; c++)
        free(small[c]);
    free((void *)small);
    return status;
}
