/* The analysis as tables of numbers, as plots and as a page. */
#include "tools/flex/analysis.h"

#include <stdio.h>

#include "base/file.h"
#include "report/page/frame.h"
#include "report/page/parts.h"
#include "report/page/scatter.h"
#include "tools/common/names.h"

/* ---- Tables ---- */

static void put_weights(const firn_flex_analysis *self, firn_writer *writer)
{
    firn_writer_printf(writer, "body rot tilt psi offset\n");
    for (int b = 0; b < self->bodies.count; b++) {
        const double *w = self->weights + (ptrdiff_t)b * FIRN_BODY_COORDINATES;
        firn_writer_printf(writer, "%d %e %e %e %e\n", b + 1, w[0], w[1], w[2], w[3]);
    }
}

static void put_vectors(const firn_flex_analysis *self, firn_writer *writer)
{
    static const char *const names[FIRN_BODY_COORDINATES] = {"rot", "tilt", "psi", "x", "y", "z"};
    for (int i = 0; i < self->width; i++)
        firn_writer_printf(writer, "%s-body-%d ", names[i % FIRN_BODY_COORDINATES],
                           i / FIRN_BODY_COORDINATES + 1);
    for (int i = 0; i < self->width * self->width; i++)
        firn_writer_printf(writer, "%c%e", i % self->width ? ' ' : '\n', self->vectors[i]);
    firn_writer_printf(writer, "\n");
}

static void put_scores(const firn_flex_analysis *self, firn_writer *writer)
{
    const char *const *images = firn_table_texts(self->particles, "rlnImageName");
    for (int64_t id = 0; id < self->count; id++) {
        firn_writer_printf(writer, "%s ", images[id]);
        for (int k = 0; k < self->width; k++)
            firn_writer_printf(writer, " %14g", self->scores[k * self->count + id]);
        firn_writer_printf(writer, "\n");
    }
}

static firn_status name_file(firn_flex_analysis *self, const char *ending, char **path,
                             firn_error *err)
{
    return firn_pool_format(&self->pool, path, err, "%s_%s", self->settings->output_root, ending);
}

static firn_status write_text(firn_flex_analysis *self, const char *ending,
                              void (*put)(const firn_flex_analysis *, firn_writer *),
                              firn_error *err)
{
    char *path = NULL;
    firn_writer *writer = NULL;
    FIRN_TRY(name_file(self, ending, &path, err));
    FIRN_TRY(firn_writer_open(path, &writer, err));
    put(self, writer);
    return firn_writer_commit(writer, err);
}

firn_status firn_flex_write_tables(firn_flex_analysis *self, firn_error *err)
{
    FIRN_TRY(write_text(self, "pca_weights.dat", put_weights, err));
    FIRN_TRY(write_text(self, "eigenvectors.dat", put_vectors, err));
    if (!self->settings->writes_scores)
        return FIRN_OK;
    return write_text(self, "projections_along_eigenvectors_all_particles.txt", put_scores, err);
}

/* ---- Plots ---- */

/* The caller fills in its x and y. */
static firn_status start_bars(firn_pool *pool, int count, double **x, double **y, firn_chart *chart,
                              firn_error *err)
{
    firn_series *bars = NULL;
    FIRN_TRY(FIRN_TAKE(pool, *x, count, err));
    FIRN_TRY(FIRN_TAKE(pool, *y, count, err));
    FIRN_TRY(FIRN_TAKE(pool, bars, 1, err));
    *bars = (firn_series){.kind = FIRN_SERIES_BARS, .count = count, .x = *x, .y = *y};
    *chart = (firn_chart){.series = bars, .series_count = 1};
    return FIRN_OK;
}

static firn_status chart_shares(firn_flex_analysis *self, firn_chart *chart, firn_error *err)
{
    double *x = NULL, *y = NULL;
    FIRN_TRY(start_bars(&self->pool, self->width, &x, &y, chart, err));
    for (int k = 0; k < self->width; k++) {
        x[k] = k + 1;
        y[k] = 100 * self->shares[k];
    }
    chart->x = (firn_chart_axis){.label = "Component", .scale = FIRN_SCALE_WHOLE};
    chart->y.label = "% of the variance";
    return FIRN_OK;
}

