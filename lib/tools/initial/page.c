#include "tools/initial/page.h"

#include "report/columns.h"
#include "report/page/parts.h"
#include "report/page/viewer.h"

void firn_starts_append_table(const firn_star *star, const char *folder, firn_text *page)
{
    const firn_table *table = firn_star_find(star, "starts");
    firn_text_printf(
        page, "<section class=\"card\"><h2>Starts, the likeliest first</h2><div class=\"wide\">"
              "<table><tr><th>Start</th><th>Log-likelihood</th><th>Resolution</th>"
              "<th>Agreement</th><th></th></tr>\n");
    for (int64_t row = 0; row < firn_rows_of(table); row++) {
        int number = (int)firn_number_of(table, "firnStart", row);
        double agreement = firn_number_of(table, "firnAgreement", row);
        bool mirrored = firn_number_of(table, "firnIsMirrored", row) > 0;
        firn_text_printf(
            page,
            "<tr><td><a href=\"%sTrial%02d/report.html\">%d</a></td><td>%.1f</td>"
            "<td>%s</td><td>%.2f</td><td>%s</td></tr>\n",
            folder, number, number, firn_number_of(table, "firnRelativeLogLikelihood", row),
            firn_page_angstrom(firn_number_of(table, "rlnEstimatedResolution", row)).text,
            agreement,
            row == 0                           ? "<b>best</b>"
            : agreement < FIRN_LEAST_AGREEMENT ? "<em>differs</em>"
            : mirrored                         ? "agrees, mirrored"
                                               : "agrees");
    }
    firn_text_printf(page,
                     "</table></div><p class=\"note\">The log-likelihood is that of one particle, "
                     "against the best start. The agreement is the mean FSC with the best after "
                     "alignment, without the spherical average. From %.1f on, it is the same "
                     "structure.</p></section>\n",
                     FIRN_LEAST_AGREEMENT);
}

void firn_match_append_chart(const firn_match *match, firn_text *page)
{
    enum { BINS = 30 };
    double centres[BINS], heights[BINS];
    firn_chart_histogram(match->sample, match->count, BINS, centres, heights);
    firn_series bars = {.kind = FIRN_SERIES_BARS, .count = BINS, .x = centres, .y = heights};
    firn_guide limit = {"noise", true, FIRN_LEAST_MATCH};
    double highest = fmax(1.05 * match->sample[match->count - 1], 2 * FIRN_LEAST_MATCH);
    firn_page_chart(page, "How well each particle matches the other half's map",
                    &(firn_chart){.x = {.label = "Deviations of the noise", .high = highest},
                                  .y = {.label = "Particles of a sample"},
                                  .series = &bars,
                                  .series_count = 1,
                                  .guides = &limit,
                                  .guide_count = 1});
}

static void append_maps(const firn_starts *all, firn_text *page)
{
    enum { MOST = 8 };
    firn_packed_map packed[MOST] = {0};
    firn_viewed_map maps[MOST];
    firn_phrase names[MOST];
    int count = all->count < MOST ? all->count : MOST, box_px = all->grid.box_px;
    firn_error err;
    for (int i = 0; i < count; i++) {
        const firn_start *start = &all->starts[i];
        firn_map_window window = {start->aligned ? start->aligned : start->map, box_px, box_px,
                                  count};
        page->failed |= firn_pack_map(&window, &packed[i], &err) != FIRN_OK;
        names[i] = firn_page_number("Start %.0f", start->number);
        maps[i] = (firn_viewed_map){&packed[i], names[i].text,
                                    start->agreement >= FIRN_LEAST_AGREEMENT ? 1 : 2};
    }
    firn_page_viewer(page, &(firn_viewer){.title = "The likeliest starts, aligned; blue ones agree",
                                          .maps = maps,
                                          .count = count,
                                          .width_angstrom = box_px * all->grid.pixel_angstrom,
                                          .comparable = true});
    for (int i = 0; i < count; i++)
        firn_text_free(&packed[i].address);
}

void firn_starts_append_results(const firn_starts *all, firn_text *page)
{
    firn_text_printf(page, "<dl class=\"card\">\n");
    firn_page_figure(page, "Starts that agree",
                     firn_page_count(firn_starts_count_agreeing(all) + 1).text,
                     "of %d, with the best", all->count);
    firn_page_figure(page, "Match", firn_page_number("%.1f σ", all->match.whole).text,
                     "noise stays below %.1f", FIRN_LEAST_MATCH);
    firn_page_figure(page, "Match of features",
                     firn_page_number("%.1f σ", all->match.features).text,
                     "a wrong shell stays below %.1f", FIRN_LEAST_MATCH_OF_FEATURES);
    if (all->match_without_symmetry != 0)
        firn_page_figure(page, "Without symmetry",
                         firn_page_number("%.1f σ", all->match_without_symmetry).text, "%s",
                         "higher if the symmetry is wrong");
    firn_text_printf(page, "</dl>\n");
    append_maps(all, page);

    firn_star *star = NULL;
    firn_error err;
    page->failed |= firn_star_create(&star, &err) != FIRN_OK;
    if (!star)
        return;
    firn_starts_tabulate(all, star);
    firn_text_printf(page, "<div class=\"row\">");
    firn_starts_append_table(star, "", page);
    firn_match_append_chart(&all->match, page);
    firn_text_printf(page, "</div>\n");
    firn_star_free(star);
}
