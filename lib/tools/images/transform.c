#include "tools/images/transform.h"

#include <stdlib.h>
#include <string.h>

/* Columns are transformed a cache line at a time, so that those which a rescaling drops or leaves
 * zero cost nothing. */
enum { STRIP = 8, FORWARD = 0, INVERSE = 1 };

static fftwf_plan plan_strip(const firn_transform *t, int length, size_t stride, int direction)
{
    fftwf_complex *data = (fftwf_complex *)t->values;
    fftwf_iodim64 along = {length, (ptrdiff_t)stride, (ptrdiff_t)stride}, across = {STRIP, 1, 1};
    return fftwf_plan_guru64_dft(1, &along, 1, &across, data, data,
                                 direction == FORWARD ? FFTW_FORWARD : FFTW_BACKWARD,
                                 FFTW_ESTIMATE);
}

static bool make_plans(firn_transform *t)
{
    fftwf_complex *data = (fftwf_complex *)t->values;
    t->along_x[FORWARD] = fftwf_plan_dft_r2c_1d(t->box, (float *)data, data, FFTW_ESTIMATE);
    t->along_x[INVERSE] = fftwf_plan_dft_c2r_1d(t->box, data, (float *)data, FFTW_ESTIMATE);
    bool made = true;
    for (int direction = FORWARD; direction <= INVERSE; direction++) {
        t->along_y[direction] = plan_strip(t, t->box, t->row_length, direction);
        t->along_z[direction] = plan_strip(t, t->depth, t->section_length, direction);
        made = made && t->along_x[direction] && t->along_y[direction] && t->along_z[direction];
    }
    return made;
}

firn_status firn_transform_start(int box_px, int depth, firn_transform *transform, firn_error *err)
{
    /* Odd numbers of lines, so that a column does not fall into a few sets of the cache. */
    size_t row_lines = (size_t)(box_px / 2 / STRIP + 1) | 1;
    *transform = (firn_transform){.box = box_px,
                                  .depth = depth,
                                  .row_length = row_lines * STRIP,
                                  .section_length = (row_lines * (size_t)box_px | 1) * STRIP};
    size_t bytes = (size_t)depth * transform->section_length * sizeof *transform->values;
    transform->values = aligned_alloc(STRIP * sizeof *transform->values, bytes);
    bool planned = false;
#pragma omp critical(firn_fftw_planner)
    planned = transform->values && make_plans(transform);
    return planned ? FIRN_OK
                   : firn_fail(err, FIRN_NO_MEMORY, "out of memory for a transform of %zu bytes",
                               bytes);
}

void firn_transform_release(firn_transform *transform)
{
#pragma omp critical(firn_fftw_planner)
    for (int direction = FORWARD; direction <= INVERSE; direction++) {
        fftwf_plan plans[] = {transform->along_x[direction], transform->along_y[direction],
                              transform->along_z[direction]};
        for (int i = 0; i < 3; i++)
            if (plans[i])
                fftwf_destroy_plan(plans[i]);
    }
    free(transform->values);
    *transform = (firn_transform){0};
}

static bool is_worth_threads(const firn_transform *t)
{
    return (size_t)t->box * (size_t)t->box * (size_t)t->depth >= 1 << 18;
}

static void transform_along_y(firn_transform *t, int direction, int reach)
{
#pragma omp parallel for collapse(2) if (is_worth_threads(t))
    for (int z = 0; z < t->depth; z++) {
        for (int x = 0; x <= reach; x += STRIP) {
            fftwf_complex *strip = (fftwf_complex *)firn_transform_row(t, 0, z) + x;
            fftwf_execute_dft(t->along_y[direction], strip, strip);
        }
    }
}

static void transform_along_z(firn_transform *t, int direction, int reach)
{
    if (t->depth == 1)
        return;
#pragma omp parallel for schedule(dynamic) if (is_worth_threads(t))
    for (int y = 0; y < t->box; y++) {
        for (int x = 0; x <= reach && abs(firn_frequency(y, t->box)) <= reach; x += STRIP) {
            fftwf_complex *strip = (fftwf_complex *)firn_transform_row(t, y, 0) + x;
            fftwf_execute_dft(t->along_z[direction], strip, strip);
        }
    }
}

/* Only the coefficients whose frequencies are within reach on every axis come out. */
static void forward(firn_transform *t, const float *values, int reach)
{
    size_t box = (size_t)t->box;
#pragma omp parallel for collapse(2) if (is_worth_threads(t))
    for (int z = 0; z < t->depth; z++) {
        for (int y = 0; y < t->box; y++) {
            float *row = (float *)firn_transform_row(t, y, z);
            memcpy(row, values + ((size_t)z * box + (size_t)y) * box, box * sizeof *row);
            memset(row + box, 0, (2 * t->row_length - box) * sizeof *row);
            fftwf_execute_dft_r2c(t->along_x[FORWARD], row, (fftwf_complex *)row);
        }
    }
    transform_along_y(t, FORWARD, reach);
    transform_along_z(t, FORWARD, reach);
}

/* The coefficients beyond reach are zero. */
static void inverse(firn_transform *t, int reach, float scale, float *values)
{
    size_t box = (size_t)t->box;
    transform_along_z(t, INVERSE, reach);
    transform_along_y(t, INVERSE, reach);
#pragma omp parallel for collapse(2) if (is_worth_threads(t))
    for (int z = 0; z < t->depth; z++) {
        for (int y = 0; y < t->box; y++) {
            float *row = (float *)firn_transform_row(t, y, z);
            float *to = values + ((size_t)z * box + (size_t)y) * box;
            fftwf_execute_dft_c2r(t->along_x[INVERSE], (fftwf_complex *)row, row);
            for (size_t x = 0; x < box; x++)
                to[x] = scale * row[x];
        }
    }
}

static float inverse_scale(const firn_transform *t)
{
    return (float)(1 / ((double)t->box * t->box * t->depth));
}

void firn_transform_forward(firn_transform *transform, const float *values)
{
    forward(transform, values, transform->box / 2);
}

void firn_transform_inverse(firn_transform *transform, float *values)
{
    inverse(transform, transform->box / 2, inverse_scale(transform), values);
}

/* How many coefficients of a row at the frequencies y and z both boxes hold. */
static int shared_count(int from_box, int to_box, int y, int z)
{
    int box = from_box < to_box ? from_box : to_box, highest = box / 2, lowest = -((box - 1) / 2);
    if (y < lowest || y > highest || z < lowest || z > highest)
        return 0;
    if (to_box <= from_box)
        return highest + 1;
    int room = highest * highest - y * y - z * z;
    return room < 0 ? 0 : (int)sqrt(room) + 1;
}

void firn_transform_rescale(firn_transform *from, firn_transform *to, const float *values,
                            float *out)
{
    int reach = (from->box < to->box ? from->box : to->box) / 2;
    forward(from, values, reach);
#pragma omp parallel for collapse(2) if (is_worth_threads(to))
    for (int z = 0; z < to->depth; z++) {
        for (int y = 0; y < to->box; y++) {
            int ky = firn_frequency(y, to->box), kz = firn_frequency(z, to->depth);
            size_t count = (size_t)shared_count(from->box, to->box, ky, kz);
            firn_complex *row = firn_transform_row(to, y, z);
            if (count > 0)
                memcpy(row,
                       firn_transform_row(from, (ky + from->box) % from->box,
                                          (kz + from->depth) % from->depth),
                       count * sizeof *row);
            memset(row + count, 0, (to->row_length - count) * sizeof *row);
        }
    }
    inverse(to, reach, inverse_scale(from), out);
}
