/* The parts of a page.
 *
 * Titles and notes are our own HTML. Whatever comes from a user or a file goes through
 * firn_markup_append. */
#ifndef FIRN_REPORT_PAGE_PARTS_H
#define FIRN_REPORT_PAGE_PARTS_H

#include "report/job.h"
#include "report/plot/chart.h"
#include "report/plot/ramp.h"

extern const char firn_page_style[];

/* The format's text for a value, or a dash if that is not finite. */
firn_phrase firn_page_number(const char *format, double value);
firn_phrase firn_page_angstrom(double angstrom);
firn_phrase firn_page_count(int64_t count); /* "12,345" */

/* One of the headline figures. */
FIRN_PRINTF(4, 5)
void firn_page_figure(firn_text *page, const char *title, const char *value, const char *note, ...);
void firn_page_resolution_figure(const firn_job *job, double angstrom, const char *criterion,
                                 firn_text *page);

void firn_page_chart(firn_text *page, const char *title, const firn_chart *chart);

/* Leaves out an empty address. */
void firn_page_strip(firn_text *page, const char *title, const char *style,
                     const firn_text *address);

/* The ramp of colours, under three labels. */
void firn_page_colour_key(firn_text *page, firn_ramp ramp, const char *const labels[3]);

void firn_page_refinement_figures(const firn_job *job, firn_text *page);
void firn_page_progress_charts(const firn_job *job, firn_text *page);
void firn_page_detail_charts(const firn_job *job, firn_text *page);
void firn_page_iteration_table(const firn_job *job, firn_text *page);
void firn_page_classes(const firn_job *job, firn_text *page);

void firn_page_postprocess_figures(const firn_job *job, firn_text *page);
void firn_page_postprocess_charts(const firn_job *job, firn_text *page);
void firn_page_local_resolution(const firn_job *job, firn_text *page);

#endif
