/* The verdict on preferred views and the directional FSC on a page.
 *
 * Both calls take a document with the blocks of report/directions.h. For one without them, or NULL,
 * they add nothing. */
#ifndef FIRN_REPORT_PAGE_DIRECTIONS_H
#define FIRN_REPORT_PAGE_DIRECTIONS_H

#include "base/text.h"
#include "star/star.h"

void firn_page_views_figure(const firn_star *star, firn_text *page);

/* A row of cards. */
void firn_page_directions(const firn_star *star, firn_text *page);

#endif
