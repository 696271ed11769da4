/* A small copy of a map that a page carries, for its script to draw from any side. */
#ifndef FIRN_REPORT_PICTURES_PACKED_H
#define FIRN_REPORT_PICTURES_PACKED_H

#include "base/text.h"
#include "report/pictures/miniature.h"

/* Empty for a map with no positive density. Release it with firn_text_free(&address). */
typedef struct {
    firn_text address; /* of a grey picture of the sections, one below the other, from 0 to top */
    float top;
    float level; /* a threshold that shows the particle */
} firn_packed_map;

/* The window's class_count is the number of maps on the page, which share about a million voxels.
 * Maps of one viewer need the same window. */
FIRN_NODISCARD firn_status firn_pack_map(const firn_map_window *map, firn_packed_map *out,
                                         firn_error *err);

FIRN_NODISCARD firn_status firn_pack_miniature(const firn_miniature *map, float level,
                                               firn_packed_map *out, firn_error *err);

#endif
