#include "volume/rotate.h"

#include <string.h>

/* Rounding in a matrix must not push the faces of the box out of it. */
#define SLACK_PX 1e-4

/* Narrows *first ... *last to the steps at which start + step * i lies within the box. */
static void clip_steps(double start, double step, int box, double *first, double *last)
{
    double low = -SLACK_PX - start, high = box - 1 + SLACK_PX - start;
    if (fabs(step) > 1e-12) {
        *first = fmax(*first, ceil((step > 0 ? low : high) / step));
        *last = fmin(*last, floor((step > 0 ? high : low) / step));
    } else if (low > 0 || high < 0) {
        *last = -1;
    }
}

void firn_map_add_row(const float *map, int box, const firn_matrix *a, firn_vector offset,
                      int out_box, int y, int z, float *row)
{
    int centre = box / 2, middle = out_box / 2;
    firn_vector from = firn_matrix_apply(a, (firn_vector){-middle, y - middle, z - middle});
    double start[3] = {from.x + offset.x + centre, from.y + offset.y + centre,
                       from.z + offset.z + centre};
    double first = 0, last = out_box - 1;
    for (int axis = 0; axis < 3; axis++)
        clip_steps(start[axis], a->m[axis][0], box, &first, &last);
    if (first > last)
        return;
    for (int x = (int)first; x <= (int)last; x++)
        row[x] += firn_map_interpolate(map, box, (float)(start[0] + x * a->m[0][0]),
                                       (float)(start[1] + x * a->m[1][0]),
                                       (float)(start[2] + x * a->m[2][0]));
}

void firn_map_symmetrise_section(const float *map, int box_px, const firn_matrix *matrices,
                                 int count, firn_vector offset_px, int section, float *out)
{
    size_t size = (size_t)box_px * box_px;
    float *rows = out + section * size;
    if (box_px == 1) {
        out[0] = map[0];
        return;
    }
    memset(rows, 0, size * sizeof *rows);
    for (int m = 0; m < count; m++)
        for (int y = 0; y < box_px; y++)
            firn_map_add_row(map, box_px, &matrices[m], offset_px, box_px, y, section,
                             rows + (size_t)y * box_px);
    for (size_t i = 0; i < size; i++)
        rows[i] /= (float)count;
}
