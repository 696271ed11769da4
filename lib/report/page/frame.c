#include "report/page/frame.h"

#include <time.h>

#include "base/file.h"
#include "report/page/parts.h"
#include "report/plot/markup.h"

enum { RELOAD_S = 15 };

static const struct {
    const char *style, *word;
} states[] = {
    [FIRN_JOB_RUNNING] = {"running", "Running"},
    [FIRN_JOB_FINISHED] = {"finished", "Finished"},
    [FIRN_JOB_FAILED] = {"failed", "Failed"},
    [FIRN_JOB_ABORTED] = {"aborted", "Aborted"},
    [FIRN_JOB_UNFINISHED] = {"unfinished", "Not finished"},
};

const char *firn_page_state_style(firn_job_state state)
{
    return states[state].style;
}

static const char *state_word(const firn_page_heading *heading)
{
    return heading->doubt ? heading->doubt : states[heading->state].word;
}

void firn_page_state(firn_text *page, const firn_page_heading *heading)
{
    firn_text_printf(page, "<span class=\"state %s\">%s</span>",
                     heading->doubt ? "warning" : states[heading->state].style,
                     state_word(heading));
}

void firn_page_begin(firn_text *page, const firn_page_heading *heading)
{
    const char *program = heading->program ? heading->program : "";
    firn_text_printf(page, "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
                           "<meta name=\"viewport\" content=\"width=device-width\">\n"
                           "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src "
                           "'none'; img-src data:; style-src 'unsafe-inline'; "
                           "script-src 'unsafe-inline'\">\n");
    if (heading->state == FIRN_JOB_RUNNING)
        firn_text_printf(page, "<meta http-equiv=\"refresh\" content=\"%d\">\n", RELOAD_S);
    firn_text_printf(page,
                     "<title>%s: ", heading->stateless ? heading->title : state_word(heading));
    firn_markup_append(page, heading->name);
    firn_text_printf(page, "</title>\n<style>\n%s</style></head>\n", firn_page_style);

    firn_text_printf(page, "<body><header><h1>%s</h1>", heading->title);
    if (!heading->stateless)
        firn_page_state(page, heading);
    firn_text_printf(page, "<code>");
    firn_markup_append(page, heading->name);
    firn_text_printf(page, "</code><small>");
    firn_markup_append(page, program);
    char date[64] = "";
    time_t now = time(NULL);
    struct tm local;
    if (localtime_r(&now, &local))
        strftime(date, sizeof date, "%Y-%m-%d %H:%M:%S %z", &local);
    firn_text_printf(page, "%spage of %s</small></header>\n", *program ? " · " : "", date);
}

firn_status firn_page_end(firn_text *page, const char *path, firn_error *err)
{
    firn_text_printf(page, "<script>\n%s</script></body></html>\n", firn_page_script);
    return firn_file_write_text(path, page, err);
}
