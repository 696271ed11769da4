#include "tools/simulate/motion.h"

#include "base/alloc.h"
#include "volume/mask.h"

#define CUT_WIDTH_PX 4.0f

void firn_motion_mask(int box_px, bool turning, float *mask)
{
    int64_t section = (int64_t)box_px * box_px;
    for (int z = 0; z < box_px; z++) {
        int height = z - box_px / 2;
        float below = firn_soft_step((float)height, -CUT_WIDTH_PX / 2, CUT_WIDTH_PX);
        for (int64_t i = 0; i < section; i++)
            mask[z * section + i] = turning ? 1 - below : below;
    }
}

firn_status firn_motion_split(const firn_simulation *simulation, const firn_specimen *specimen,
                              int k, firn_simulated_class *class, firn_error *err)
{
    int box_px = specimen->box_px;
    if (simulation->motion_deg == 0)
        return firn_spectrum_create(specimen->maps[k], box_px, specimen->padding, &class->resting,
                                    err);
    float *part = NULL;
    FIRN_TRY(FIRN_ALLOCATE(part, firn_specimen_voxels(specimen), err));
    firn_status status = FIRN_OK;
    for (int turning = 0; turning < 2 && status == FIRN_OK; turning++) {
        firn_motion_mask(box_px, turning, part);
        firn_mask_multiply(specimen->maps[k], firn_specimen_voxels(specimen), part, part);
        status = firn_spectrum_create(part, box_px, specimen->padding,
                                      turning ? &class->turning : &class->resting, err);
    }
    free(part);
    return status;
}
