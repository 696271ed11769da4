/* The classes: a card for each map, or the gallery of 2D averages. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "report/page/parts.h"
#include "report/page/viewer.h"

static const firn_class_pictures *pictures_of(const firn_job *job, int class_index)
{
    static const firn_class_pictures none;
    return job->pictures ? &job->pictures[class_index] : &none;
}

static firn_phrase share_of(const firn_job_class *figures)
{
    return firn_page_number(figures->share < 0.00095 ? "%.2f%%" : "%.1f%%", 100 * figures->share);
}

/* As "157 particles"; empty if they have not been counted. */
static firn_phrase particles_of(const firn_job *job, int class_index)
{
    firn_phrase phrase = {""};
    int64_t count = pictures_of(job, class_index)->particle_count;
    if (job->particles_path.length > 0)
        snprintf(phrase.text, sizeof phrase.text, "%.20s particle%s", firn_page_count(count).text,
                 count == 1 ? "" : "s");
    return phrase;
}

static const char *pick_style(const firn_job *job, int class_index)
{
    return firn_page_offers_choice(job) && job->pictures[class_index].particle_count > 0 ? "pick"
                                                                                         : "";
}

/* What the pictures show, or why there are none. */
static void append_note(const firn_job *job, firn_text *page)
{
    int width_px = 0;
    for (int c = 0; c < job->class_count && width_px == 0; c++)
        width_px = pictures_of(job, c)->width_px;
    firn_text_printf(page, "<p class=\"note\">");
    if (width_px == 0)
        firn_text_printf(page, job->state == FIRN_JOB_RUNNING ? "The pictures are still to come."
                                                              : "The maps are not in the folder.");
    else if (job->pixel_angstrom > 0)
        firn_text_printf(
            page, "Each square is %.0f Å wide%s.", width_px * job->pixel_angstrom,
            job->kind == FIRN_JOB_CLASSES_2D ? "" : ", and seen along the axis that it names");
    if (width_px > 0 && job->class_count > 1)
        firn_text_printf(page, " All are on one grey scale.");
    if (width_px > 0 && job->mask.outline.length > 0)
        firn_text_printf(page, " The yellow line is the mask at half height.");
    if (width_px > 0 && firn_job_classifies(job) && job->kind != FIRN_JOB_CLASSES_2D)
        firn_text_printf(page, " A difference is red where the class has more density, and blue "
                               "where it has less.");
    if (firn_page_offers_choice(job))
        firn_text_printf(page, " A share adds up probabilities, and a count has each particle in "
                               "its best class, as the STAR file does.");
    const firn_job_iteration *now = firn_job_latest(job);
    if (width_px > 0 && now && now->number != job->pictured_iteration)
        firn_text_printf(page, " <em>The pictures and counts are of iteration %d.</em>",
                         job->pictured_iteration);
    if (width_px > 0 && job->kind == FIRN_JOB_REFINEMENT && now && !now->joined)
        firn_text_printf(page, " This is the first half map.");
    firn_text_printf(page, "</p>\n");
}

/* ---- Maps ---- */

static void append_class_heading(const firn_job *job, int class_index, firn_text *page)
{
    const firn_job_iteration *now = firn_job_latest(job);
    const firn_job_class *figures = now ? &now->classes[class_index] : NULL;
    bool is_junk = job->findings.has_junk && class_index == job->class_count - 1;
    if (!figures || job->class_count == 1) {
        firn_text_printf(page, "<h2>Map</h2>\n");
    } else if (job->of_bodies) {
        firn_text_printf(page,
                         "<div class=\"head\"><h2>Body %d</h2><b class=\"end\">%s</b></div>\n"
                         "<small>Accuracy %s</small>\n",
                         class_index + 1, firn_page_angstrom(figures->resolution_angstrom).text,
                         firn_page_number("%.1f°", figures->accuracy_deg).text);
    } else {
        firn_text_printf(page, "<div class=\"head\">");
        firn_page_class_box(job, class_index, page);
        firn_text_printf(page,
                         "<h2>Class %d%s</h2><b class=\"end\">%s</b><b>%s</b>"
                         "</div>\n<small>",
                         class_index + 1, is_junk ? ": junk" : "", share_of(figures).text,
                         firn_page_angstrom(figures->resolution_angstrom).text);
        if (job->particles_path.length > 0)
            firn_text_printf(page, "%s, ", particles_of(job, class_index).text);
        firn_text_printf(page, "accuracy %s</small>\n",
                         firn_page_number("%.1f°", figures->accuracy_deg).text);
    }
    if (figures && isfinite(figures->rise_angstrom))
        firn_text_printf(page, "<small>Twist %.3f°, rise %.3f Å</small>\n", figures->twist_deg,
                         figures->rise_angstrom);
}

