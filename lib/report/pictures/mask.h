/* A mask, for the pictures of the maps that it is used on. */
#ifndef FIRN_REPORT_PICTURES_MASK_H
#define FIRN_REPORT_PICTURES_MASK_H

#include "report/pictures/packed.h"

/* It starts as {0}, which stands for no mask. */
typedef struct {
    int offsets_px[FIRN_TILES]; /* of the slices that show the most of it, along z, y and x */
    firn_text outline;          /* an <svg> of its half height in those, to lay over a strip */
    firn_packed_map packed;
} firn_mask_pictures;

/* Widens the window if it does not hold the mask. Its maps must then be drawn in the same one. */
FIRN_NODISCARD firn_status firn_draw_mask(firn_map_window *mask, firn_mask_pictures *out,
                                          firn_error *err);

void firn_mask_pictures_release(firn_mask_pictures *mask);

#endif
