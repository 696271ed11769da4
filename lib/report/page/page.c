/* What every kind of job shows. */
#include "report/page/page.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "report/page/directions.h"
#include "report/page/parts.h"
#include "report/plot/markup.h"

static const char *kind_name(const firn_job *job)
{
    static const char *const names[] = {
        [FIRN_JOB_CLASSIFICATION] = "Classification", [FIRN_JOB_CLASSES_2D] = "2D classification",
        [FIRN_JOB_CLASSES_3D] = "3D classification",  [FIRN_JOB_REFINEMENT] = "3D auto-refinement",
        [FIRN_JOB_POSTPROCESS] = "Post-processing",
    };
    if (job->own_title)
        return job->own_title;
    if (job->of_bodies)
        return "Multi-body refinement";
    if (job->finds_states)
        return "Automatic 3D classification";
    if (strstr(firn_text_string(&job->commands), " --denovo_3dref"))
        return "Initial model";
    return job->local.median_angstrom > 0 && !job->postprocess ? "Local resolution"
                                                               : names[job->kind];
}

static bool has_ended_unconverged(const firn_job *job)
{
    const firn_job_iteration *latest = firn_job_latest(job);
    return job->state == FIRN_JOB_FINISHED && job->kind == FIRN_JOB_REFINEMENT && latest &&
           !latest->joined;
}

firn_page_heading firn_page_heading_of(const firn_job *job)
{
    return (firn_page_heading){.title = kind_name(job),
                               .name = firn_text_string(&job->name),
                               .program = firn_text_string(&job->program),
                               .state = job->state,
                               .doubt =
                                   has_ended_unconverged(job) ? "Not converged" : job->own_doubt};
}

static void append_element(firn_text *page, const char *tag, const char *text, size_t length)
{
    firn_text words = {0};
    while (length > 0 && text[length - 1] == '\n')
        length--;
    firn_text_append(&words, text, length);
    firn_text_printf(page, "<%s>", tag);
    firn_markup_append(page, firn_text_string(&words));
    firn_text_printf(page, "</%s>", tag);
    page->failed |= words.failed;
    firn_text_free(&words);
}

static void append_warnings(const firn_job *job, firn_text *page)
{
    enum { SHOWN_AT_ONCE = 3 };
    static const char next_mark[] = "\nWARNING: ";
    const char *warning = strstr(firn_text_string(&job->warnings), next_mark + 1);
    if (!warning)
        return;
    firn_text_printf(page, "<section class=\"card alert warning\"><h2>Warnings</h2>\n");
    int count = 0;
    for (; warning; count++) {
        if (count == SHOWN_AT_ONCE)
            firn_text_printf(page, "<details><summary>More warnings</summary>\n");
        warning += strlen(next_mark + 1);
        const char *end = strstr(warning, next_mark);
        append_element(page, "pre", warning, end ? (size_t)(end - warning) : strlen(warning));
        warning = end ? end + 1 : NULL;
    }
    firn_text_printf(page, "%s</section>\n", count > SHOWN_AT_ONCE ? "</details>" : "");
}

static const firn_star *directions_of(const firn_job *job)
{
    return job->postprocess ? job->postprocess : job->views;
}

static void append_figures(const firn_job *job, firn_text *page)
{
    if (job->box_px == 0 && !job->postprocess) {
        if (job->state == FIRN_JOB_RUNNING)
            firn_text_printf(page, "<p class=\"card\">The first results are still to come.</p>\n");
        return;
    }
    firn_text_printf(page, "<dl class=\"card\">\n");
    if (job->kind == FIRN_JOB_POSTPROCESS)
        firn_page_postprocess_figures(job, page);
    else
        firn_page_refinement_figures(job, page);
    firn_page_views_figure(directions_of(job), page);
    if (job->box_px > 0 && job->pixel_angstrom > 0)
        firn_page_figure(page, "Box", firn_page_number("%.0f px", job->box_px).text,
                         "%.4g Å a pixel", job->pixel_angstrom);
    if (firn_job_seconds(job) > 0)
        firn_page_figure(page, "Time", firn_describe_duration(firn_job_seconds(job)).text, "%s",
                         job->state == FIRN_JOB_RUNNING ? "so far" : "");
    firn_text_printf(page, "</dl>\n");
}