static void append_viewer(const firn_job *job, firn_text *page)
{
    firn_viewed_map *maps = NULL;
    firn_phrase *names = NULL;
    firn_error err;
    page->failed |= FIRN_ALLOCATE(maps, job->class_count, &err) != FIRN_OK ||
                    FIRN_ALLOCATE(names, job->class_count, &err) != FIRN_OK;
    firn_viewer viewer = {.title = job->class_count > 1 ? "All in 3D" : "In 3D",
                          .maps = maps,
                          .mask = &job->mask.packed,
                          .comparable = firn_job_classifies(job)};
    for (int c = 0; maps && names && c < job->class_count; c++) {
        const firn_class_pictures *pictures = pictures_of(job, c);
        if (job->class_count > 1)
            names[c] = firn_page_number(job->of_bodies ? "Body %.0f" : "Class %.0f", c + 1);
        maps[viewer.count++] = (firn_viewed_map){&pictures->packed, names[c].text, c + 1};
        viewer.width_angstrom =
            fmax(viewer.width_angstrom, pictures->width_px * job->pixel_angstrom);
    }
    firn_page_viewer(page, &viewer);
    free(maps);
    free(names);
}

static void append_map(const firn_job *job, int class_index, firn_text *page)
{
    const firn_class_pictures *pictures = pictures_of(job, class_index);
    firn_text_printf(page, "<section class=\"card class %s\" style=\"--tone:var(--c%d)\">",
                     pick_style(job, class_index), class_index % FIRN_CHART_COLOURS + 1);
    append_class_heading(job, class_index, page);
    firn_text_printf(page, "<div class=\"pictures\">\n");
    firn_page_strip(page, "Surface", "tinted", &pictures->surface);
    firn_page_outlined_strip(
        page, job->mask.outline.length ? "Slices through the mask" : "Central slices", "",
        &pictures->slices, &job->mask.outline);
    firn_page_strip(page, "Projections", "", &pictures->projections);
    if (job->class_count > 1)
        firn_page_views(page, &pictures->views);
    firn_page_strip(page, firn_page_number("Difference from class %.0f", job->base_class + 1).text,
                    "", &pictures->difference);
    firn_text_printf(page, "</div></section>\n");
}

static void append_maps(const firn_job *job, firn_text *page)
{
    if (job->class_count > 1)
        append_viewer(job, page);
    firn_text_printf(page, "<div class=\"classes%s\">\n", job->class_count > 4 ? " many" : "");
    if (job->class_count == 1)
        append_viewer(job, page);
    for (int c = 0; c < job->class_count; c++)
        append_map(job, c, page);
    firn_text_printf(page, "</div>\n");
    append_note(job, page);
}

/* ---- Averages ---- */

static int compare_shares(const void *first, const void *second, void *context)
{
    const firn_job_class *classes = context;
    int a = *(const int *)first, b = *(const int *)second;
    return classes[a].share == classes[b].share  ? a - b
           : classes[a].share > classes[b].share ? -1
                                                 : 1;
}

static void append_average(const firn_job *job, int class_index, firn_text *page)
{
    const firn_job_class *figures = &firn_job_latest(job)->classes[class_index];
    const firn_text *address = &pictures_of(job, class_index)->average;
    firn_text_printf(page, "<figure class=\"%s\"", pick_style(job, class_index));
    if (job->class_count <= FIRN_CHART_COLOURS)
        firn_text_printf(page, " style=\"--tone:var(--c%d)\"", class_index + 1);
    if (address->length > 0) {
        firn_text_printf(page, "><img alt=\"Class %d\" src=\"", class_index + 1);
        firn_text_append(page, address->bytes, address->length);
        firn_text_printf(page, "\">");
    } else {
        firn_text_printf(page, "><div class=\"blank\"></div>");
    }
    firn_page_class_box(job, class_index, page);
    firn_text_printf(
        page, "<i>%d</i><figcaption><b>%s</b>%s</figcaption><small>%s</small></figure>\n",
        class_index + 1, share_of(figures).text,
        firn_page_angstrom(figures->resolution_angstrom).text, particles_of(job, class_index).text);
}

static void append_gallery(const firn_job *job, firn_text *page)
{
    firn_job_class *classes = firn_job_latest(job)->classes;
    firn_error err;
    int *order = NULL, count = 0;
    if (FIRN_ALLOCATE(order, job->class_count, &err) != FIRN_OK) {
        page->failed = true;
        return;
    }
    for (int c = 0; c < job->class_count; c++)
        if (classes[c].share > 0 || pictures_of(job, c)->particle_count > 0)
            order[count++] = c;
    qsort_r(order, (size_t)count, sizeof *order, compare_shares, classes);
    firn_text_printf(page, "<section class=\"card\"><div class=\"head\"><h2>Class averages</h2>"
                           "<small>The largest first");
    if (count < job->class_count)
        firn_text_printf(page, "; %d empty", job->class_count - count);
    firn_text_printf(page, "</small></div>\n<div class=\"gallery%s\">\n",
                     count <= 24 ? " few" : "");
    for (int i = 0; i < count; i++)
        append_average(job, order[i], page);
    firn_text_printf(page, "</div>\n");
    append_note(job, page);
    firn_text_printf(page, "</section>\n");
    free(order);
}

void firn_page_classes(const firn_job *job, firn_text *page)
{
    if (job->kind == FIRN_JOB_CLASSES_2D && job->iteration_count > 0)
        append_gallery(job, page);
    else if (job->pictures || job->iteration_count > 0)
        append_maps(job, page);
    firn_page_chooser(job, page);
}
