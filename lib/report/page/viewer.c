#include "report/page/viewer.h"

#include <math.h>

#include "report/plot/chart.h"
#include "report/plot/markup.h"

static void append_volume(firn_text *page, const char *style, const firn_viewed_map *map)
{
    firn_text_printf(page, "<span hidden class=\"%s\" style=\"color:var(--c%d)\" data-name=\"",
                     style, (map->colour + FIRN_CHART_COLOURS - 1) % FIRN_CHART_COLOURS + 1);
    firn_markup_append(page, map->name ? map->name : "");
    firn_text_printf(page, "\" data-top=\"%.6g\" data-src=\"", map->packed->top);
    firn_text_append(page, map->packed->address.bytes, map->packed->address.length);
    firn_text_printf(page, "\"></span>\n");
}

void firn_page_viewer(firn_text *page, const firn_viewer *viewer)
{
    double level = 0;
    int count = 0;
    for (const firn_viewed_map *map = viewer->maps; map < viewer->maps + viewer->count; map++)
        if (map->packed->address.length > 0) {
            level = fmax(level, map->packed->level);
            count++;
        }
    if (count == 0)
        return;
    firn_text_printf(page,
                     "<section hidden class=\"card viewer\" data-level=\"%.4g\" data-width=\"%.1f\""
                     "%s%s><div class=\"head\"><h2>%s</h2><small>Drag to turn. The mass is that of "
                     "protein in the surface%s</small></div>\n"
                     "<div class=\"stage\"></div><div class=\"controls\"></div>\n",
                     level, fmax(viewer->width_angstrom, 0),
                     viewer->film && count > 1 ? " data-film" : "",
                     viewer->comparable ? " data-comparable" : "", viewer->title,
                     viewer->comparable && count > 1
                         ? ". A difference is red where a map has more, and blue where it has less"
                         : "");
    for (const firn_viewed_map *map = viewer->maps; map < viewer->maps + viewer->count; map++)
        if (map->packed->address.length > 0)
            append_volume(page, "volume", map);
    if (viewer->mask && viewer->mask->address.length > 0)
        append_volume(page, "envelope", &(firn_viewed_map){viewer->mask, "Mask", 1});
    firn_text_printf(page, "</section>\n");
}
