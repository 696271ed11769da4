#include "report/page/parts.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "report/columns.h"
#include "report/plot/markup.h"

firn_phrase firn_page_number(const char *format, double value)
{
    firn_phrase phrase = {"–"};
    if (fabs(value) < 1e12)
        snprintf(phrase.text, sizeof phrase.text, format, value);
    return phrase;
}

firn_phrase firn_page_angstrom(double angstrom)
{
    return firn_page_number(angstrom < 9.995 ? "%.2f Å" : "%.1f Å", angstrom);
}

firn_phrase firn_page_count(int64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, count), used = 0;
    firn_phrase phrase = {0};
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            phrase.text[used++] = ',';
        phrase.text[used++] = digits[i];
    }
    return phrase;
}

void firn_page_figure(firn_text *page, const char *title, const char *value, const char *note, ...)
{
    firn_text_printf(page, "<div><dt>%s</dt><dd><b>", title);
    firn_markup_append(page, value);
    firn_text_printf(page, "</b><small>");
    va_list arguments;
    va_start(arguments, note);
    firn_text_vprintf(page, note, arguments);
    va_end(arguments);
    firn_text_printf(page, "</small></dd></div>\n");
}

void firn_page_resolution_figure(const firn_job *job, double angstrom, const char *criterion,
                                 firn_text *page)
{
    double shell = job->box_px * job->pixel_angstrom / angstrom;
    firn_page_figure(
        page, "Resolution", firn_page_angstrom(angstrom).text, "%s%s", criterion,
        job->box_px > 0 && shell > firn_job_shell_count(job) - 2.5 ? ", <em>at Nyquist</em>" : "");
}

void firn_page_chart(firn_text *page, const char *title, const firn_chart *chart)
{
    firn_text_printf(page, "<section class=\"card\"><h2>%s</h2>\n", title);
    firn_chart_append_svg(chart, page);
    firn_text_printf(page, "</section>\n");
}

void firn_page_curves(const firn_table *table, const char *x_label,
                      const firn_page_curve curves[FIRN_PAGE_CURVES], int first, double least,
                      firn_chart chart, firn_text *page)
{
    int64_t rows = firn_rows_of(table);
    firn_error err;
    double *values = NULL;
    if (FIRN_ALLOCATE(values, (FIRN_PAGE_CURVES + 1) * rows, &err) != FIRN_OK) {
        page->failed = true;
        return;
    }
    for (int64_t row = 0; row < rows; row++)
        values[row] = row < first ? NAN : firn_number_of(table, x_label, row);
    firn_series series[FIRN_PAGE_CURVES];
    chart.series = series;
    for (const firn_page_curve *c = curves; c < curves + FIRN_PAGE_CURVES && c->label && rows > 0;
         c++) {
        if (!firn_table_has(table, c->label))
            continue;
        double *y = values + (chart.series_count + 1) * rows;
        for (int64_t row = 0; row < rows; row++) {
            y[row] = firn_number_of(table, c->label, row);
            y[row] = y[row] > least ? y[row] : NAN;
        }
        series[chart.series_count++] =
            (firn_series){c->name, c->kind, c->colour, rows, values, y, NULL};
    }
    const char *title = chart.title;
    chart.title = NULL;
    if (chart.series_count > 0)
        firn_page_chart(page, title, &chart);
    free(values);
}

void firn_page_strip(firn_text *page, const char *title, const char *style,
                     const firn_text *address)
{
    firn_page_outlined_strip(page, title, style, address, &(firn_text){0});
}

void firn_page_outlined_strip(firn_text *page, const char *title, const char *style,
                              const firn_text *address, const firn_text *outline)
{
    if (address->length == 0)
        return;
    firn_text_printf(page,
                     "<figure><figcaption>%s</figcaption><div class=\"strip %s\">"
                     "<img alt=\"%s\" src=\"",
                     title, style, title);
    firn_text_append(page, address->bytes, address->length);
    firn_text_printf(page,
                     "\">%s<i data-axes=\"x→ y↑\">z</i><i data-axes=\"x→ z↑\">y</i>"
                     "<i data-axes=\"y→ z↑\">x</i></div></figure>\n",
                     firn_text_string(outline));
}

/* The ellipse has the half axes 112 and 56 about (154, 65), as the style sheet places it. */
void firn_page_views(firn_text *page, const firn_text *address)
{
    if (address->length == 0)
        return;
    firn_text_printf(page, "<figure><figcaption>Views</figcaption><div class=\"views\">"
                           "<div class=\"globe\"><img alt=\"Views\" src=\"");
    firn_text_append(page, address->bytes, address->length);
    firn_text_printf(
        page,
        "\"><svg viewBox=\"0 0 300 150\"><path d=\"M42 65H266M154 9V121M64 31.8H244M64 98.2H244"
        "M154 9A56 56 0 0 0 154 121A56 56 0 0 0 154 9\"/>"
        "<text x=\"8\" y=\"65\" transform=\"rotate(-90 8 65)\">Tilt</text>");
    static const struct {
        int x, y, degrees;
    } ticks[] = {{27, 13, 0},     {27, 36, 45},   {27, 69, 90},  {27, 102, 135}, {27, 122, 180},
                 {46, 135, -180}, {98, 135, -90}, {154, 135, 0}, {210, 135, 90}, {266, 135, 180}};
    for (size_t i = 0; i < sizeof ticks / sizeof *ticks; i++)
        firn_text_printf(page, "<text x=\"%d\" y=\"%d\">%s%d°</text>", ticks[i].x, ticks[i].y,
                         ticks[i].degrees < 0 ? "−" : "", abs(ticks[i].degrees));
    firn_text_printf(page, "<text x=\"154\" y=\"147\">Rot, at the equator</text></svg></div>");
    firn_page_colour_key(page, FIRN_RAMP_DARK_LIGHT, (const char *const[]){"¼", "even", "4×"});
    firn_text_printf(page, "</div></figure>\n");
}

void firn_page_colour_key(firn_text *page, firn_ramp ramp, const char *const labels[3])
{
    firn_text_printf(page, "<div class=\"key\"><div style=\"background:linear-gradient(90deg");
    for (int stop = 0; stop < FIRN_RAMP_STOPS; stop++)
        firn_text_printf(page, ",#%06x", firn_ramp_rgb(ramp, stop / (FIRN_RAMP_STOPS - 1.0)));
    firn_text_printf(page, ")\"></div><span>%s</span><span>%s</span><span>%s</span></div>\n",
                     labels[0], labels[1], labels[2]);
}
