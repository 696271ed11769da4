/* Strips that show where a map gains density, in red, and where it loses some, in blue. They are
 * projections, so that no change is missed, over the dimmed map. */
#ifndef FIRN_REPORT_PICTURES_DIFFERENCE_H
#define FIRN_REPORT_PICTURES_DIFFERENCE_H

#include "report/pictures/raster.h"

/* From the projections of two maps on one scale. The colours are full at a third of the base's
 * white, so that equal maps look equal. */
FIRN_NODISCARD firn_status firn_draw_difference(const firn_raster *base, const firn_raster *other,
                                                firn_text *address, firn_error *err);

/* For a change of the base's box on any scale, such as a principal component. The colours are full
 * where it is largest. */
FIRN_NODISCARD firn_status firn_draw_change(const firn_map_window *base, const float *change,
                                            firn_text *address, firn_error *err);

#endif
