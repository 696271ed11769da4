/* A series of maps as a movie that plays back and forth, without a script. */
#ifndef FIRN_REPORT_PAGE_MOVIE_H
#define FIRN_REPORT_PAGE_MOVIE_H

#include "base/text.h"
#include "report/pictures/miniature.h"

/* Appends two figures for a <div class="pictures">: the surface and the projections, each from
 * three sides. The window has the first of frame_count maps, at least 2, which follow each other in
 * memory; its class_count is the number of movies on the page. All frames are drawn at one level
 * and on one grey scale. A movie stands still under the pointer. */
FIRN_NODISCARD firn_status firn_page_movie(firn_text *page, const firn_map_window *first,
                                           int frame_count, firn_error *err);

#endif
