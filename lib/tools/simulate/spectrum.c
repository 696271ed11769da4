#include "tools/simulate/spectrum.h"

#include <string.h>

#include "io/mrc.h"
#include "volume/filter.h"

enum { CELLS_AHEAD = 16 };

double firn_spectrum_bytes(int box_px, int padding)
{
    double size = (double)box_px * padding;
    return size * size * (floor(size / 2) + 1) * sizeof(firn_complex);
}

firn_status firn_spectrum_create(const float *map, int box_px, int padding, firn_fourier **out,
                                 firn_error *err)
{
    FIRN_TRY(firn_fourier_create_padded(box_px, box_px * padding, 3, out, err));
    FIRN_TRY(firn_fourier_reserve(*out, err));
    float gains[FIRN_LARGEST_BOX], *scaled = NULL;
    for (int i = 0; i < box_px; i++) {
        double angle = FIRN_PI * (i - box_px / 2) / (box_px * padding);
        gains[i] = angle == 0 ? 1 : (float)pow(angle / sin(angle), 2);
    }
    FIRN_TRY(FIRN_ALLOCATE(scaled, (int64_t)box_px * box_px * box_px, err));
#pragma omp parallel for
    for (int line = 0; line < box_px * box_px; line++) {
        int64_t first = (int64_t)line * box_px;
        for (int x = 0; x < box_px; x++)
            scaled[first + x] =
                map[first + x] * gains[x] * gains[line % box_px] * gains[line / box_px];
    }
    firn_fourier_forward(*out, scaled);
    free(scaled);
    return FIRN_OK;
}

/* The cell about a frequency: four pairs of neighbours along x, and the place within it. */
typedef struct {
    const firn_complex *pairs[4]; /* NULL beyond the radius */
    float x, y, z, side;
} cell;

static cell find_cell(const firn_fourier *spectrum, const firn_line *line, int i)
{
    float q[3], radius = 0.5f * (float)(spectrum->box_px - 1);
    for (int axis = 0; axis < 3; axis++)
        q[axis] = line->start[axis] + (float)i * line->step[axis];
    if (q[0] * q[0] + q[1] * q[1] + q[2] * q[2] > radius * radius * 1.000001f)
        return (cell){0};
    /* Only qx >= 0 is stored: the rest are the conjugates of their opposites. */
    float side = q[0] < 0 ? -1.0f : 1.0f,
          stretch = side * (float)spectrum->length / (float)spectrum->box_px;
    float x = stretch * q[0], y = stretch * q[1], z = stretch * q[2];
    int x0 = (int)x, y0 = (int)y - (y < 0), z0 = (int)z - (z < 0);
    cell found = {.x = x - (float)x0, .y = y - (float)y0, .z = z - (float)z0, .side = side};
    for (int p = 0; p < 4; p++) {
        found.pairs[p] = firn_fourier_at(spectrum, y0 + p % 2, z0 + p / 2) + x0;
        __builtin_prefetch(found.pairs[p]);
    }
    return found;
}

static firn_complex interpolate(const cell *at)
{
    firn_complex sum = {0, 0};
    for (int p = 0; p < 4 && at->pairs[p]; p++) {
        const firn_complex *pair = at->pairs[p];
        float weight = (p % 2 ? at->y : 1 - at->y) * (p / 2 ? at->z : 1 - at->z);
        sum.re += weight * (pair[0].re + at->x * (pair[1].re - pair[0].re));
        sum.im += weight * (pair[0].im + at->x * (pair[1].im - pair[0].im));
    }
    return (firn_complex){sum.re, at->side * sum.im};
}

/* Nearly every cell is a cache miss, so several are requested before the first is used. */
void firn_spectrum_sample(const firn_fourier *spectrum, firn_line line, int count,
                          firn_complex *values)
{
    cell cells[CELLS_AHEAD];
    for (int i = 0; i < count + CELLS_AHEAD; i++) {
        if (i >= CELLS_AHEAD)
            values[i - CELLS_AHEAD] = interpolate(&cells[i % CELLS_AHEAD]);
        if (i < count)
            cells[i % CELLS_AHEAD] = find_cell(spectrum, &line, i);
    }
}

firn_status firn_map_filter_radially(float *map, int box_px,
                                     double (*gain)(double radius, double parameter),
                                     double parameter, firn_error *err)
{
    firn_filter filter;
    FIRN_TRY(firn_filter_start(box_px, 3, &filter, err));
    for (int squared = 0; squared < filter.count; squared++)
        filter.gains[squared] = (float)gain(sqrt(squared), parameter);
    firn_status status = firn_filter_map(&filter, map, err);
    firn_filter_release(&filter);
    return status;
}

typedef struct {
    firn_fourier *padded;
    const firn_matrix *rotation;
    float weight;
} rotated_copy;

static void add_rotated_row(const void *context, int qy, int qz, int count, firn_complex *row)
{
    const rotated_copy *copy = context;
    firn_line line;
    for (int i = 0; i < 3; i++) {
        line.start[i] = (float)(copy->rotation->m[i][1] * qy + copy->rotation->m[i][2] * qz);
        line.step[i] = (float)copy->rotation->m[i][0];
    }
    firn_complex values[count];
    memset(values, 0, sizeof values);
    firn_spectrum_sample(copy->padded, line, count, values);
    for (int x = 0; x < count; x++) {
        row[x].re += copy->weight * values[x].re;
        row[x].im += copy->weight * values[x].im;
    }
}

firn_status firn_map_average_rotations(float *map, int box_px, int padding,
                                       const firn_matrix *rotations, int count, firn_error *err)
{
    firn_fourier *padded = NULL, *mean = NULL;
    firn_status status = firn_spectrum_create(map, box_px, padding, &padded, err);
    if (status == FIRN_OK)
        status = firn_fourier_create(box_px, 3, &mean, err);
    if (status == FIRN_OK) {
        firn_fourier_clear(mean, firn_fourier_ball(mean, box_px * box_px / 4));
        for (int r = 0; r < count; r++)
            firn_fourier_visit(mean, add_rotated_row,
                               &(rotated_copy){padded, &rotations[r], 1 / (float)count});
        firn_fourier_inverse(mean, map);
    }
    firn_fourier_free(padded);
    firn_fourier_free(mean);
    return status;
}
