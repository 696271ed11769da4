#include "cpu/projector.h"

#include <string.h>

#include "cpu/setup/axes.h"
#include "io/host_memory.h"
#include "volume/reconstruction/storage.h"

struct firn_projector {
    const firn_kernels *kernels;
    firn_host_reference reference;
};

firn_status firn_projector_create(const float *map, firn_padded_shape shape, firn_projector **out,
                                  firn_error *err)
{
    firn_volume_grid grid = firn_volume_grid_for(shape.box_px, shape.padding, shape.size);
    *out = NULL;
    FIRN_TRY(firn_host_memory_check("projecting the map",
                                    (double)firn_volume_voxels(grid) * sizeof(firn_complex),
                                    "use a smaller box or less padding", err));
    firn_projector *projector = NULL;
    FIRN_TRY(FIRN_ALLOCATE(projector, 1, err));
    firn_padded *padded = NULL;
    firn_status status = firn_kernels_choose(getenv("FIRN_CPU_KERNELS"), &projector->kernels, err);
    if (status == FIRN_OK)
        status = firn_padded_create(grid, &padded, err);
    if (status == FIRN_OK)
        status = firn_host_reference_reserve(&projector->reference, grid, 0, err);
    if (status == FIRN_OK)
        status = firn_host_reference_make(&projector->reference, padded, map, NULL, err);
    firn_padded_free(padded);
    if (status == FIRN_OK)
        *out = projector;
    else
        firn_projector_free(projector);
    return status;
}

void firn_projector_free(firn_projector *projector)
{
    if (projector)
        firn_host_reference_release(&projector->reference);
    free(projector);
}

firn_status firn_padded_plane(firn_padded_shape shape, const firn_geometry *geometry,
                              firn_plane **out, firn_error *err)
{
    firn_plane_sizes sizes = {.box_px = shape.box_px,
                              .pixel_angstrom = shape.pixel_angstrom,
                              .padding = shape.padding,
                              .coarse_size = shape.size,
                              .alignment_size = shape.size,
                              .current_size = shape.size};
    return firn_plane_create(geometry, &sizes, out, err);
}

static void sample_tile(const firn_projector *projector, const firn_slice_axes *axes,
                        const float *qx, const float *qy, int count, firn_complex *values)
{
    firn_volume_grid grid = projector->reference.grid;
    /* Rounding must not push a pixel of the rim outside. */
    float limit = (float)grid.radius * (float)grid.radius * (1 + 1e-6f);
    _Alignas(64) float x[FIRN_TILE] = {0}, y[FIRN_TILE] = {0}, gain[FIRN_TILE];
    for (int i = 0; i < count; i++) {
        bool inside = qx[i] * qx[i] + qy[i] * qy[i] <= limit;
        gain[i] = inside ? 1 : 0;
        x[i] = inside ? qx[i] : 0;
        y[i] = inside ? qy[i] : 0;
    }
    firn_complex_tile slice;
    firn_tile_place place = {grid, x, y, firn_tile_length(count, 0)};
    projector->kernels->fetch(projector->reference.voxels, &place, axes, &slice);
    for (int i = 0; i < count; i++)
        values[i] = (firn_complex){gain[i] * slice.re[i], gain[i] * slice.im[i]};
}

void firn_projector_sample(const firn_projector *projector, const firn_matrix *orientation,
                           const float *qx, const float *qy, int count, firn_complex *values)
{
    firn_slice_axes axes = firn_slice_axes_of(orientation);
    for (int first = 0; first < count; first += FIRN_TILE)
        sample_tile(projector, &axes, qx + first, qy + first,
                    count - first < FIRN_TILE ? count - first : FIRN_TILE, values + first);
}

void firn_projector_slice(const firn_projector *projector, const firn_plane *plane,
                          const firn_matrix *orientation, firn_complex *slice)
{
    int predicted = plane->predicted_count;
    firn_projector_sample(projector, orientation, plane->qx, plane->qy, predicted, slice);
    memset(slice + predicted, 0, (size_t)(plane->count - predicted) * sizeof *slice);
}
