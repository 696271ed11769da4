/* The start and the end of any page. Between them go the parts of report/page/parts.h, or HTML in
 * the classes of the page's style, such as <section class="card">. */
#ifndef FIRN_REPORT_PAGE_FRAME_H
#define FIRN_REPORT_PAGE_FRAME_H

#include "report/job.h"

typedef struct {
    const char *title;          /* our own HTML: "3D classification" */
    const char *name, *program; /* any text; the program may be NULL */
    firn_job_state state;       /* the page of a running job reloads itself */
    const char *doubt;          /* our own words, in place of the state's; or NULL */
    bool stateless;             /* the page is of no single job */
} firn_page_heading;

void firn_page_begin(firn_text *page, const firn_page_heading *heading);

/* Writes the page atomically, and frees the text in either case. */
FIRN_NODISCARD firn_status firn_page_end(firn_text *page, const char *path, firn_error *err);

/* The coloured word. */
void firn_page_state(firn_text *page, const firn_page_heading *heading);

/* The class that gives an element the state's colour. */
const char *firn_page_state_style(firn_job_state state);

#endif
