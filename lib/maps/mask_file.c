#include "maps/mask_file.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/math.h"
#include "io/mrc.h"
#include "maps/mask.h"

#define VALUE_TOLERANCE 0.1f
#define PIXEL_TOLERANCE_ANGSTROM 1e-3

static int64_t voxel_count(firn_map_grid grid)
{
    return (int64_t)grid.box_px * grid.box_px * grid.box_px;
}

static firn_map_grid grid_of(const char *path, const firn_mrc *mrc, firn_mask_target target)
{
    double own = mrc->pixel_angstrom, wanted = target.grid.pixel_angstrom;
    if (own <= 0)
        firn_log_warning("'%s' has no pixel size in its header; taking %g A", path, wanted);
    bool same = own <= 0 || fabs(own - wanted) <= PIXEL_TOLERANCE_ANGSTROM ||
                fabs(own - target.alias_pixel_angstrom) <= PIXEL_TOLERANCE_ANGSTROM;
    return (firn_map_grid){mrc->nx, same ? wanted : own};
}

static firn_status resample(const char *path, firn_map_grid from, firn_map_grid to, float **mask,
                            firn_error *err)
{
    firn_log_warning("resampling the mask '%s' from box %d at %g A a pixel to box %d at %g A", path,
                     from.box_px, from.pixel_angstrom, to.box_px, to.pixel_angstrom);
    float *moved = NULL;
    FIRN_TRY(firn_map_resample(*mask, from, to, &moved, err));
    free(*mask);
    *mask = moved;
    if (firn_mask_clip(moved, voxel_count(to)).highest > 0)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "'%s' (box %d at %g A a pixel) is all zero within the box that it is to mask "
                     "(%d at %g A); check its centre and its pixel size",
                     path, from.box_px, from.pixel_angstrom, to.box_px, to.pixel_angstrom);
}

firn_status firn_mask_read(const char *path, firn_mask_target target, float **mask, bool *adjusted,
                           firn_error *err)
{
    firn_mrc mrc;
    *mask = NULL;
    FIRN_TRY(firn_mrc_read_map(path, false, &mrc, err));
    *mask = mrc.values;
    firn_map_grid grid = grid_of(path, &mrc, target);
    firn_value_range range = firn_mask_clip(*mask, voxel_count(grid));
    if (range.lowest < -VALUE_TOLERANCE || range.highest > 1 + VALUE_TOLERANCE ||
        range.highest <= 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has values from %g to %g, but a mask runs from 0 to 1; make one "
                         "with firn_mask_create",
                         path, range.lowest, range.highest);
    bool clipped = range.lowest < 0 || range.highest > 1;
    bool moved =
        grid.box_px != target.grid.box_px || grid.pixel_angstrom != target.grid.pixel_angstrom;
    if (clipped)
        firn_log_note("the mask '%s' has values from %g to %g; clipping them to 0..1", path,
                      range.lowest, range.highest);
    if (adjusted)
        *adjusted = clipped || moved;
    return moved ? resample(path, grid, target.grid, mask, err) : FIRN_OK;
}
