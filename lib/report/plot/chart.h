/* Charts: one description, drawn as SVG, as an EPS file or as a page of a PDF.
 *
 *     firn_series curve = {.name = "Corrected", .count = shells, .x = per_angstrom, .y = fsc};
 *     firn_chart chart = {.title = "Fourier shell correlation",
 *                         .x = {.label = "Resolution (Å)", .scale = FIRN_SCALE_RESOLUTION},
 *                         .y = {.label = "FSC"},
 *                         .series = &curve, .series_count = 1};
 *     FIRN_TRY(firn_chart_write_eps(&chart, "fsc.eps", err));
 *
 * A chart borrows its arrays and texts, and every field may be left zero. Texts are UTF-8 and may
 * hold anything; EPS and PDF show what is beyond Latin-1 as "?". Points that are not finite are
 * left out, and break a line. */
#ifndef FIRN_REPORT_PLOT_CHART_H
#define FIRN_REPORT_PLOT_CHART_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/text.h"

typedef enum {
    FIRN_SCALE_LINEAR,
    FIRN_SCALE_WHOLE,              /* ticks at whole numbers only */
    FIRN_SCALE_RESOLUTION,         /* values in 1/Å, ticks in Å */
    FIRN_SCALE_RESOLUTION_SQUARED, /* values in 1/Å², ticks in Å: for a Guinier plot */
} firn_scale;

typedef struct {
    const char *label;
    firn_scale scale;
    double low, high; /* the range shown; that of the data unless low < high */
} firn_chart_axis;

typedef enum {
    FIRN_SERIES_LINE,
    FIRN_SERIES_DASHED,
    FIRN_SERIES_MARKED, /* a line with a dot at each point */
    FIRN_SERIES_POINTS, /* any number: those that would hide each other are drawn once */
    FIRN_SERIES_BARS,   /* from zero, centred on evenly spaced x */
    FIRN_SERIES_AREA,   /* filled down to zero; later series cover earlier ones */
} firn_series_kind;

enum { FIRN_CHART_COLOURS = 10, FIRN_CHART_GREY = -1 };

typedef struct {
    const char *name; /* in the legend; NULL for none */
    firn_series_kind kind;
    int colour; /* from 1, repeating after FIRN_CHART_COLOURS; 0: by its place in the chart */
    int64_t count;
    const double *x, *y;
    const double *shade; /* for points, optional: from 0 (dark blue) to 1 (yellow) */
} firn_series;

/* A thin line across the chart, such as the threshold of an FSC. */
typedef struct {
    const char *label;
    bool vertical; /* at a value of x, not of y */
    double value;
} firn_guide;

typedef struct {
    const char *title;
    firn_chart_axis x, y;
    const firn_series *series;
    int series_count;
    const firn_guide *guides;
    int guide_count;
} firn_chart;

/* Appends an <svg> element that scales to its container. Axes and text take the colour of the
 * text around it; the CSS variables --c1 to --c10 replace the colours of the series. */
void firn_chart_append_svg(const firn_chart *chart, firn_text *text);

FIRN_NODISCARD firn_status firn_chart_write_eps(const firn_chart *chart, const char *path,
                                                firn_error *err);

/* One page for each chart, of which there must be at least one. */
FIRN_NODISCARD firn_status firn_charts_write_pdf(const firn_chart *charts, int count,
                                                 const char *path, firn_error *err);

/* Sorts the finite values into equal bins over their range, as x and y of FIRN_SERIES_BARS. */
void firn_chart_histogram(const double *values, int64_t count, int bin_count, double *centres,
                          double *heights);

#endif
