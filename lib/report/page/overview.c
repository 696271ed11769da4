#include "report/page/overview.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "report/columns.h"
#include "report/page/frame.h"
#include "report/page/page.h"
#include "report/page/parts.h"
#include "report/plot/markup.h"

/* The largest classes. Of a map's strip, the style sheet shows the middle tile. */
static void append_thumbnails(const firn_job *job, firn_text *page)
{
    enum { MOST = 4 };
    const firn_class_pictures *last = NULL, *end = job->pictures + job->class_count;
    for (int shown = 0; shown < MOST; shown++) {
        const firn_class_pictures *next = NULL;
        for (const firn_class_pictures *c = job->pictures; c < end; c++)
            if ((!last || c->particle_count < last->particle_count ||
                 (c->particle_count == last->particle_count && c > last)) &&
                (!next || c->particle_count > next->particle_count))
                next = c;
        if (!next)
            return;
        const firn_text *address = next->average.length ? &next->average : &next->surface;
        if (address->length > 0)
            firn_text_printf(page, "<img alt=\"Class %td\" title=\"Class %td\" src=\"%s\">",
                             next - job->pictures + 1, next - job->pictures + 1, address->bytes);
        last = next;
    }
}

/* "./" keeps a colon in the first name from making it an address elsewhere. */
static void append_link(const firn_overview_row *row, firn_text *page)
{
    if (*row->link) {
        firn_text_printf(page, "<a href=\"%s", *row->link == '/' ? "" : "./");
        for (const unsigned char *c = (const unsigned char *)row->link; *c; c++)
            firn_text_printf(page, isalnum(*c) || strchr("/._-", *c) ? "%c" : "%%%02X", *c);
        firn_text_printf(page, "\">");
    }
    firn_text_printf(page, "<b>");
    firn_markup_append(page, row->name);
    firn_text_printf(page, "</b>%s", *row->link ? "</a>" : "");
}

static void append_small(firn_text *page, const char *start, const char *words, size_t length)
{
    char line[200];
    snprintf(line, sizeof line, "%.*s", (int)length, words);
    firn_text_printf(page, "<small>%s", start);
    firn_markup_append(page, line);
    firn_text_printf(page, "%s</small>", length < sizeof line ? "" : "…");
}

static void append_input(const firn_job *job, firn_text *page)
{
    const char *input = strstr(firn_text_string(&job->commands), "--i ");
    if (!input)
        return;
    input += strlen("--i ");
    size_t length = strcspn(input, "\n");
    const char *next = memmem(input, length, " --", 3);
    append_small(page, "from ", input, next ? (size_t)(next - input) : length);
}

static void append_state(const firn_overview_row *row, firn_text *page)
{
    const firn_job *job = row->job;
    firn_page_heading heading = firn_page_heading_of(job);
    if (*row->progress) {
        firn_text_printf(page, "<span class=\"state %s\">", firn_page_state_style(job->state));
        firn_markup_append(page, row->progress);
        firn_text_printf(page, "</span>");
    } else {
        firn_page_state(page, &heading);
    }
    const firn_job_iteration *latest = firn_job_latest(job);
    if (latest && job->state != FIRN_JOB_FINISHED)
        firn_text_printf(page, "<small>at iteration %d</small>", latest->number);
    const char *message = firn_text_string(&job->message);
    if (*message)
        append_small(page, "", message, strcspn(message, "\n"));
    if (job->warnings.length > 0)
        firn_text_printf(page, "<small><em>with warnings</em></small>");
}

/* *of_halves is set if the figure is where the FSC of independent half maps falls below 0.143. */
static double resolution_of(const firn_job *job, bool *of_halves)
{
    const firn_job_iteration *latest = firn_job_latest(job);
    *of_halves = job->postprocess || (latest && latest->joined);
    if (job->postprocess)
        return firn_number_of(firn_star_find(job->postprocess, "general"), "rlnFinalResolution", 0);
    return latest ? latest->resolution_angstrom : NAN;
}

