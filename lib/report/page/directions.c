#include "report/page/directions.h"

#include <string.h>

#include "report/columns.h"
#include "report/directions.h"
#include "report/page/parts.h"
#include "report/plot/markup.h"

void firn_page_views_figure(const firn_star *star, firn_text *page)
{
    const char *verdict = firn_directions_verdict(star);
    if (!verdict)
        return;
    double factor =
        firn_number_of(firn_star_find(star, "views"), "firnSamplingCompensationFactor", 0);
    firn_page_figure(page, "Sampling compensation", firn_page_number("%.2f", factor).text,
                     "%s views", verdict);
}

static void append_verdict(const firn_table *views, const char *verdict, firn_text *page)
{
    firn_text_printf(page, "<section class=\"card alert %s\"><h2>Views: %s</h2><p>",
                     strcmp(verdict, "Even") == 0 ? "finished" : "warning", verdict);
    firn_markup_append(page, firn_text_of(views, "firnViewsSummary", 0));
    firn_text_printf(
        page,
        "</p><p>The %s FSC in cones of ±%d° reaches %s in the best direction and %s in the "
        "worst.</p>"
        "<p class=\"note\">Some spread is chance, and a long particle or a helix has better and "
        "worse directions whatever its views are.</p></section>\n",
        firn_number_of(views, "firnDirectionalFscIsMasked", 0) == 1 ? "masked" : "unmasked",
        FIRN_CONE_HALF_ANGLE_DEG,
        firn_page_angstrom(firn_number_of(views, "firnBestDirectionalResolution", 0)).text,
        firn_page_angstrom(firn_number_of(views, "firnWorstDirectionalResolution", 0)).text);
}

static void append_histogram(const firn_table *directions, firn_text *page)
{
    enum { BINS = 8, MOST_DIRECTIONS = 1000 };
    double values[MOST_DIRECTIONS], centres[BINS], heights[BINS];
    int64_t count = firn_least(firn_rows_of(directions), MOST_DIRECTIONS);
    if (count == 0)
        return;
    for (int64_t i = 0; i < count; i++)
        values[i] = firn_number_of(directions, "firnDirectionalResolution", i);
    firn_chart_histogram(values, count, BINS, centres, heights);
    for (int bin = 0; bin < BINS; bin++)
        heights[bin] *= 100 / (double)count;
    firn_series bars = {.kind = FIRN_SERIES_BARS, .count = BINS, .x = centres, .y = heights};
    firn_page_chart(page, "Resolution by direction",
                    &(firn_chart){.x = {.label = "Resolution (Å)"},
                                  .y = {.label = "% of directions"},
                                  .series = &bars,
                                  .series_count = 1});
}

void firn_page_directions(const firn_star *star, firn_text *page)
{
    static const firn_page_curve curves[FIRN_PAGE_CURVES] = {
        {"firnFscBestDirection", "Best", FIRN_SERIES_DASHED, 3},
        {"firnFscWorstDirection", "Worst", FIRN_SERIES_DASHED, 2},
        {"firnFscAllDirections", "All directions", FIRN_SERIES_LINE, 1},
    };
    const char *verdict = firn_directions_verdict(star);
    if (!verdict)
        return;
    firn_text_printf(page, "<div class=\"row\">");
    append_verdict(firn_star_find(star, "views"), verdict, page);
    firn_page_curves(firn_star_find(star, "directional_fsc"), "rlnResolution", curves, 0, -2,
                     (firn_chart){.title = "Directional FSC",
                                  .x = {.label = "Resolution (Å)", .scale = FIRN_SCALE_RESOLUTION},
                                  .y = {.label = "FSC", .low = -0.2, .high = 1.02},
                                  .guides = &(firn_guide){"0.143", false, 0.143},
                                  .guide_count = 1},
                     page);
    append_histogram(firn_star_find(star, "directions"), page);
    firn_text_printf(page, "</div>\n");
}
