#include "report/pictures/mask.h"

#include <math.h>

#include "base/alloc.h"
#include "report/pictures/raster.h"

/* Of the sections that cut nearly as much of the mask as any: the central one, or else the one
 * nearest to the mask's own middle. Gives its offset, and raises *reach_px to the farthest. */
static int choose_section(const double *areas, int box_px, int *reach_px)
{
    double largest = 0, sum = 0, moment = 0;
    int centre = box_px / 2, best = centre;
    for (int i = 0; i < box_px; i++) {
        largest = fmax(largest, areas[i]);
        sum += areas[i];
        moment += i * areas[i];
        if (areas[i] > 0 && abs(i - centre) > *reach_px)
            *reach_px = abs(i - centre);
    }
    if (areas[centre] >= 0.7 * largest)
        return 0;
    double nearest = INFINITY;
    for (int i = 0; i < box_px; i++)
        if (areas[i] >= 0.7 * largest && fabs(i - moment / sum) < nearest) {
            nearest = fabs(i - moment / sum);
            best = i;
        }
    return best - centre;
}

static firn_status choose_sections(firn_map_window *mask, int offsets_px[FIRN_TILES],
                                   firn_error *err)
{
    int box = mask->box_px, step = 1 + box / 100, reach_px = 0;
    double *areas = NULL;
    FIRN_TRY(FIRN_ALLOCATE(areas, (int64_t)FIRN_TILES * box, err));
    for (int z = box / 2 % step; z < box; z += step)
        for (int y = box / 2 % step; y < box; y += step)
            for (int x = box / 2 % step; x < box; x += step) {
                bool inside = mask->values[((size_t)z * box + y) * box + x] > 0.5f;
                areas[z] += inside;
                areas[box + y] += inside;
                areas[2 * box + x] += inside;
            }
    for (int tile = 0; tile < FIRN_TILES; tile++)
        offsets_px[tile] = choose_section(areas + (ptrdiff_t)tile * box, box, &reach_px);
    free(areas);
    mask->shown_px = (int)fmin(box, fmax(mask->shown_px, 2.3 * (reach_px + step)));
    return FIRN_OK;
}

enum { PARTS = 8 }; /* of a pixel, in the outline's coordinates */

/* Joins the places where the half height crosses the sides of a square of pixels. */
static void trace_square(const firn_raster *strip, int x, int y, int step, firn_text *path)
{
    const int across[] = {x, x + step, x + step, x, x}, down[] = {y, y, y + step, y + step, y};
    for (int k = 0, crossings = 0; k < 4; k++) {
        float a = strip->values[down[k] * strip->width + across[k]] - 0.5f;
        float b = strip->values[down[k + 1] * strip->width + across[k + 1]] - 0.5f;
        if ((a > 0) == (b > 0))
            continue;
        double share = fmin(fmax(a / (a - b), 0), 1);
        firn_text_printf(path, "%c%.0f %.0f", crossings++ % 2 ? ' ' : 'M',
                         PARTS * (0.5 + across[k] + share * (across[k + 1] - across[k])),
                         PARTS * (0.5 + down[k] + share * (down[k + 1] - down[k])));
    }
}

firn_status firn_draw_mask(firn_map_window *mask, firn_mask_pictures *out, firn_error *err)
{
    FIRN_TRY(choose_sections(mask, out->offsets_px, err));
    firn_raster strip;
    FIRN_TRY(firn_raster_of_slices(mask, out->offsets_px, &strip, err));
    int side = strip.height, step = 1 + side / 64;
    firn_text_printf(&out->outline, "<svg viewBox=\"0 0 %d %d\"><path d=\"", PARTS * strip.width,
                     PARTS * side);
    for (int tile = 0; tile < FIRN_TILES; tile++)
        for (int y = 0; y + step < side; y += step)
            for (int x = 0; x + step < side; x += step)
                trace_square(&strip, tile * side + x, y, step, &out->outline);
    firn_text_printf(&out->outline, "\"/></svg>");
    free(strip.values);
    FIRN_TRY(firn_text_check(&out->outline, err));
    return firn_pack_map(mask, &out->packed, err);
}

void firn_mask_pictures_release(firn_mask_pictures *mask)
{
    firn_text_free(&mask->outline);
    firn_text_free(&mask->packed.address);
    *mask = (firn_mask_pictures){0};
}
