#include "methods/helix/slab.h"

#include "base/alloc.h"

static void copy_row(const float *map, int box_px, int y, const firn_slab *slab)
{
    int centre = box_px / 2, reach = slab->reach;
    int first = -reach > -centre ? -reach : -centre;
    int last = reach < box_px - 1 - centre ? reach : box_px - 1 - centre;
    ptrdiff_t height = slab->height;
    float *middle = slab->values + ((ptrdiff_t)(y + reach) * (2 * reach + 1) + reach) * height;
    for (int plane = 0; plane < height; plane++) {
        ptrdiff_t z = slab->lowest + plane + centre;
        z = z < 0 ? 0 : z < box_px ? z : box_px - 1;
        const float *row = map + (z * box_px + y + centre) * box_px + centre;
        for (int x = first; x <= last; x++)
            middle[x * height + plane] = row[x];
    }
}

firn_status firn_slab_make(const firn_helix_options *options, const firn_helix_box *box,
                           double radius_px, const float *map, firn_slab *slab, firn_error *err)
{
    /* The allowance keeps a plane that lies on the limit inside, however the share was rounded. */
    double half_height_px = options->central_share * box->box_px / 2 + 1e-6;
    int top = (int)half_height_px + 1, reach = (int)radius_px + 2, centre = box->box_px / 2;
    int64_t side = 2 * reach + 1;
    *slab = (firn_slab){half_height_px, -top, 2 * top + 1, reach, NULL};
    FIRN_TRY(FIRN_ALLOCATE(slab->values, side * side * slab->height + FIRN_SLAB_OVERRUN, err));
#pragma omp parallel for
    for (int y = -reach; y <= reach; y++)
        if (y >= -centre && y < box->box_px - centre)
            copy_row(map, box->box_px, y, slab);
    return FIRN_OK;
}
