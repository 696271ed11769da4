/* The parts of a page.
 *
 * Titles and notes are our own HTML. Whatever comes from a user or a file goes through
 * firn_markup_append. */
#ifndef FIRN_REPORT_PAGE_PARTS_H
#define FIRN_REPORT_PAGE_PARTS_H

#include "report/job.h"
#include "report/plot/chart.h"
#include "report/plot/ramp.h"

extern const char firn_page_style[], firn_page_script[]; /* from page/assets */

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

enum { FIRN_PAGE_CURVES = 4 };

/* A column of a table. One without a label ends a shorter list. */
typedef struct {
    const char *label, *name;
    firn_series_kind kind;
    int colour;
} firn_page_curve;

/* Draws the curves that the block has. The rows before `first` and values below `least` are
 * placeholders. */
void firn_page_curves(const firn_table *table, const char *x_label,
                      const firn_page_curve curves[FIRN_PAGE_CURVES], int first, double least,
                      firn_chart chart, firn_text *page);

/* Leaves out an empty address. */
void firn_page_strip(firn_text *page, const char *title, const char *style,
                     const firn_text *address);

/* The same with an <svg> on top, which may be empty. */
void firn_page_outlined_strip(firn_text *page, const char *title, const char *style,
                              const firn_text *address, const firn_text *outline);

/* A map of report/views.h, with its axes and its key. Leaves out an empty address. */
void firn_page_views(firn_text *page, const firn_text *address);

/* The ramp of colours, under three labels. */
void firn_page_colour_key(firn_text *page, firn_ramp ramp, const char *const labels[3]);

void firn_page_refinement_figures(const firn_job *job, firn_text *page);
void firn_page_progress_charts(const firn_job *job, firn_text *page);
void firn_page_detail_charts(const firn_job *job, firn_text *page);
void firn_page_iteration_table(const firn_job *job, firn_text *page);
void firn_page_states(const firn_job *job, firn_text *page);
void firn_page_classes(const firn_job *job, firn_text *page);

/* Whether classes can be clicked. If so, each has the style "pick" and a box, and the card with the
 * command follows them. */
bool firn_page_offers_choice(const firn_job *job);
void firn_page_class_box(const firn_job *job, int class_index, firn_text *page);
void firn_page_chooser(const firn_job *job, firn_text *page);

void firn_page_postprocess_figures(const firn_job *job, firn_text *page);
void firn_page_postprocess_charts(const firn_job *job, firn_text *page);
void firn_page_local_resolution(const firn_job *job, firn_text *page);

#endif
