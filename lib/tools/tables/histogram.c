#include <inttypes.h>
#include <math.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/sort.h"
#include "report/plot/chart.h"
#include "tools/tables/operations.h"

static void log_summary(const double *sorted, int64_t count)
{
    double mean = 0, variance = 0;
    for (int64_t i = 0; i < count; i++)
        mean += sorted[i] / (double)count;
    for (int64_t i = 0; i < count; i++)
        variance += (sorted[i] - mean) * (sorted[i] - mean) / (double)count;
    firn_log_line("Number of items: %" PRId64, count);
    firn_log_line("Min: %g Q1: %g Median: %g Q3: %g Max: %g", sorted[0], sorted[count / 4],
                  sorted[count / 2], sorted[count * 3 / 4], sorted[count - 1]);
    firn_log_line("Mean: %g Std: %g", mean, sqrt(variance));
}

static void choose_bins(const double *sorted, int64_t count, firn_histogram *h)
{
    h->lowest = isinf(h->lowest) ? fmin(sorted[0], h->highest) : h->lowest;
    h->highest = isinf(h->highest) ? fmax(sorted[count - 1], h->lowest) : h->highest;
    if (h->bin_count > 0)
        return;
    double width = 2 * (sorted[count * 3 / 4] - sorted[count / 4]) / cbrt((double)count);
    double wanted = width > 0 ? (h->highest - h->lowest) / width : sqrt((double)count);
    h->bin_count = h->highest > h->lowest ? (int)fmin(floor(wanted) + 1, FIRN_MOST_BINS) : 1;
}

/* The bins include their lower ends. Two more take what lies outside. */
static void fill_bins(const double *sorted, int64_t count, const firn_histogram *h, double *centres,
                      double *heights)
{
    double width = (h->highest - h->lowest) / h->bin_count;
    int64_t done = 0;
    for (int bin = 0; bin < h->bin_count + 2; bin++) {
        double start = bin == 0 ? -INFINITY : h->lowest + (bin - 1) * width;
        double end = bin > h->bin_count    ? INFINITY
                     : bin == h->bin_count ? h->highest
                                           : h->lowest + bin * width;
        int64_t first = h->cumulative ? 0 : done;
        while (done < count && sorted[done] < end)
            done++;
        centres[bin] = h->lowest + (bin - 0.5) * width;
        heights[bin] = (double)(done - first) * (h->in_percent ? 100.0 / (double)count : 1);
        firn_log_line("[%g, %g): %.*f", start, end, h->in_percent ? 2 : 0, heights[bin]);
    }
}

static firn_status draw(const double *sorted, int64_t count, const char *label,
                        const firn_histogram *h, const firn_table_output *output, firn_error *err)
{
    char *path = NULL;
    FIRN_TRY(
        firn_format(&path, err, "%.*s.eps", firn_path_stem_length(output->path), output->path));
    firn_table_output picture = {path, output->input_paths, output->input_count};
    firn_status status = firn_table_output_check(&picture, "", err);
    if (status == FIRN_OK) {
        double centres[FIRN_MOST_BINS + 2], heights[FIRN_MOST_BINS + 2];
        log_summary(sorted, count);
        fill_bins(sorted, count, h, centres, heights);
        firn_series bars = {
            .kind = FIRN_SERIES_BARS, .count = h->bin_count + 2, .x = centres, .y = heights};
        firn_chart chart = {.title = h->cumulative ? "Cumulative histogram" : "Histogram",
                            .x = {.label = label},
                            .y = {.label = h->in_percent ? "Rows (%)" : "Rows"},
                            .series = &bars,
                            .series_count = 1};
        status = firn_chart_write_eps(&chart, path, err);
    }
    if (status == FIRN_OK)
        firn_log_line(" Written: %s", path);
    free(path);
    return status;
}

firn_status firn_rows_histogram(const firn_table_file *file, const char *label,
                                firn_histogram histogram, const firn_table_output *output,
                                firn_error *err)
{
    double *values = NULL;
    int64_t count = 0, total = firn_table_row_count(file->table);
    firn_status status = firn_input_scores(file, label, &values, err);
    for (int64_t row = 0; status == FIRN_OK && row < total; row++)
        if (isfinite(values[row]))
            values[count++] = values[row];
    if (status == FIRN_OK && count == 0)
        status = firn_fail(err, FIRN_BAD_INPUT, "'%s' has no value of %s", file->path, label);
    if (status == FIRN_OK) {
        if (count < total)
            firn_log_note("%" PRId64 " values are not finite, and are left out", total - count);
        firn_sort_reals(values, count);
        choose_bins(values, count, &histogram);
        status = draw(values, count, label, &histogram, output, err);
    }
    free(values);
    return status;
}
