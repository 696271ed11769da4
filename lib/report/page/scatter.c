#include "report/page/scatter.h"

#include <math.h>

#include "base/alloc.h"
#include "base/math.h"
#include "report/page/parts.h"

enum { MOST_BARS = 60, MOST_CELLS = 48, MOST_POINTS = 4000 };

firn_status firn_page_histogram(firn_text *page, const char *title, firn_plot_column x,
                                int64_t count, firn_error *err)
{
    double centres[MOST_BARS], heights[MOST_BARS];
    int bars = (int)fmin(fmax(sqrt((double)count), 5), MOST_BARS);
    firn_chart_histogram(x.values, count, bars, centres, heights);
    firn_series series = {.kind = FIRN_SERIES_BARS, .count = bars, .x = centres, .y = heights};
    firn_page_chart(page, title,
                    &(firn_chart){.x = {.label = x.name},
                                  .y = {.label = "Particles", .scale = FIRN_SCALE_WHOLE},
                                  .series = &series,
                                  .series_count = 1});
    return firn_text_check(page, err);
}

typedef struct {
    double low, cells_per_unit;

} cell_axis;

static cell_axis divide_axis(const double *values, int64_t count)
{
    double low = INFINITY, high = -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        low = fmin(low, values[i]);
        high = fmax(high, values[i]);
    }
    int cells = (int)fmin(fmax(sqrt((double)count) / 2, 2), MOST_CELLS);
    return (cell_axis){low, high > low ? (cells - 1) / (high - low) : 0};
}

/* With a border of empty cells. */
static int cell_of(cell_axis axis, double value)
{
    return 1 + (int)((value - axis.low) * axis.cells_per_unit + 0.5);
}

typedef struct {
    double x, y, crowding;
} point;

static int compare_crowding(const void *a, const void *b)
{
    double left = ((const point *)a)->crowding, right = ((const point *)b)->crowding;
    return (left > right) - (left < right);
}

/* Takes an even sample of the particles, the most crowded last. */
static void sample_points(const double *x, const double *y, int64_t count, int shown, point *points)
{
    float counts[MOST_CELLS + 2][MOST_CELLS + 2] = {{0}};
    cell_axis across = divide_axis(x, count), up = divide_axis(y, count);
    for (int64_t i = 0; i < count; i++)
        counts[cell_of(up, y[i])][cell_of(across, x[i])]++;
    for (int p = 0; p < shown; p++) {
        int64_t i = count * p / shown;
        points[p] = (point){x[i], y[i], 0};
        for (int dy = -1; dy <= 1; dy++)
            for (int dx = -1; dx <= 1; dx++)
                points[p].crowding += (2.0 - abs(dx)) * (2 - abs(dy)) *
                                      counts[cell_of(up, y[i]) + dy][cell_of(across, x[i]) + dx];
    }
    qsort(points, (size_t)shown, sizeof *points, compare_crowding);
}

firn_status firn_page_scatter(firn_text *page, const char *title, firn_plot_column x,
                              firn_plot_column y, int64_t count, firn_error *err)
{
    int64_t shown = firn_least(count, MOST_POINTS);
    point *points = NULL;
    double *columns = NULL;
    firn_status status = FIRN_ALLOCATE(points, shown, err);
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(columns, 3 * shown, err);
    if (status == FIRN_OK) {
        sample_points(x.values, y.values, count, (int)shown, points);
        for (int p = 0; p < shown; p++) {
            columns[p] = points[p].x;
            columns[shown + p] = points[p].y;
            columns[2 * shown + p] = points[p].crowding / points[shown - 1].crowding;
        }
        firn_series series = {.kind = FIRN_SERIES_POINTS,
                              .count = shown,
                              .x = columns,
                              .y = columns + shown,
                              .shade = columns + 2 * shown};
        firn_page_chart(page, title,
                        &(firn_chart){.x = {.label = x.name},
                                      .y = {.label = y.name},
                                      .series = &series,
                                      .series_count = 1});
    }
    free(columns);
    free(points);
    return status;
}
