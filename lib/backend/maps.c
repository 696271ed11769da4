#include "backend/maps.h"

#include "base/alloc.h"
#include "volume/envelope.h"
#include "volume/filter.h"
#include "volume/local_filter.h"
#include "volume/mask.h"

/* ---- The host's table ---- */

static firn_status filter_on_host(firn_maps *maps, const firn_map_filter *filter, float *map,
                                  firn_error *err)
{
    return firn_map_filter_apply(maps->box_px, maps->is_2d ? 2 : 3, filter, map, err);
}

static firn_status filter_locally_on_host(firn_maps *maps, const firn_band_task *task,
                                          firn_error *err)
{
    (void)maps;
    return firn_map_filter_locally(task, err);
}

static firn_status outline_on_host(firn_maps *maps, const firn_outline *outline, const float *map,
                                   float *mask, firn_error *err)
{
    (void)maps;
    return firn_mask_outline(outline, map, mask, err);
}

static firn_status correlate_on_host(firn_maps *maps, const firn_fsc_task *task, double *fsc,
                                     firn_error *err)
{
    if (!maps->correlator)
        FIRN_TRY(firn_correlator_create(maps->box_px, &maps->correlator, err));
    return firn_fsc_correct_for_mask(firn_correlator_run, maps->correlator, maps->box_px, *task,
                                     fsc, err);
}

static firn_status analyse_on_host(firn_maps *maps, const float *map,
                                   const firn_padded_spectrum *spectrum, firn_error *err)
{
    (void)maps;
    return firn_padded_analyse(spectrum->padded, map, false, spectrum->grid, spectrum->coefficients,
                               err);
}

static firn_status synthesise_on_host(firn_maps *maps, const firn_padded_spectrum *spectrum,
                                      const firn_map_filter *filter, float *map, firn_error *err)
{
    FIRN_TRY(
        firn_padded_synthesise(spectrum->padded, spectrum->grid, spectrum->coefficients, map, err));
    return filter ? filter_on_host(maps, filter, map, err) : FIRN_OK;
}

static const firn_map_operations host = {filter_on_host,  filter_locally_on_host,
                                         outline_on_host, correlate_on_host,
                                         analyse_on_host, synthesise_on_host};

void firn_maps_release(firn_maps *maps)
{
    firn_correlator_free(maps->correlator);
    maps->correlator = NULL;
}

/* ---- The fall-back ---- */

/* The body of each operation: the host takes over if the device lacks the entry, or the memory. */
#define RUN(maps, entry, ...)                                                                      \
    const firn_map_operations *own = (maps)->device ? (maps)->device->map_operations : NULL;       \
    firn_status status = own && own->entry ? own->entry(maps, __VA_ARGS__) : FIRN_NO_MEMORY;       \
    return status == FIRN_NO_MEMORY ? host.entry(maps, __VA_ARGS__) : status

firn_status firn_maps_filter(firn_maps *maps, const firn_map_filter *filter, float *map,
                             firn_error *err)
{
    RUN(maps, filter, filter, map, err);
}

firn_status firn_maps_filter_locally(firn_maps *maps, const firn_band_task *task, firn_error *err)
{
    RUN(maps, filter_locally, task, err);
}

firn_status firn_maps_outline(firn_maps *maps, const firn_outline *outline, const float *map,
                              float *mask, firn_error *err)
{
    RUN(maps, outline, outline, map, mask, err);
}

firn_status firn_maps_correlate(firn_maps *maps, const firn_fsc_task *task, double *fsc,
                                firn_error *err)
{
    RUN(maps, correlate, task, fsc, err);
}

firn_status firn_maps_analyse(firn_maps *maps, const float *map,
                              const firn_padded_spectrum *spectrum, firn_error *err)
{
    RUN(maps, analyse, map, spectrum, err);
}

firn_status firn_maps_synthesise(firn_maps *maps, const firn_padded_spectrum *spectrum,
                                 const firn_map_filter *filter, float *map, firn_error *err)
{
    RUN(maps, synthesise, spectrum, filter, map, err);
}

/* ---- Solvent flattening ---- */

static firn_status filter_and_add_region(firn_maps *maps, int64_t voxels,
                                         const firn_map_filter *filter,
                                         const firn_solvent_regions *regions, float *map,
                                         firn_error *err)
{
    float *region = NULL;
    FIRN_TRY(FIRN_ALLOCATE(region, voxels, err));
    firn_mask_multiply(regions->lowpass_mask, voxels, map, region);
    firn_map_filter lowpass = {.lowpass_shell = regions->lowpass_shell};
    firn_status status = firn_maps_filter(maps, &lowpass, region, err);
    if (status == FIRN_OK)
        status = firn_maps_filter(maps, filter, map, err);
    if (status == FIRN_OK) {
#pragma omp parallel for simd
        for (int64_t i = 0; i < voxels; i++)
            map[i] += region[i];
    }
    free(region);
    return status;
}

firn_status firn_maps_flatten_solvent(firn_maps *maps, const firn_map_filter *filter,
                                      const firn_solvent_regions *regions, float *map,
                                      firn_error *err)
{
    int64_t voxels = (int64_t)maps->box_px * maps->box_px * (maps->is_2d ? 1 : maps->box_px);
    FIRN_TRY(regions->lowpass_mask ? filter_and_add_region(maps, voxels, filter, regions, map, err)
                                   : firn_maps_filter(maps, filter, map, err));
    if (regions->second_mask)
        firn_mask_flatten_inside(regions->second_mask, voxels, map);
    return FIRN_OK;
}
