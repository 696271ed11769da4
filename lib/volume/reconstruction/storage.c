#include "volume/reconstruction/storage.h"

#include <string.h>

#include "volume/reconstruction/sums.h"

static firn_status reserve(firn_buffer *buffer, firn_volume_grid grid, int largest_size,
                           size_t voxel_bytes, firn_error *err)
{
    firn_volume_grid largest = firn_volume_grid_for(grid.box_px, grid.padding, largest_size);
    grid.reach = largest.reach > grid.reach ? largest.reach : grid.reach;
    size_t count = firn_volume_voxels(grid) + FIRN_VOLUME_SLACK_BYTES / voxel_bytes;
    return firn_buffer_reserve(buffer, (int64_t)count, voxel_bytes, err);
}

firn_status firn_host_reference_reserve(firn_host_reference *reference, firn_volume_grid grid,
                                        int largest_size, firn_error *err)
{
    firn_status status = reserve(&reference->buffer, grid, largest_size, sizeof(firn_complex), err);
    reference->grid = grid;
    reference->voxels = reference->buffer.memory;
    return status;
}

void firn_host_reference_release(firn_host_reference *reference)
{
    firn_buffer_release(&reference->buffer);
    *reference = (firn_host_reference){0};
}

/* Zeroes the slack, and the empty sections of a planar grid. Gives what lies between. */
static firn_complex *clear_margins(const firn_host_reference *reference)
{
    size_t count = (size_t)firn_host_voxels(reference->grid);
    size_t margin = reference->grid.planar ? count : 0, bytes = margin * sizeof(firn_complex);
    memset(reference->voxels, 0, bytes);
    memset(reference->voxels + margin + count, 0, bytes + FIRN_VOLUME_SLACK_BYTES);
    return reference->voxels + margin;
}

firn_status firn_host_reference_make(firn_host_reference *reference, firn_padded *padded,
                                     const float *map, double *power, firn_error *err)
{
    firn_complex *coefficients = clear_margins(reference);
    FIRN_TRY(firn_padded_analyse(padded, map, true, reference->grid, coefficients, err));
    if (power)
        firn_padded_power(padded, reference->grid, coefficients, power);
    return FIRN_OK;
}

void firn_host_reference_set_section(firn_host_reference *reference, const firn_complex *section)
{
    memcpy(clear_margins(reference), section,
           (size_t)firn_host_voxels(reference->grid) * sizeof *section);
}

typedef enum { CLEAR, ADD, MOVE, MOVE_AND_ADD } voxel_action;

/* Moving leaves zeros behind. CLEAR zeroes `from` and has no use for `to`. */
static void for_all_voxels(firn_volume_grid grid, voxel_action action, firn_voxel *from,
                           firn_voxel *to)
{
    enum { RUN = 1 << 14 };
    size_t voxels = firn_volume_voxels(grid);
#pragma omp parallel for schedule(static)
    for (size_t first = 0; first < voxels; first += RUN) {
        size_t count = voxels - first < RUN ? voxels - first : RUN;
        if (action == MOVE)
            memcpy(to + first, from + first, count * sizeof *from);
        if (action == ADD || action == MOVE_AND_ADD) {
            for (size_t i = first; i < first + count; i++)
                to[i] += from[i];
        }
        if (action != ADD)
            memset(from + first, 0, count * sizeof *from);
    }
}

firn_status firn_host_sums_reset(firn_host_sums *sums, firn_volume_grid grid, int largest_size,
                                 firn_error *err)
{
    size_t used_bytes = sums->buffer.bytes;
    firn_status status = reserve(&sums->buffer, grid, largest_size, sizeof(firn_sum), err);
    /* A buffer that has grown is zero, and so is any beyond the grid that it was used with. */
    if (status == FIRN_OK && sums->buffer.bytes == used_bytes)
        for_all_voxels(sums->grid, CLEAR, sums->buffer.memory, NULL);
    sums->grid = grid;
    sums->voxels = sums->buffer.memory;
    sums->has_flushed = false;
    return status;
}

void firn_host_sums_release(firn_host_sums *sums)
{
    firn_buffer_release(&sums->buffer);
    firn_buffer_release(&sums->flushed);
    *sums = (firn_host_sums){0};
}

firn_status firn_host_sums_flush(firn_host_sums *sums, firn_error *err)
{
    FIRN_TRY(firn_buffer_reserve(&sums->flushed, 1, sums->buffer.bytes, err));
    for_all_voxels(sums->grid, sums->has_flushed ? MOVE_AND_ADD : MOVE, sums->buffer.memory,
                   sums->flushed.memory);
    sums->has_flushed = true;
    return FIRN_OK;
}

firn_sum *firn_host_sums_gather(firn_host_sums *sums)
{
    if (sums->has_flushed)
        for_all_voxels(sums->grid, ADD, sums->flushed.memory, sums->buffer.memory);
    sums->has_flushed = false;
    return sums->voxels;
}

void firn_host_sums_add(firn_host_sums *sums, firn_host_sums *other)
{
    for_all_voxels(sums->grid, ADD, (firn_voxel *)firn_host_sums_gather(other),
                   (firn_voxel *)firn_host_sums_gather(sums));
}
