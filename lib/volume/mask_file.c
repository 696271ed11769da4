#include "volume/mask_file.h"

#include <stddef.h>

#include "base/log.h"
#include "base/math.h"
#include "volume/mask.h"

#define VALUE_TOLERANCE 0.1f

firn_status firn_mask_read(const char *path, firn_mask_target target, float **mask, bool *adjusted,
                           firn_error *err)
{
    firn_mrc mrc;
    *mask = NULL;
    FIRN_TRY(firn_map_file_read(path, target.planar, false, &mrc, err));
    *mask = mrc.values;
    firn_map_grid to = target.grid, from = firn_map_file_grid(path, &mrc, to);
    if (fabs(from.pixel_angstrom - target.alias_pixel_angstrom) <= FIRN_PIXEL_TOLERANCE_ANGSTROM)
        from.pixel_angstrom = to.pixel_angstrom;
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
