/* The page of firn_variability. */
#include "report/page/page.h"
#include "base/log.h"
#include "report/page/movie.h"
#include "report/page/parts.h"
#include "report/page/scatter.h"
#include "report/page/viewer.h"
#include "report/pictures/difference.h"
#include "report/plot/markup.h"
#include "tools/variability/state.h"

/* Each of the first few components is plotted against each other, and a later one against the one
 * before it. */
enum { FULLY_PAIRED = 4 };

/* A mask may be smaller than the particle, and off its centre. */
static int shown_px(const firn_variability *v, int box_px)
{
    double share = v->diameter_angstrom / firn_variability_resolution(v, 1);
    return (int)fmin(box_px, ceil(1.1 * (v->given_mask ? fmax(share, 0.8) : share) * box_px));
}

static void append_name(const firn_variability *v, firn_text *page, const char *ending)
{
    const char *root = v->job->output_root;
    firn_text_printf(page, "<code>");
    firn_markup_append(page, root + firn_path_folder_length(root));
    firn_text_printf(page, "%s</code>", ending);
}

static firn_status append_change(firn_variability *v, int component, firn_error *err)
{
    const float *map = v->found.joined + component * v->set.voxel_count;
    firn_text address = {0};
    firn_map_window mean = {v->mean.map, v->set.box_px, shown_px(v, v->set.box_px),
                            v->job->component_count};
    firn_status status = firn_draw_change(&mean, map, &address, err);
    firn_page_strip(&v->component_cards, "Density that comes (red) and goes (blue)", "", &address);
    firn_text_free(&address);
    return status;
}

/* Only for a component that repeats. */
static firn_status append_viewer(firn_variability *v, int component, firn_error *err)
{
    int count = v->series.count;
    firn_packed_map packed[FIRN_MOST_FRAMES] = {0};
    firn_phrase names[FIRN_MOST_FRAMES];
    firn_viewed_map maps[FIRN_MOST_FRAMES];
    firn_map_window window = {NULL, v->set.box_px, shown_px(v, v->set.box_px),
                              count * firn_variability_repeat_count(v)};
    firn_status status = FIRN_OK;
    for (int i = 0; i < count && status == FIRN_OK; i++) {
        window.values = v->series.maps + i * v->set.voxel_count;
        names[i] = firn_page_number("%+.2f", v->series.coordinates[i]);
        maps[i] = (firn_viewed_map){&packed[i], names[i].text, 1 + component};
        status = firn_pack_map(&window, &packed[i], err);
    }
    char title[64];
    snprintf(title, sizeof title, "Component %d from any side", component + 1);
    if (status == FIRN_OK)
        firn_page_viewer(&v->viewer_cards,
                         &(firn_viewer){.title = title,
                                        .maps = maps,
                                        .count = count,
                                        .width_angstrom = window.shown_px * v->set.pixel_angstrom,
                                        .film = true});
    for (int i = 0; i < count; i++)
        firn_text_free(&packed[i].address);
    return status == FIRN_OK ? firn_text_check(&v->viewer_cards, err) : status;
}

firn_status firn_variability_draw_series(firn_variability *v, int component, firn_error *err)
{
    const firn_component_evidence *evidence = &v->found.evidence[component];
    firn_text *card = &v->component_cards;
    char ending[48];
    snprintf(ending, sizeof ending, "_component%03d_frame*.mrc", component + 1);
    firn_text_printf(card,
                     "<section class=\"card class %s\"><div class=\"head\"><b>Component %d</b>"
                     "<span class=\"state\">%s</span><small>Its halves correlate %.2f, where "
                     "chance reaches %.2f. Signal to noise %.2f.</small><small class=\"end\">",
                     evidence->repeats ? "finished" : "aborted", component + 1,
                     evidence->repeats ? "Repeats" : "Does not repeat", evidence->correlation,
                     evidence->chance, fmax(evidence->signal, 0));
    append_name(v, card, ending);
    firn_text_printf(card, "</small></div>\n%s<div class=\"pictures three\">\n",
                     evidence->repeats
                         ? ""
                         : "<p><em>Do not interpret this movie: particles that are sorted by noise "
                           "give maps that change too.</em></p>\n");
    firn_map_window first = {v->series.maps, v->set.box_px, shown_px(v, v->set.box_px),
                             v->job->component_count};
    FIRN_TRY(firn_page_movie(card, &first, v->series.count, err));
    FIRN_TRY(append_change(v, component, err));
    firn_text_printf(card, "</div></section>\n");
    FIRN_TRY(firn_text_check(card, err));
    return evidence->repeats ? append_viewer(v, component, err) : FIRN_OK;
}

