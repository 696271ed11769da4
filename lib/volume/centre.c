#include "volume/centre.h"

#include <string.h>

#include "base/alloc.h"
#include "base/math.h"

typedef struct {
    double mass, x, y, z;
} moments;

static moments section_moments(const float *section, int box, int z)
{
    moments sums = {0};
    int centre = box / 2;
    for (int y = 0; y < box; y++) {
        const float *row = section + (size_t)y * box;
        float mass = 0, moment = 0;
#pragma omp simd reduction(+ : mass, moment)
        for (int x = 0; x < box; x++) {
            float positive = row[x] > 0 ? row[x] : 0;
            mass += positive;
            moment += positive * (float)(x - centre);
        }
        sums.mass += mass;
        sums.x += moment;
        sums.y += (double)mass * (y - centre);
    }
    sums.z = sums.mass * z;
    return sums;
}

/* Line i, which is width values at i * stride, becomes the one at position i + offset. The order
 * is such that no line is read after it has been written. */
static inline void slide(float *lines, int box, size_t stride, int width, double offset)
{
    int whole = (int)floor(offset);
    float fraction = (float)(offset - whole);
    int span = fraction > 0;
    for (int step = 0; step < box; step++) {
        int i = whole >= 0 ? step : box - 1 - step, source = i + whole;
        float *to = lines + i * stride;
        if (source < 0 || source + span >= box) {
            memset(to, 0, (size_t)width * sizeof *to);
            continue;
        }
        const float *low = lines + source * stride, *high = low + span * stride;
#pragma omp simd
        for (int c = 0; c < width; c++)
            to[c] = low[c] + fraction * (high[c] - low[c]);
    }
}

static void translate(int box, int depth, double x, double y, double z, float *values)
{
    size_t section_size = (size_t)box * box;
#pragma omp parallel for if (depth > 1)
    for (int section = 0; section < depth; section++) {
        float *rows = values + section * section_size;
        for (int row = 0; row < box; row++)
            slide(rows + (size_t)row * box, box, 1, 1, x);
        slide(rows, box, box, box, y);
    }
    if (depth == 1)
        return;
#pragma omp parallel for
    for (int row = 0; row < box; row++)
        slide(values + (size_t)row * box, box, section_size, box, z);
}

firn_status firn_map_centre(int box_px, int dimensions, double least_px, double limit_px,
                            float *values, double moved_px[3], firn_error *err)
{
    int depth = dimensions == 3 ? box_px : 1;
    moments *sections = NULL, total = {0};
    FIRN_TRY(FIRN_ALLOCATE(sections, depth, err));
#pragma omp parallel for if (depth > 1)
    for (int z = 0; z < depth; z++)
        sections[z] = section_moments(values + (size_t)z * box_px * box_px, box_px, z - depth / 2);
    for (const moments *s = sections; s < sections + depth; s++)
        total = (moments){total.mass + s->mass, total.x + s->x, total.y + s->y, total.z + s->z};
    free(sections);

    double length = hypot(hypot(total.x, total.y), total.z);
    bool moves = isfinite(length) && length > least_px * total.mass;
    double scale = moves ? fmin(1 / total.mass, limit_px / length) : 0;
    const double sums[] = {total.x, total.y, total.z};
    for (int axis = 0; axis < 3; axis++)
        moved_px[axis] = moves ? sums[axis] * scale : 0;
    if (moves)
        translate(box_px, depth, moved_px[0], moved_px[1], moved_px[2], values);
    return FIRN_OK;
}

firn_vector firn_centre_of_mass(const float *values, int nx, int ny, int nz)
{
    const int centre[3] = {nx / 2, ny / 2, nz / 2};
    firn_vector moment = {0};
    double total = 0;
    for (int z = 0; z < nz; z++) {
        for (int y = 0; y < ny; y++, values += nx) {
            double mass = 0, along = 0;
#pragma omp simd reduction(+ : mass, along)
            for (int x = 0; x < nx; x++) {
                double positive = values[x] > 0 ? values[x] : 0;
                mass += positive;
                along += positive * (x - centre[0]);
            }
            total += mass;
            moment = (firn_vector){moment.x + along, moment.y + mass * (y - centre[1]),
                                   moment.z + mass * (z - centre[2])};
        }
    }
    return total > 0 ? (firn_vector){moment.x / total, moment.y / total, moment.z / total} : moment;
}
