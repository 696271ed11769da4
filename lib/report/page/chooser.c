/* Choosing classes by clicking them. assets/chooser.js fills in the command. */
#include <inttypes.h>

#include "base/file.h"
#include "report/page/parts.h"
#include "report/plot/markup.h"

bool firn_page_offers_choice(const firn_job *job)
{
    return firn_job_classifies(job) && job->particles_path.length > 0 &&
           job->pictured_iteration > 0;
}

void firn_page_class_box(const firn_job *job, int class_index, firn_text *page)
{
    if (firn_page_offers_choice(job) && job->pictures[class_index].particle_count > 0)
        firn_text_printf(page,
                         "<input type=\"checkbox\" aria-label=\"Keep class %d\" value=\"%d\" "
                         "data-particles=\"%" PRId64 "\">",
                         class_index + 1, class_index + 1,
                         job->pictures[class_index].particle_count);
}

static void append_word(firn_text *page, const char *word)
{
    firn_text quoted = {0};
    firn_text_append_shell_word(&quoted, word);
    firn_markup_append(page, firn_text_string(&quoted));
    page->failed |= quoted.failed;
    firn_text_free(&quoted);
}

void firn_page_chooser(const firn_job *job, firn_text *page)
{
    if (!firn_page_offers_choice(job))
        return;
    const char *input = job->particles_path.bytes;
    firn_text output = {0};
    firn_text_printf(&output, "%.*sselected.star", (int)firn_path_folder_length(input), input);
    firn_text_printf(page,
                     "<section class=\"card chooser idle\" data-particles=\"%" PRId64 "\">"
                     "<div class=\"controls\"><h2>Selection</h2><span class=\"summary\"></span>"
                     "<span><button class=\"copy\">Copy</button><button class=\"invert\">Invert"
                     "</button><button class=\"none\">Clear</button></span></div>\n"
                     "<pre><span>firn_select --i ",
                     job->particle_count);
    append_word(page, input);
    firn_text_printf(page, " </span><span class=\"choice\">--auto</span><span> --o ");
    append_word(page, firn_text_string(&output));
    firn_text_printf(page, "</span></pre></section>\n");
    page->failed |= output.failed;
    firn_text_free(&output);
}
