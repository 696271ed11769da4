/* The memory of the slots, and the operations that take sums voxel by voxel. */
#include <assert.h>
#include <string.h>

#include "base/alloc.h"
#include "cpu/volume_state.h"

/* Threads share out plain loops over a volume in runs of this many voxels. */
enum { RUN_VOXELS = 1 << 14 };

typedef enum { CLEAR, ADD, MOVE, MOVE_AND_ADD } run_action;

static firn_volume_grid resized(firn_volume_grid grid, int current_size)
{
    firn_volume_grid result = firn_volume_grid_for(grid.box_px, grid.padding, current_size);
    result.planar = grid.planar;
    return result;
}

static firn_volume_grid grid_of(const firn_job_shape *job, int current_size)
{
    firn_volume_grid kind = {.box_px = job->box_px, .padding = job->padding, .planar = job->planar};
    return resized(kind, current_size);
}

size_t firn_volumes_bytes(const firn_job_shape *job, int current_size)
{
    firn_volume_grid grid = grid_of(job, current_size);
    size_t voxels = firn_volume_voxels(grid), sum_bytes = voxels * sizeof(firn_sum);
    size_t levels = job->particle_count > FIRN_PARTICLES_PER_FLUSH ? 2 : 1;
    size_t slot_bytes = (job->sums_only ? 0 : voxels * sizeof(firn_complex)) + levels * sum_bytes;
    int length = job->padding * job->box_px;
    size_t work_bytes =
        job->planar ? 0 : firn_volume_transform_work_bytes(job->box_px, length, grid.radius);
    /* Symmetrising takes a copy of one slot's sums as its work space. */
    return (size_t)job->class_count * job->half_count * slot_bytes +
           (work_bytes > sum_bytes ? work_bytes : sum_bytes);
}

static firn_status make_tables(firn_volumes *volumes, firn_error *err)
{
    firn_volume_grid full =
        firn_volume_grid_for(volumes->box_px, volumes->padding, volumes->box_px);
    int fourier_count = full.radius * full.radius + 1;
    int real_count = firn_squared_radius_count(volumes->box_px);
    FIRN_TRY(FIRN_ALLOCATE(volumes->slots, volumes->slot_count, err));
    FIRN_TRY(FIRN_ALLOCATE(volumes->half_shell, fourier_count, err));
    FIRN_TRY(FIRN_ALLOCATE(volumes->inverse_taper, real_count, err));
    for (int i = 0; i < fourier_count; i++)
        volumes->half_shell[i] = (uint16_t)(2 * sqrt(i) / full.padding);
    for (int i = 0; i < real_count; i++)
        volumes->inverse_taper[i] = 1 / firn_interpolation_taper(sqrtf((float)i), full);
    return FIRN_OK;
}

firn_status firn_volumes_create(const firn_job_shape *job, int thread_count, firn_volumes **out,
                                firn_error *err)
{
    firn_volumes *volumes = NULL;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(volumes, 1, err));
    *volumes = (firn_volumes){.box_px = job->box_px,
                              .padding = job->padding,
                              .thread_count = thread_count,
                              .slot_count = job->class_count * job->half_count,
                              .largest_size = job->largest_size,
                              .grid = grid_of(job, 0)};
    firn_status status = make_tables(volumes, err);
    if (status == FIRN_OK)
        *out = volumes;
    else
        firn_volumes_free(volumes);
    return status;
}

void firn_volumes_free(firn_volumes *volumes)
{
    if (!volumes)
        return;
    for (int i = 0; volumes->slots && i < volumes->slot_count; i++) {
        firn_buffer_release(&volumes->slots[i].reference);
        firn_buffer_release(&volumes->slots[i].sums);
        firn_buffer_release(&volumes->slots[i].flushed);
    }
    firn_volume_transform_free(volumes->padded);
    firn_buffer_release(&volumes->work);
    free(volumes->slots);
    free(volumes->half_shell);
    free(volumes->inverse_taper);
    free(volumes);
}

