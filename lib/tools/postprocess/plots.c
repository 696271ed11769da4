#include <stdio.h>

#include "base/log.h"
#include "report/plot/chart.h"
#include "tools/postprocess/steps.h"

enum { CURVE_COUNT = 4, BIN_COUNT = 50, FINE_BINS_PER_BIN = 100 };

firn_status firn_post_write_curve(const firn_post_job *job, const double *fsc, firn_error *err)
{
    firn_writer *writer = NULL;
    FIRN_TRY(firn_writer_open(job->paths[FIRN_POST_FSC_XML], &writer, err));
    firn_writer_printf(writer,
                       "<fsc title=\"firn %s FSC\" xaxis=\"Resolution (A-1)\" "
                       "yaxis=\"Correlation Coefficient\">\n",
                       job->mask ? "masked-corrected" : "unmasked");
    for (int j = 0; j <= job->grid.box_px / 2; j++)
        firn_writer_printf(writer,
                           "  <coordinate>\n    <x>%g</x>\n    <y>%g</y>\n  </coordinate>\n",
                           1 / firn_shell_angstrom(job->grid, j), fsc[j]);
    firn_writer_printf(writer, "</fsc>\n");
    FIRN_TRY(firn_writer_commit(writer, err));

    FIRN_TRY(firn_writer_open(job->paths[FIRN_POST_FSC_TEXT], &writer, err));
    for (int j = 0; j <= job->grid.box_px / 2; j++)
        firn_writer_printf(writer, "%g %g\n", 1 / firn_shell_angstrom(job->grid, j), fsc[j]);
    return firn_writer_commit(writer, err);
}

typedef struct {
    const char *label, *name;
} column;

static const column fsc_columns[CURVE_COUNT] = {
    {"rlnFourierShellCorrelationCorrected", "Corrected"},
    {"rlnFourierShellCorrelationUnmaskedMaps", "Unmasked"},
    {"rlnFourierShellCorrelationMaskedMaps", "Masked"},
    {"rlnCorrectedFourierShellCorrelationPhaseRandomizedMaskedMaps", "Masked, random phases"}};

static const column guinier_columns[CURVE_COUNT] = {{"rlnLogAmplitudesOriginal", "Original"},
                                                    {"rlnLogAmplitudesMTFCorrected", "Without MTF"},
                                                    {"rlnLogAmplitudesWeighted", "FSC-weighted"},
                                                    {"rlnLogAmplitudesSharpened", "Sharpened"}};

/* The columns that the table has, each up to the -99 that ends it. Gives their number. */
static int series_of(const firn_table *table, const char *x_label, const column *columns,
                     firn_series *series)
{
    int count = 0;
    for (int i = 0; i < CURVE_COUNT; i++) {
        const double *y = firn_table_reals(table, columns[i].label);
        int64_t rows = firn_table_row_count(table);
        while (y && rows > 1 && y[rows - 1] <= -99)
            rows--;
        if (y)
            series[count++] = (firn_series){.name = columns[i].name,
                                            .colour = i + 1,
                                            .count = rows - 1,
                                            .x = firn_table_reals(table, x_label) + 1,
                                            .y = y + 1};
    }
    return count;
}

