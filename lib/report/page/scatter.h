/* Charts of the particles' coordinates along components. They stay small for any number. */
#ifndef FIRN_REPORT_PAGE_SCATTER_H
#define FIRN_REPORT_PAGE_SCATTER_H

#include <stdint.h>

#include "base/text.h"

typedef struct {
    const char *name;     /* any text */
    const double *values; /* by particle; finite */
} firn_plot_column;

/* These append a card, for a <div class="row">. Titles are our own HTML. */

FIRN_NODISCARD firn_status firn_page_histogram(firn_text *page, const char *title,
                                               firn_plot_column x, int64_t count, firn_error *err);

/* Points are the lighter the more particles lie around them. */
FIRN_NODISCARD firn_status firn_page_scatter(firn_text *page, const char *title, firn_plot_column x,
                                             firn_plot_column y, int64_t count, firn_error *err);

#endif