static firn_status write_histogram(firn_flex_analysis *self, int k, firn_chart *chart,
                                   firn_error *err)
{
    double *x = NULL, *y = NULL;
    char *title = NULL, *path = NULL, ending[48];
    FIRN_TRY(start_bars(&self->pool, self->settings->bin_count, &x, &y, chart, err));
    firn_chart_histogram(self->scores + k * self->count, self->count, self->settings->bin_count, x,
                         y);
    FIRN_TRY(firn_pool_format(&self->pool, &title, err, "Particles along component %d", k + 1));
    chart->title = title;
    chart->x.label = "Score (eigenvalue)";
    chart->y.label = "Particles";
    snprintf(ending, sizeof ending, "component%03d_histogram.eps", k + 1);
    FIRN_TRY(name_file(self, ending, &path, err));
    return firn_chart_write_eps(chart, path, err);
}

firn_status firn_flex_write_plots(firn_flex_analysis *self, firn_error *err)
{
    firn_chart *charts = NULL;
    char *path = NULL;
    FIRN_TRY(FIRN_TAKE(&self->pool, charts, self->width + 1, err));
    FIRN_TRY(chart_shares(self, &charts[0], err));
    charts[0].title = "What each component explains";
    FIRN_TRY(name_file(self, "eigenvalues.eps", &path, err));
    FIRN_TRY(firn_chart_write_eps(&charts[0], path, err));
    for (int k = 0; k < self->width; k++)
        FIRN_TRY(write_histogram(self, k, &charts[k + 1], err));
    FIRN_TRY(name_file(self, "logfile.pdf", &path, err));
    return firn_charts_write_pdf(charts, self->width + 1, path, err);
}

/* ---- The page ---- */

static firn_status append_results(firn_flex_analysis *self, firn_text *page, firn_error *err)
{
    static const char *const names[] = {"Component 1", "Component 2", "Component 3"};
    enum { SHOWN = sizeof names / sizeof *names };
    firn_plot_column axes[SHOWN];
    firn_chart shares;
    for (int k = 0; k < SHOWN; k++)
        axes[k] = (firn_plot_column){names[k], self->scores + k * self->count};
    firn_text_printf(page, "<dl class=\"card\">\n");
    firn_page_figure(page, "First component",
                     firn_page_number("%.1f%%", 100 * self->shares[0]).text, "of the variance");
    firn_page_figure(page, "Bodies", firn_page_count(self->bodies.count).text, "%d components",
                     self->width);
    firn_page_figure(page, "Particles", firn_page_count(self->count).text, "%s", "");
    firn_text_printf(page, "</dl>\n<div class=\"row\">");
    FIRN_TRY(chart_shares(self, &shares, err));
    firn_page_chart(page, "What each component explains", &shares);
    FIRN_TRY(
        firn_page_scatter(page, "The first two components", axes[0], axes[1], self->count, err));
    firn_text_printf(page, "</div>\n%s<div class=\"row\">", firn_text_string(&self->movies));
    for (int k = 0; k < SHOWN; k++)
        FIRN_TRY(firn_page_histogram(page, "The particles' scores", axes[k], self->count, err));
    firn_text_printf(page, "</div>\n");
    return FIRN_OK;
}

firn_status firn_flex_write_page(firn_flex_analysis *self, firn_error *err)
{
    char *path = NULL;
    firn_text page = {0};
    FIRN_TRY(name_file(self, "report.html", &path, err));
    firn_page_begin(&page, &(firn_page_heading){.title = "Motions of the bodies",
                                                .name = self->settings->output_root,
                                                .program = "firn " FIRN_VERSION,
                                                .state = FIRN_JOB_FINISHED});
    firn_status status = append_results(self, &page, err);
    if (status == FIRN_OK)
        return firn_page_end(&page, path, err);
    firn_text_free(&page);
    return status;
}