firn_status firn_post_write_plots(const firn_post_job *job, firn_error *err)
{
    const firn_table *general = firn_star_find(job->star, "general");
    char titles[2][80];
    snprintf(titles[0], sizeof titles[0], "Final resolution: %.2f Å",
             *firn_table_reals(general, "rlnFinalResolution"));
    snprintf(titles[1], sizeof titles[1], "Guinier plot, B = %.1f Å²",
             *firn_table_reals(general, "rlnBfactorUsedForSharpening"));
    firn_series curves[CURVE_COUNT], amplitudes[CURVE_COUNT];
    firn_guide threshold = {.label = "0.143", .value = FIRN_FSC_THRESHOLD};
    const firn_chart charts[2] = {
        {.title = titles[0],
         .x = {.label = "Resolution (Å)", .scale = FIRN_SCALE_RESOLUTION},
         .y = {.label = "Fourier shell correlation"},
         .series = curves,
         .series_count =
             series_of(firn_star_find(job->star, "fsc"), "rlnResolution", fsc_columns, curves),
         .guides = &threshold,
         .guide_count = 1},
        {.title = titles[1],
         .x = {.label = "Resolution (Å)", .scale = FIRN_SCALE_RESOLUTION_SQUARED},
         .y = {.label = "ln(mean amplitude)"},
         .series = amplitudes,
         .series_count = series_of(firn_star_find(job->star, "guinier"), "rlnResolutionSquared",
                                   guinier_columns, amplitudes)}};
    FIRN_TRY(firn_chart_write_eps(&charts[0], job->paths[FIRN_POST_FSC_PLOT], err));
    FIRN_TRY(firn_chart_write_eps(&charts[1], job->paths[FIRN_POST_GUINIER_PLOT], err));
    return firn_charts_write_pdf(charts, 2, job->paths[FIRN_POST_LOGFILE], err);
}

/* From a finer histogram, which is exact to the digits shown and needs no sorting. */
static void log_quartiles(const char *place, const double *values, int64_t count)
{
    enum { BINS = BIN_COUNT * FINE_BINS_PER_BIN };
    double centres[BINS], heights[BINS], marks[5] = {0}, below = 0;
    firn_chart_histogram(values, count, BINS, centres, heights);
    for (int bin = 0, quarter = 0; bin < BINS; bin++) {
        below += heights[bin];
        while (quarter < 5 && below > 0 && 4 * below >= quarter * (double)count)
            marks[quarter++] = centres[bin];
    }
    firn_log_line(" %s (A): Min: %.2f Q1: %.2f Median: %.2f Q3: %.2f Max: %.2f", place, marks[0],
                  marks[1], marks[2], marks[3], marks[4]);
}

/* Doppio draws its histogram from these lines, and needs the two open bins of RELION's. */
static void log_bins(const double *centres, const double *heights)
{
    double half = (centres[1] - centres[0]) / 2;
    firn_log_line("[-INF, %g): 0", centres[0] - half);
    for (int bin = 0; bin < BIN_COUNT; bin++)
        firn_log_line("[%g, %g): %.0f", centres[bin] - half, centres[bin] + half, heights[bin]);
    firn_log_line("[%g, +INF]: 0", centres[BIN_COUNT - 1] + half);
}

static bool is_counted(const firn_post_job *job, int64_t voxel)
{
    return (!job->mask || job->mask[voxel] > 0.5f) && job->local_resolution[voxel] > 0;
}

firn_status firn_post_write_histogram(const firn_post_job *job, firn_error *err)
{
    int64_t voxels = firn_cube(job->grid.box_px), count = 0;
    for (int64_t i = 0; i < voxels; i++)
        count += is_counted(job, i);
    double *values = NULL, centres[BIN_COUNT], heights[BIN_COUNT];
    FIRN_TRY(FIRN_ALLOCATE(values, count, err));
    for (int64_t i = 0, next = 0; i < voxels; i++)
        if (is_counted(job, i))
            values[next++] = job->local_resolution[i];
    if (count > 0)
        log_quartiles(job->mask ? "Within the mask" : "Within the spheres", values, count);
    else if (job->mask)
        firn_log_warning("no voxel where '%s' is above 0.5 has a local resolution", job->mask_path);
    firn_chart_histogram(values, count, BIN_COUNT, centres, heights);
    free(values);
    log_bins(centres, heights);
    if (!job->mask)
        return FIRN_OK;

    firn_series bars = {.kind = FIRN_SERIES_BARS, .count = BIN_COUNT, .x = centres, .y = heights};
    firn_chart chart = {.title = "Local resolution within the mask",
                        .x = {.label = "Resolution (Å)"},
                        .y = {.label = "Voxels"},
                        .series = &bars,
                        .series_count = 1};
    FIRN_TRY(firn_chart_write_eps(&chart, job->paths[FIRN_POST_HISTOGRAM_PLOT], err));
    return firn_charts_write_pdf(&chart, 1, job->paths[FIRN_POST_HISTOGRAM_PDF], err);
}
