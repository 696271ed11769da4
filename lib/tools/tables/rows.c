#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/log.h"
#include "io/particles/copies.h"
#include "tools/tables/operations.h"

/* ---- Which points have a neighbour, in time n log n ---- */

/* The second axis is cut into strips as wide as the distance, and each strip is sorted along the
 * first. A point's neighbours then lie in one short run of each of three strips. */

/* Any array may be NULL, which stands for zeros. Points that are not finite have no neighbour. */
typedef struct {
    int64_t count;
    double *axes[3];
    int32_t *groups; /* only points of one group are neighbours */
} point_set;

typedef struct {
    int32_t group;
    double strip, x, y, z;
    int64_t index;
} entry;

static bool make_entry(const point_set *points, int64_t i, double distance, entry *out)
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

/* Sets marks[i] if one of the others is within the distance of point i, the end included. If they
 * are the same object, only later points count. */
static firn_status mark_neighbours(const point_set *points, const point_set *others,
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

static void release_points(point_set *points)
{
    for (int axis = 0; axis < 3; axis++)
        free(points->axes[axis]);
    free(points->groups);
    *points = (point_set){0};
}

/* ---- Marking rows ---- */

firn_status firn_mark_range(const firn_table_file *file, const char *label, double lowest,
                            double highest, bool *marks, firn_error *err)
{
    double *values = NULL;
    firn_status status = firn_input_scores(file, label, &values, err);
    int64_t undefined_count = 0;
    for (int64_t row = 0; status == FIRN_OK && row < firn_table_row_count(file->table); row++) {
        marks[row] = isfinite(values[row]) && values[row] >= lowest && values[row] <= highest;
        undefined_count += !isfinite(values[row]);
    }
    if (undefined_count > 0)
        firn_log_note("%" PRId64 " rows are dropped because their %s is nan or inf",
                      undefined_count, label);
    free(values);
    return status;
}

firn_status firn_mark_substring(const firn_table_file *file, const char *label, const char *part,
                                bool *marks, firn_error *err)
{
    const char *const *texts = NULL;
    FIRN_TRY(firn_input_texts(file, label, &texts, err));
    for (int64_t row = 0; row < firn_table_row_count(file->table); row++)
        marks[row] = strstr(texts[row], part);
    return FIRN_OK;
}

/* In pixels of the micrographs. */
static firn_status find_centres(const firn_table_file *file, double micrograph_pixel_angstrom,
                                const double *image_pixel_angstrom, point_set *centres,
                                firn_error *err)
{
    static const char *const labels[] = {"rlnCoordinateX", "rlnCoordinateY", "rlnCoordinateZ"};
    for (int axis = 0; axis < 2 + firn_table_has(file->table, labels[2]); axis++) {
        FIRN_TRY(firn_input_numbers(file, labels[axis], &centres->axes[axis], err));
        firn_origin_column column = firn_origin_column_of(file, axis);
        FIRN_TRY(firn_input_require_finite(file, column.label, err));
        const double *origins = firn_table_reals(file->table, column.label);
        const double *units = column.in_pixels ? image_pixel_angstrom : NULL;
        for (int64_t row = 0; origins && row < centres->count; row++)
            centres->axes[axis][row] -=
                origins[row] * (units ? units[row] : 1) / micrograph_pixel_angstrom;
    }
    firn_key_set names = {0};
    firn_status status =
        firn_input_classify(file, "rlnMicrographName", &names, &centres->groups, err);
    firn_key_set_free(&names);
    return status;
}

firn_status firn_mark_duplicates(const firn_table_file *file, double distance_angstrom,
                                 double micrograph_pixel_angstrom, bool *marks, firn_error *err)
{
    point_set centres = {.count = firn_table_row_count(file->table)};
    if (centres.count == 0)
        return FIRN_OK;
    double *pixels = NULL;
    firn_status status = FIRN_OK;
    const char *label = file->optics ? firn_micrograph_pixel_label(file->optics) : NULL;
    if (micrograph_pixel_angstrom <= 0 && label && firn_table_row_count(file->optics) > 0) {
        micrograph_pixel_angstrom = fmax(firn_table_reals(file->optics, label)[0], 0);
        firn_log_note("coordinates are taken to be in pixels of %g A, the %s; --image_angpix gives "
                      "another size",
                      micrograph_pixel_angstrom, label);
    }
    if (micrograph_pixel_angstrom <= 0 || firn_origin_column_of(file, 0).in_pixels ||
        firn_origin_column_of(file, 1).in_pixels || firn_origin_column_of(file, 2).in_pixels)
        status = firn_input_pixels(file, &pixels, err);
    if (status == FIRN_OK && pixels && micrograph_pixel_angstrom <= 0) {
        micrograph_pixel_angstrom = pixels[0];
        firn_log_note("coordinates are taken to be in the images' pixels, of %g A; if the images "
                      "were rescaled, give the micrographs' pixel size with --image_angpix",
                      pixels[0]);
    }
    if (status == FIRN_OK)
        status = find_centres(file, micrograph_pixel_angstrom, pixels, &centres, err);
    if (status == FIRN_OK)
        status = mark_neighbours(&centres, &centres, distance_angstrom / micrograph_pixel_angstrom,
                                 marks, err);
    release_points(&centres);
    free(pixels);
    return status;
}

/* Texts become groups, in which all points coincide. */
static firn_status make_points(const firn_table_file *file, const char *const labels[3],
                               bool as_text, firn_key_set *texts, point_set *points,
                               firn_error *err)
{
    points->count = firn_table_row_count(file->table);
    if (as_text)
        return firn_input_classify(file, labels[0], texts, &points->groups, err);
    for (int axis = 0; axis < 3 && labels[axis]; axis++)
        FIRN_TRY(firn_input_scores(file, labels[axis], &points->axes[axis], err));
    return FIRN_OK;
}

firn_status firn_mark_matches(const firn_table_file files[2], const char *const labels[3],
                              double distance, bool *const marks[2], firn_error *err)
{
    const firn_label *known = firn_label_find(labels[0]);
    bool as_text = !labels[1] && (known ? known->type == FIRN_STAR_TEXT : distance == 0);
    firn_key_set texts = {0};
    point_set points[2] = {0};
    firn_status status = FIRN_OK;
    for (int i = 0; i < 2 && status == FIRN_OK; i++)
        status = make_points(&files[i], labels, as_text, &texts, &points[i], err);
    for (int i = 0; i < 2 && status == FIRN_OK; i++)
        status = mark_neighbours(&points[i], &points[1 - i], distance, marks[i], err);
    release_points(&points[0]);
    release_points(&points[1]);
    firn_key_set_free(&texts);
    return status;
}