static void append_figures(firn_overview *overview, const firn_overview_row *row)
{
    const firn_job *job = row->job;
    firn_text *page = &overview->rows;
    bool of_halves = false;
    double angstrom = resolution_of(job, &of_halves);
    firn_text_printf(page, "<td>%s<td>%s<td>",
                     job->particle_count > 0 ? firn_page_count(job->particle_count).text : "",
                     firn_job_classifies(job) ? firn_page_count(job->class_count).text : "");
    firn_markup_append(page, job->kind == FIRN_JOB_CLASSES_2D ? "" : job->symmetry.text);
    firn_text_printf(page, "<td>");
    firn_markup_append(page, angstrom > 0 ? firn_page_angstrom(angstrom).text : row->resolution);
    if (angstrom > 0)
        firn_text_printf(page, "<small>%s</small>", of_halves ? "FSC 0.143" : "estimate");
    if (of_halves && angstrom > 0 &&
        (overview->best_angstrom == 0 || angstrom < overview->best_angstrom)) {
        overview->best_angstrom = angstrom;
        firn_text_free(&overview->best_name);
        firn_markup_append(&overview->best_name, row->name);
    }
    char date[32] = "";
    struct tm local;
    if (localtime_r(&(time_t){(time_t)row->written_s}, &local))
        strftime(date, sizeof date, "%Y-%m-%d %H:%M", &local);
    firn_text_printf(page, "<td>%s", date);
    if (firn_job_seconds(job) > 0)
        firn_text_printf(page, "<small>took %s</small>",
                         firn_describe_duration(firn_job_seconds(job)).text);
}

void firn_overview_add(firn_overview *overview, const firn_overview_row *row)
{
    firn_text *page = &overview->rows;
    overview->count++;
    overview->state_counts[row->job->state]++;
    firn_text_printf(page, "<tr><td class=\"words\">");
    append_link(row, page);
    append_small(page, "", row->title, strlen(row->title));
    append_input(row->job, page);
    firn_text_printf(page, "<td><div class=\"thumbs\">");
    if (row->job->pictures)
        append_thumbnails(row->job, page);
    firn_text_printf(page, "</div><td class=\"words\">");
    append_state(row, page);
    append_figures(overview, row);
    firn_text_printf(page, "\n");
}

firn_status firn_overview_write(const firn_overview *overview, const char *name, const char *path,
                                firn_error *err)
{
    const int *counts = overview->state_counts;
    firn_text page = {.failed = overview->rows.failed || overview->best_name.failed};
    firn_page_begin(&page, &(firn_page_heading){.title = FIRN_OVERVIEW_TITLE,
                                                .name = name,
                                                .state = FIRN_JOB_FINISHED,
                                                .stateless = true});
    firn_text_printf(&page, "<dl class=\"card\">\n");
    if (overview->best_angstrom > 0)
        firn_page_figure(&page, "Best resolution", firn_page_angstrom(overview->best_angstrom).text,
                         "%s", firn_text_string(&overview->best_name));
    firn_page_figure(&page, "Jobs", firn_page_count(overview->count).text, "the newest first");
    firn_page_figure(&page, "Finished", firn_page_count(counts[FIRN_JOB_FINISHED]).text, "%s", "");
    firn_page_figure(&page, "Not finished",
                     firn_page_count(counts[FIRN_JOB_RUNNING] + counts[FIRN_JOB_UNFINISHED]).text,
                     "%s", "");
    firn_page_figure(&page, "Failed or aborted",
                     firn_page_count(counts[FIRN_JOB_FAILED] + counts[FIRN_JOB_ABORTED]).text, "%s",
                     "");
    firn_text_printf(&page,
                     "</dl>\n<section class=\"card\"><div class=\"wide\"><table class=\"jobs\">\n"
                     "<tr><th class=\"words\">Job<th class=\"words\">Map, or largest classes"
                     "<th class=\"words\">State<th>Particles<th>Classes<th>Symmetry<th>Resolution"
                     "<th>Last written\n%s</table></div>\n<p class=\"note\">A job's name leads to "
                     "its own page, if it has one. <code>firn_report FOLDER</code> makes it.</p>"
                     "</section>\n",
                     firn_text_string(&overview->rows));
    return firn_page_end(&page, path, err);
}

void firn_overview_release(firn_overview *overview)
{
    firn_text_free(&overview->rows);
    firn_text_free(&overview->best_name);
}