/* Moving leaves zeros behind. CLEAR zeroes `from` and has no use for `to`. */
static void for_all_voxels(const firn_volumes *volumes, run_action action, firn_voxel *from,
                           firn_voxel *to)
{
    size_t voxels = firn_volume_voxels(volumes->grid);
#pragma omp parallel for schedule(static) num_threads(volumes->thread_count)
    for (size_t first = 0; first < voxels; first += RUN_VOXELS) {
        size_t count = voxels - first < RUN_VOXELS ? voxels - first : RUN_VOXELS;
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

/* Address space for the largest size too: pages cost nothing until they are touched, and those
 * that have been touched then serve all later iterations. */
static firn_status reserve_volume(const firn_volumes *volumes, firn_buffer *buffer,
                                  firn_volume_grid grid, size_t voxel_bytes, firn_error *err)
{
    size_t voxels = firn_volume_voxels(grid);
    size_t largest = firn_volume_voxels(resized(grid, volumes->largest_size));
    size_t count = (voxels > largest ? voxels : largest) + FIRN_VOLUME_SLACK_BYTES / voxel_bytes;
    return firn_buffer_reserve(buffer, (int64_t)count, voxel_bytes, err);
}

firn_status firn_volumes_begin_iteration(firn_volumes *volumes, int current_size, firn_error *err)
{
    assert(current_size <= volumes->box_px);
    firn_volume_grid grid = resized(volumes->grid, current_size);
    for (int i = 0; i < volumes->slot_count; i++) {
        firn_volume_slot *slot = &volumes->slots[i];
        size_t used_bytes = slot->sums.bytes;
        slot->has_reference = slot->has_flushed = false;
        slot->placed = NULL;
        FIRN_TRY(reserve_volume(volumes, &slot->sums, grid, sizeof(firn_sum), err));
        if (slot->sums.bytes == used_bytes)
            for_all_voxels(volumes, CLEAR, slot->sums.memory, NULL);
    }
    volumes->grid = grid;
    return FIRN_OK;
}

firn_status firn_volumes_reserve_reference(firn_volumes *volumes, int slot, firn_error *err)
{
    if (volumes->slots[slot].placed)
        return FIRN_OK;
    return reserve_volume(volumes, &volumes->slots[slot].reference, volumes->grid,
                          sizeof(firn_complex), err);
}

firn_status firn_volumes_set_planar_reference(firn_volumes *volumes, int slot,
                                              const firn_complex *section, firn_error *err)
{
    assert(volumes->grid.planar);
    FIRN_TRY(firn_volumes_reserve_reference(volumes, slot, err));
    firn_complex *voxels = firn_reference_of(volumes, slot);
    size_t pixels = firn_volume_voxels(volumes->grid) / 3, bytes = pixels * sizeof *voxels;
    memset(voxels, 0, bytes);
    memcpy(voxels + pixels, section, bytes);
    memset(voxels + 2 * pixels, 0, bytes + FIRN_VOLUME_SLACK_BYTES);
    volumes->slots[slot].has_reference = true;
    return FIRN_OK;
}

void firn_volumes_place_reference(firn_volumes *volumes, int slot, firn_complex *memory)
{
    volumes->slots[slot].placed = memory;
    volumes->slots[slot].has_reference = true;
}

firn_status firn_volumes_set_threads(firn_volumes *volumes, int count, firn_error *err)
{
    volumes->thread_count = count;
    return volumes->padded ? firn_volume_transform_set_threads(volumes->padded, count, err)
                           : FIRN_OK;
}

firn_volume_grid firn_volumes_grid(const firn_volumes *volumes)
{
    return volumes->grid;
}

const firn_complex *firn_volumes_reference(const firn_volumes *volumes, int slot)
{
    return volumes->slots[slot].has_reference ? firn_reference_of(volumes, slot) : NULL;
}

firn_sum *firn_volumes_sums(firn_volumes *volumes, int slot)
{
    return volumes->slots[slot].sums.memory;
}

firn_status firn_volumes_flush(firn_volumes *volumes, int slot, firn_error *err)
{
    firn_volume_slot *state = &volumes->slots[slot];
    FIRN_TRY(reserve_volume(volumes, &state->flushed, volumes->grid, sizeof(firn_sum), err));
    for_all_voxels(volumes, state->has_flushed ? MOVE_AND_ADD : MOVE, state->sums.memory,
                   state->flushed.memory);
    state->has_flushed = true;
    return FIRN_OK;
}

firn_voxel *firn_volumes_gather_sums(firn_volumes *volumes, int slot)
{
    firn_volume_slot *state = &volumes->slots[slot];
    if (state->has_flushed)
        for_all_voxels(volumes, ADD, state->flushed.memory, state->sums.memory);
    state->has_flushed = false;
    return state->sums.memory;
}

void firn_volumes_read_sums(firn_volumes *volumes, int slot, size_t first, size_t count,
                            firn_sum *voxels)
{
    assert(first + count <= firn_volume_voxels(volumes->grid));
    memcpy(voxels, firn_volumes_gather_sums(volumes, slot) + first, count * sizeof *voxels);
}

void firn_volumes_write_sums(firn_volumes *volumes, int slot, size_t first, size_t count,
                             const firn_sum *voxels)
{
    assert(first + count <= firn_volume_voxels(volumes->grid));
    memcpy(firn_volumes_gather_sums(volumes, slot) + first, voxels, count * sizeof *voxels);
}

void firn_volumes_join_sums(firn_volumes *volumes, int slot, int other_slot, int shell)
{
    firn_voxel *first = firn_volumes_gather_sums(volumes, slot);
    firn_voxel *second = firn_volumes_gather_sums(volumes, other_slot);
    firn_volume_grid grid = volumes->grid;
    int radius = grid.padding * shell, reach = radius < grid.reach ? radius : grid.reach;
#pragma omp parallel for schedule(dynamic) num_threads(volumes->thread_count)
    for (int z = -reach; z <= reach; z++) {
        for (int y = -reach; y <= reach; y++) {
            int count = firn_row_length(radius * radius, y, z);
            size_t row = firn_volume_index(grid, 0, y, z);
            for (int x = 0; x < count && x <= reach; x++)
                first[row + x] = second[row + x] = (first[row + x] + second[row + x]) * 0.5f;
        }
    }
}

void firn_volumes_add_sums(firn_volumes *volumes, int slot, int other_slot)
{
    for_all_voxels(volumes, ADD, firn_volumes_gather_sums(volumes, other_slot),
                   firn_volumes_gather_sums(volumes, slot));
}