static firn_status append_projections(firn_variability *v, const char *title, const float *map,
                                      firn_error *err)
{
    firn_class_pictures pictures = {0};
    firn_map_window window = {map, v->data.box_px, shown_px(v, v->data.box_px), 2};
    firn_status status = firn_draw_map(&window, &pictures, err);
    firn_page_strip(&v->variance_card, title, "", &pictures.projections);
    firn_class_pictures_release(&pictures);
    return status;
}

firn_status firn_variability_draw_variance(firn_variability *v, const float *deviation,
                                           const float *mask, firn_error *err)
{
    firn_text *card = &v->variance_card;
    firn_text_printf(card, "<section class=\"card\"><h2>Where the map varies</h2>\n<p>");
    if (mask) {
        firn_text_printf(card, "To classify or refine that part, use the mask ");
        append_name(v, card, "_variance_mask.mrc");
    } else {
        firn_text_printf(card, "No component repeats, so this shows noise, and there is no mask");
    }
    firn_text_printf(card, ".</p><div class=\"pictures\">\n");
    FIRN_TRY(append_projections(v, "Standard deviation, projected", deviation, err));
    if (mask)
        FIRN_TRY(append_projections(v, "Mask, projected", mask, err));
    firn_text_printf(card, "</div></section>\n");
    return firn_text_check(card, err);
}

static void append_selection(const firn_variability *v, firn_text *page)
{
    firn_text path = {0}, word = {0};
    firn_text_printf(&path, "%s_data.star", v->job->output_root);
    firn_text_append_shell_word(&word, firn_text_string(&path));
    firn_text_printf(page, "<section class=\"card\"><h2>To keep one end of a component</h2>"
                           "<pre>firn_select --i ");
    firn_markup_append(page, firn_text_string(&word));
    firn_text_printf(page, " --component 1 --minval 0.5 --o selected.star</pre></section>\n");
    page->failed |= path.failed || word.failed;
    firn_text_free(&path);
    firn_text_free(&word);
}

static void append_figures(const firn_variability *v, firn_text *page)
{
    char repeats[32];
    snprintf(repeats, sizeof repeats, "%d of %d", firn_variability_repeat_count(v),
             v->job->component_count);
    firn_text_printf(page, "<dl class=\"card\">\n");
    firn_page_figure(page, "Components", repeats, "repeat between the halves");
    firn_page_figure(page, "Particles", firn_page_count(v->data.particles->count).text, "%s",
                     v->symmetry->name);
    firn_page_figure(
        page, "Detail",
        firn_page_angstrom(firn_variability_resolution(v, v->population.last_shell)).text,
        "the finest that is used");
    firn_page_figure(page, "Region",
                     v->given_mask ? "Mask" : firn_page_number("%.0f Å", v->diameter_angstrom).text,
                     "%s", v->given_mask ? "as given" : "a sphere");
    firn_text_printf(page, "</dl>\n");
}

static firn_status append_charts(const firn_variability *v, firn_text *page, firn_error *err)
{
    const firn_particles *particles = v->data.particles;
    firn_phrase labels[FIRN_MOST_COMPONENTS];
    firn_plot_column axes[FIRN_MOST_COMPONENTS] = {{0}};
    char title[64];
    firn_text_printf(page, "<div class=\"row\">");
    for (int j = 0; j < v->job->component_count; j++) {
        labels[j] = firn_component_label(j);
        axes[j] =
            (firn_plot_column){labels[j].text, firn_table_reals(particles->table, labels[j].text)};
        snprintf(title, sizeof title, "Particles along component %d", j + 1);
        FIRN_TRY(firn_page_histogram(page, title, axes[j], particles->count, err));
    }
    firn_text_printf(page, "</div>\n<div class=\"row\">");
    for (int j = 1; j < v->job->component_count; j++) {
        for (int l = j < FULLY_PAIRED ? 0 : j - 1; l < j; l++) {
            snprintf(title, sizeof title, "Components %d and %d", l + 1, j + 1);
            FIRN_TRY(firn_page_scatter(page, title, axes[l], axes[j], particles->count, err));
        }
    }
    firn_text_printf(page, "</div>\n");
    return FIRN_OK;
}

firn_status firn_variability_draw_results(firn_variability *v, firn_error *err)
{
    firn_text *page = &v->page.own_results;
    append_figures(v, page);
    firn_text_append(page, v->component_cards.bytes, v->component_cards.length);
    FIRN_TRY(append_charts(v, page, err));
    if (v->found.evidence[0].repeats)
        append_selection(v, page);
    firn_text_printf(page, "<div class=\"row\">%s</div>\n", firn_text_string(&v->viewer_cards));
    firn_text_append(page, v->variance_card.bytes, v->variance_card.length);
    return firn_text_check(page, err);
}

void firn_variability_publish(firn_variability *v)
{
    firn_error err;
    if (firn_page_publish(&v->page, v->job->output_root, &err) != FIRN_OK)
        firn_log_warning("the job's page is not up to date: %s", err.message);
}