/* For the names in a refinement's log. */
static const char *stage_title(const char *name)
{
    static const char *const titles[][2] = {
        {"start", "Start"},
        {"read", "Reading"},
        {"references", "References"},
        {"accuracy", "Accuracy"},
        {"image_wait", "Waiting for images"},
        {"prepare", "Preparation"},
        {"coarse", "Coarse search"},
        {"fine", "Fine search"},
        {"backproject", "Back-projection"},
        {"expect_other", "Rest of expectation"},
        {"exchange", "Exchange of sums"},
        {"maximise", "Maximisation"},
        {"write_wait", "Waiting for the disk"},
    };
    for (size_t i = 0; i < sizeof titles / sizeof *titles; i++)
        if (strcmp(name, titles[i][0]) == 0)
            return titles[i][1];
    return name;
}

static void append_stages(const firn_job *job, firn_text *page)
{
    double total_s = firn_job_seconds(job), longest_s = 0;
    if (total_s == 0)
        return;
    for (int s = 0; s < job->stage_count; s++)
        longest_s = fmax(longest_s, job->stages[s].seconds);
    firn_text_printf(page,
                     "<section class=\"card\"><h2>Time by stage</h2><div class=\"stages\">\n");
    for (const firn_job_stage *s = job->stages; s < job->stages + job->stage_count; s++) {
        if (s->seconds < 0.0005 * total_s)
            continue;
        firn_text_printf(page, "<span>");
        firn_markup_append(page, stage_title(s->name.text));
        firn_text_printf(page,
                         "</span><span class=\"bar\"><span style=\"width:%.1f%%\"></span></span>"
                         "<b>%s</b><small>%.0f%%</small>\n",
                         100 * s->seconds / longest_s, firn_describe_duration(s->seconds).text,
                         100 * s->seconds / total_s);
    }
    firn_text_printf(page, "</div></section>\n");
}

static void append_commands(const firn_job *job, firn_text *page)
{
    if (job->commands.length == 0)
        return;
    firn_text_printf(page, "<section class=\"card\"><h2>Command</h2>\n");
    for (const char *rest = job->commands.bytes; *rest; rest += *rest == '\n') {
        firn_text_printf(page, "<pre>");
        /* An option and its value stay on one line. */
        for (const char *end = strchrnul(rest, '\n'); rest < end;) {
            const char *next = memmem(rest, (size_t)(end - rest), " --", 3);
            next = next ? next + 1 : end;
            append_element(page, "span", rest, (size_t)(next - rest));
            rest = next;
        }
        firn_text_printf(page, "</pre>\n");
    }
    firn_text_printf(page, "</section>\n");
}

static void append_results(const firn_job *job, firn_text *page)
{
    bool refines = job->iteration_count > 0;
    firn_text_printf(page, "<div class=\"row\">");
    if (refines)
        firn_page_progress_charts(job, page);
    else
        firn_page_postprocess_charts(job, page);
    firn_text_printf(page, "</div>\n");
    firn_page_local_resolution(job, page);
    firn_page_states(job, page);
    firn_page_classes(job, page);
    firn_page_directions(directions_of(job), page);
    firn_text_printf(page, "<div class=\"row\">");
    if (refines)
        firn_page_detail_charts(job, page);
    append_stages(job, page);
    firn_text_printf(page, "</div>\n");
    if (refines)
        firn_page_iteration_table(job, page);
}

firn_status firn_page_write(const firn_job *job, const char *path, firn_error *err)
{
    firn_text page = {0};
    firn_page_heading heading = firn_page_heading_of(job);
    firn_page_begin(&page, &heading);
    if (job->message.length > 0) {
        firn_text_printf(&page, "<section class=\"card alert %s\"><h2>Why the job stopped</h2>\n",
                         firn_page_state_style(job->state));
        append_element(&page, "pre", job->message.bytes, job->message.length);
        firn_text_printf(&page, "</section>\n");
    }
    append_figures(job, &page);
    append_warnings(job, &page);
    firn_text_append(&page, firn_text_string(&job->own_results), job->own_results.length);
    page.failed |= job->own_results.failed;
    append_results(job, &page);
    append_commands(job, &page);
    return firn_page_end(&page, path, err);
}

firn_status firn_page_path(const char *output_root, char **path, firn_error *err)
{
    return firn_format(path, err, "%.*sreport.html", (int)firn_path_folder_length(output_root),
                       output_root);
}

firn_status firn_page_publish(firn_job *job, const char *output_root, firn_error *err)
{
    char warnings[FIRN_KEPT_WARNING_BYTES], *path = NULL;
    firn_log_copy_warnings(warnings);
    firn_text_free(&job->warnings);
    firn_text_append(&job->warnings, warnings, strlen(warnings));
    FIRN_TRY(firn_page_path(output_root, &path, err));
    firn_writer_set_flushing(false);
    firn_status status = firn_page_write(job, path, err);
    firn_writer_set_flushing(true);
    free(path);
    return status;
}
