#include "tools/auto/project.h"

#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "report/page/directions.h"
#include "report/page/parts.h"
#include "report/plot/markup.h"
#include "tools/initial/page.h"

/* A log is plain ASCII. */
static void log_plainly(const char *subject, const char *decision, const char *reason)
{
    firn_text line = {0};
    firn_text_printf(&line, "%s: %s. %s", subject, decision, reason);
    for (char *at = line.bytes; at && (at = strstr(at, "Å"));) {
        *at = 'A';
        memmove(at + 1, at + strlen("Å"), strlen(at + strlen("Å")) + 1);
    }
    firn_log_line(" => %s", firn_text_string(&line));
    firn_text_free(&line);
}

void firn_project_decide(firn_project *project, const char *subject, const char *step,
                         const char *decision, const char *reason, ...)
{
    firn_text why = {0}, *rows = &project->decisions;
    va_list arguments;
    va_start(arguments, reason);
    firn_text_vprintf(&why, reason, arguments);
    va_end(arguments);
    log_plainly(subject, decision, firn_text_string(&why));

    if (step && firn_file_exists(firn_steps_path(&project->steps, "%s/report.html", step).text))
        firn_text_printf(rows, "<tr><th><a href=\"%s/report.html\">%s</a></th>", step, subject);
    else
        firn_text_printf(rows, "<tr><th>%s</th>", subject);
    firn_text_printf(rows, "<td><b>");
    firn_markup_append(rows, decision);
    firn_text_printf(rows, ".</b> ");
    firn_markup_append(rows, firn_text_string(&why));
    firn_text_printf(rows, "</td></tr>\n");
    rows->failed |= why.failed;
    firn_text_free(&why);
}

static void append_part(firn_text *page, const firn_text *part)
{
    firn_text_append(page, firn_text_string(part), part->length);
    page->failed |= part->failed;
}

static void append_figures(const firn_project *project, firn_text *page)
{
    firn_text_printf(page, "<dl class=\"card\">\n");
    firn_page_postprocess_figures(&project->sharpened, page);
    firn_page_figure(page, "Particles", firn_page_count(project->kept_count).text, "of %s picks",
                     firn_page_count(project->picks.count).text);
    firn_page_figure(page, "Symmetry", project->symmetry.text, "%s",
                     project->settings->symmetry ? "as given" : "from the map");
    firn_page_views_figure(project->sharpened.postprocess, page);
    firn_page_figure(page, "Time", firn_describe_duration(firn_steps_seconds(&project->steps)).text,
                     "in %d steps", project->steps.count);
    firn_text_printf(page, "</dl>\n");
}

void firn_project_publish(const firn_project *project, firn_steps_page page)
{
    firn_text *html = &page.results;
    bool has_map = project->sharpened.postprocess && page.has_ended && page.outcome == FIRN_OK;
    page.title = "From picks to a map";
    page.doubt = project->doubt;
    if (has_map)
        append_figures(project, html);
    if (project->decisions.length > 0) {
        firn_text_printf(html,
                         "<section class=\"card\"><h2>Decisions</h2><table class=\"prose\">\n");
        append_part(html, &project->decisions);
        firn_text_printf(html, "</table></section>\n");
    }
    if (has_map)
        firn_page_classes(&project->sharpened, html);
    firn_text_printf(html, "<div class=\"row\">");
    if (has_map)
        firn_page_postprocess_charts(&project->sharpened, html);
    if (project->match.count > 0)
        firn_match_append_chart(&project->match, html);
    firn_text_printf(html, "</div>\n");
    if (has_map)
        firn_page_directions(project->sharpened.postprocess, html);
    append_part(html, &project->evidence);
    firn_steps_publish(&project->steps, &page);
}

void firn_project_release(firn_project *project)
{
    firn_steps_close(&project->steps);
    firn_text_free(&project->decisions);
    firn_text_free(&project->evidence);
    firn_job_release(&project->sharpened);
}
