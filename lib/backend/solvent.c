#include "backend/solvent.h"

#include "base/alloc.h"
#include "volume/mask.h"

static firn_status filter_and_add_region(firn_device *device, int64_t voxels,
                                         const firn_map_filter *filter,
                                         const firn_solvent_regions *regions, float *map,
                                         firn_error *err)
{
    float *region = NULL;
    FIRN_TRY(FIRN_ALLOCATE(region, voxels, err));
    firn_mask_multiply(regions->lowpass_mask, voxels, map, region);
    firn_map_filter lowpass = {.lowpass_shell = regions->lowpass_shell};
    firn_status status = device->backend->filter_map(device, &lowpass, region, err);
    if (status == FIRN_OK)
        status = device->backend->filter_map(device, filter, map, err);
    if (status == FIRN_OK) {
#pragma omp parallel for simd
        for (int64_t i = 0; i < voxels; i++)
            map[i] += region[i];
    }
    free(region);
    return status;
}

firn_status firn_solvent_flatten(firn_device *device, int box_px, const firn_map_filter *filter,
                                 const firn_solvent_regions *regions, float *map, firn_error *err)
{
    int64_t voxels = (int64_t)box_px * box_px * box_px;
    FIRN_TRY(regions->lowpass_mask
                 ? filter_and_add_region(device, voxels, filter, regions, map, err)
                 : device->backend->filter_map(device, filter, map, err));
    if (regions->second_mask)
        firn_mask_flatten_inside(regions->second_mask, voxels, map);
    return FIRN_OK;
}

static firn_status correlate_on_device(void *context, const firn_fsc_task *task, double *fsc,
                                       firn_error *err)
{
    firn_device *device = context;
    return device->backend->correlate_maps(device, task, fsc, err);
}

firn_status firn_correlate_solvent_corrected(firn_correlator *correlator, firn_device *device,
                                             const float *const maps[2], const float *mask,
                                             int last_shell, firn_draw_key key, double *fsc,
                                             firn_error *err)
{
    firn_fsc_task masked = {{maps[0], maps[1]}, mask, last_shell, .key = key};
    int box = firn_correlator_box(correlator);
    if (device && device->backend->correlate_maps) {
        firn_status status =
            firn_fsc_correct_for_mask(correlate_on_device, device, box, masked, fsc, err);
        if (status != FIRN_NO_MEMORY)
            return status;
    }
    return firn_fsc_correct_for_mask(firn_correlator_run, correlator, box, masked, fsc, err);
}
