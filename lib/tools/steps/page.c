/* The page of a job of steps. */
#include "report/page/page.h"
#include "base/file.h"
#include "base/log.h"
#include "report/plot/markup.h"
#include "tools/steps/steps.h"

static void append_name(const firn_steps *steps, const char *name, firn_text *page)
{
    if (firn_file_exists(firn_steps_path(steps, "%s/report.html", name).text))
        firn_text_printf(page, "<a href=\"%s/report.html\">%s</a>", name, name);
    else
        firn_text_printf(page, "%s", name);
}

static void append_steps(const firn_steps *steps, firn_text *page)
{
    if (steps->count == 0)
        return;
    firn_text_printf(page, "<section class=\"card\"><h2>Steps</h2><p class=\"note\">Each is an "
                           "ordinary job in the folder of its name. To take over, run its command "
                           "with your changes and another <code>--o</code>.</p>\n");
    for (const firn_step_record *r = steps->records; r < steps->records + steps->count; r++) {
        firn_text_printf(page, "<details><summary><b>");
        append_name(steps, r->name.text, page);
        firn_text_printf(page, "</b> <small>%s%s</small></summary><pre>",
                         r->has_ended ? firn_describe_duration(r->seconds).text : "running",
                         r->outcome == FIRN_OK        ? ""
                         : r->outcome == FIRN_ABORTED ? ", aborted"
                                                      : ", failed");
        firn_markup_append(page, firn_text_string(&r->command));
        firn_text_printf(page, "</pre></details>\n");
    }
    firn_text_printf(page, "</section>\n");
}

void firn_steps_publish(const firn_steps *steps, firn_steps_page *page)
{
    firn_path root = firn_steps_path(steps, "%s", "");
    firn_job job = {.own_title = page->title, .own_results = page->results};
    page->results = (firn_text){0};
    append_steps(steps, &job.own_results);
    firn_text_printf(&job.name, "%s", root.text);
    firn_text_printf(&job.program, "firn %s", FIRN_VERSION);
    firn_job_add_command(&job, steps->common->argc, steps->common->argv);
    if (page->has_ended)
        firn_job_end(&job, page->outcome, page->message);
    if (page->has_ended && page->outcome == FIRN_OK)
        job.own_doubt = page->doubt;
    firn_error err;
    if (firn_page_publish(&job, root.text, &err) != FIRN_OK)
        firn_log_warning("the job's page is not up to date: %s", err.message);
    firn_job_release(&job);
}
