#include "volume/mask_file.h"

#include <stddef.h>

#include "base/log.h"
#include "base/math.h"
#include "volume/mask.h"

#define VALUE_TOLERANCE 0.1f

static firn_status find_grid(const char *path, const firn_mrc *mrc, const firn_mask_target *target,
                             firn_map_grid *grid, firn_error *err)
{
    firn_map_grid to = target->grid;
    if (mrc->nx == to.box_px && firn_pixel_is_placeholder(mrc->pixel_angstrom)) {
        if (fabs(mrc->pixel_angstrom - to.pixel_angstrom) > FIRN_PIXEL_TOLERANCE_ANGSTROM)
            firn_log_note("the mask '%s' has the right box, and the placeholder %g A for its pixel "
                          "size; using it voxel for voxel",
                          path, mrc->pixel_angstrom);
        *grid = to;
        return FIRN_OK;
    }
    *grid = firn_map_file_grid(path, mrc, to);
    if (fabs(grid->pixel_angstrom - target->alias_pixel_angstrom) <= FIRN_PIXEL_TOLERANCE_ANGSTROM)
        grid->pixel_angstrom = to.pixel_angstrom;
    if (firn_pixel_is_placeholder(grid->pixel_angstrom) &&
        !firn_pixel_is_placeholder(to.pixel_angstrom) &&
        1.5 * mrc->nx < to.box_px * to.pixel_angstrom)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "the mask '%s' has box %d and the placeholder 1 A for its pixel size, and "
                         "would cover little of a box of %d at %g A. Set its true pixel size with "
                         "firn_image_handler --force_header_angpix; if 1 A is meant, give 1.0001",
                         path, mrc->nx, to.box_px, to.pixel_angstrom);
    if (target->pixel_option && firn_pixel_is_placeholder(to.pixel_angstrom) &&
        grid->box_px == to.box_px && !firn_map_grids_equal(*grid, to))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has the placeholder 1 A for its pixel size, but the mask '%s' has "
                         "%g A in the same box; give the map's true pixel size with %s",
                         target->map_path, path, grid->pixel_angstrom, target->pixel_option);
    return FIRN_OK;
}

static void compare_origins(const char *path, firn_map_grid grid, firn_map_origin origin,
                            const firn_mask_target *target)
{
    firn_map_frame mask = firn_cube_frame(grid.box_px, grid.pixel_angstrom, origin);
    firn_map_frame map =
        firn_cube_frame(target->grid.box_px, target->grid.pixel_angstrom, target->origin);
    firn_origin_compare(path, &mask, target->map_path, &map);
}

firn_status firn_mask_read(const char *path, firn_mask_target target, float **mask, bool *adjusted,
                           firn_error *err)
{
    firn_mrc mrc;
    *mask = NULL;
    FIRN_TRY(firn_map_file_read(path, target.planar, false, &mrc, err));
    *mask = mrc.values;
    firn_map_grid to = target.grid, from = to;
    FIRN_TRY(find_grid(path, &mrc, &target, &from, err));
    if (target.map_path && !target.planar)
        compare_origins(path, from, mrc.origin, &target);
    firn_value_range range =
        firn_mask_clip(*mask, firn_map_value_count(from.box_px, target.planar));
    if (range.lowest < -VALUE_TOLERANCE || range.highest > 1 + VALUE_TOLERANCE ||
        range.highest <= 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has values from %g to %g, but a mask runs from 0 to 1; make one "
                         "with firn_mask_create",
                         path, range.lowest, range.highest);
    bool clipped = range.lowest < 0 || range.highest > 1, moved = !firn_map_grids_equal(from, to);
    if (clipped)
        firn_log_note("the mask '%s' has values from %g to %g; clipping them to 0..1", path,
                      range.lowest, range.highest);
    if (adjusted)
        *adjusted = clipped || moved;
    if (!moved)
        return FIRN_OK;
    firn_log_warning("resampling the mask '%s' from box %d at %g A a pixel to box %d at %g A", path,
                     from.box_px, from.pixel_angstrom, to.box_px, to.pixel_angstrom);
    FIRN_TRY(firn_map_file_move(path, from, to, target.planar, mask, err));
    firn_mask_clip(*mask, firn_map_value_count(to.box_px, target.planar));
    return FIRN_OK;
}
