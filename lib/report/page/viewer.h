/* A card with maps that the reader can turn, cut open and show at any threshold. It appears only if
 * the browser runs scripts.
 *
 *     firn_packed_map packed = {0};
 *     FIRN_TRY(firn_pack_map(&(firn_map_window){values, box_px, box_px, 1}, &packed, err));
 *     firn_page_viewer(page, &(firn_viewer){.title = "Map", .maps = &(firn_viewed_map){&packed, "",
 * 1}, .count = 1, .width_angstrom = box_px * pixel_angstrom}); firn_text_free(&packed.address);
 */
#ifndef FIRN_REPORT_PAGE_VIEWER_H
#define FIRN_REPORT_PAGE_VIEWER_H

#include "report/pictures/packed.h"

typedef struct {
    const firn_packed_map *packed; /* an empty one is left out */
    const char *name;              /* any text */
    int colour;                    /* as of a chart's series, from 1 */
} firn_viewed_map;

/* The maps share a grey scale and a window. They turn together, side by side. */
typedef struct {
    const char *title; /* our own HTML */
    const firn_viewed_map *maps;
    int count;
    double width_angstrom;       /* of the window */
    const firn_packed_map *mask; /* drawn as glass; may be NULL or empty */
    bool film;                   /* one at a time instead, with a slider */
    bool comparable;             /* they are aligned, so that their differences are offered */
} firn_viewer;

/* The threshold starts at the highest of the maps' levels. */
void firn_page_viewer(firn_text *page, const firn_viewer *viewer);

#endif
