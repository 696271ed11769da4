/* The second axis is cut into strips as wide as the distance, and each strip is sorted along the
 * first. A point's neighbours then lie in one short run of each of three strips. */
#include "tools/tables/neighbours.h"

#include <math.h>

#include "base/alloc.h"

typedef struct {
    int32_t group;
    double strip, x, y, z;
    int64_t index;
} entry;

static bool make_entry(const firn_points *points, int64_t i, double distance, entry *out)
{
    double *const *axes = points->axes;
    *out = (entry){.group = points->groups ? points->groups[i] : 0,
                   .x = axes[0] ? axes[0][i] : 0,
                   .y = axes[1] ? axes[1][i] : 0,
                   .z = axes[2] ? axes[2][i] : 0,
                   .index = i};
    /* A little wider, so that rounding cannot put neighbours two strips apart. */
    out->strip = distance > 0 ? floor(out->y / (1.001 * distance)) : out->y;
    return isfinite(out->x) && isfinite(out->y) && isfinite(out->z);
}

/* Among equal points the last comes first, so that a search for a later one ends at once. */
static int compare_entries(const void *first, const void *second)
{
    const entry *a = first, *b = second;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    if (a->strip != b->strip)
        return a->strip < b->strip ? -1 : 1;
    if (a->x != b->x)
        return a->x < b->x ? -1 : 1;
    return (a->index < b->index) - (a->index > b->index);
}

static bool strip_has_neighbour(const entry *sorted, int64_t count, entry point, double strip,
                                double distance, int64_t lowest_index)
{
    entry start = {
        .group = point.group, .strip = strip, .x = point.x - 1.001 * distance, .index = INT64_MAX};
    int64_t low = 0;
    for (int64_t high = count; low < high;) {
        int64_t middle = low + (high - low) / 2;
        if (compare_entries(&sorted[middle], &start) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (const entry *e = sorted + low; e < sorted + count; e++) {
        double x = e->x - point.x, y = e->y - point.y, z = e->z - point.z;
        if (e->group != point.group || e->strip != strip || x > distance)
            break;
        if (e->index >= lowest_index && x * x + y * y + z * z <= distance * distance)
            return true;
    }
    return false;
}

firn_status firn_mark_neighbours(const firn_points *points, const firn_points *others,
                                 double distance, bool *marks, firn_error *err)
{
    entry *sorted = NULL;
    FIRN_TRY(FIRN_ALLOCATE(sorted, others->count, err));
    int64_t count = 0;
    for (int64_t i = 0; i < others->count; i++)
        count += make_entry(others, i, distance, &sorted[count]);
    qsort(sorted, (size_t)count, sizeof *sorted, compare_entries);

    int reach = distance > 0 && points->axes[1];
#pragma omp parallel for schedule(static)
    for (int64_t i = 0; i < points->count; i++) {
        entry point;
        if (!make_entry(points, i, distance, &point))
            continue;
        for (int step = -reach; step <= reach && !marks[i]; step++)
            marks[i] = strip_has_neighbour(sorted, count, point, point.strip + step, distance,
                                           points == others ? i + 1 : 0);
    }
    free(sorted);
    return FIRN_OK;
}

void firn_points_release(firn_points *points)
{
    for (int axis = 0; axis < 3; axis++)
        free(points->axes[axis]);
    free(points->groups);
    *points = (firn_points){0};
}
