#include "cpu/volumes.h"

#include <assert.h>
#include <string.h>

#include "volume/filter.h"
#include "volume/reconstruction/sums.h"

typedef struct {
    firn_host_reference reference; /* without voxels until it is set or placed */
    firn_host_sums sums;
} volume_slot;

struct firn_volumes {
    int slot_count, largest_size;
    volume_slot *slots;
    firn_volume_grid grid;
    firn_padded *padded;
};

static firn_volume_grid grid_of(int box_px, int padding, bool planar, int current_size)
{
    firn_volume_grid grid = firn_volume_grid_for(box_px, padding, current_size);
    grid.planar = planar;
    return grid;
}

size_t firn_volumes_bytes(const firn_job_shape *job, int current_size)
{
    firn_volume_grid grid = grid_of(job->box_px, job->padding, job->planar, current_size);
    size_t levels = job->particle_count > FIRN_PARTICLES_PER_FLUSH ? 2 : 1;
    size_t voxel_bytes = (job->sums_only ? 0 : sizeof(firn_complex)) + levels * sizeof(firn_sum);
    return (size_t)job->class_count * job->half_count * firn_volume_voxels(grid) * voxel_bytes +
           firn_padded_work_bytes(grid);
}

firn_status firn_volumes_create(const firn_job_shape *job, int thread_count, firn_volumes **out,
                                firn_error *err)
{
    (void)thread_count;
    FIRN_TRY(FIRN_ALLOCATE(*out, 1, err));
    firn_volumes *v = *out;
    *v = (firn_volumes){.slot_count = job->class_count * job->half_count,
                        .largest_size = job->largest_size,
                        .grid = grid_of(job->box_px, job->padding, job->planar, 0)};
    firn_status status = FIRN_ALLOCATE(v->slots, v->slot_count, err);
    if (status == FIRN_OK)
        status = firn_padded_create(v->grid, &v->padded, err);
    if (status != FIRN_OK) {
        firn_volumes_free(v);
        *out = NULL;
    }
    return status;
}

void firn_volumes_free(firn_volumes *v)
{
    if (!v)
        return;
    for (int i = 0; v->slots && i < v->slot_count; i++) {
        firn_host_reference_release(&v->slots[i].reference);
        firn_host_sums_release(&v->slots[i].sums);
    }
    firn_padded_free(v->padded);
    free(v->slots);
    free(v);
}

firn_status firn_volumes_filter_map(firn_volumes *v, const firn_map_filter *filter, float *map,
                                    firn_error *err)
{
    return firn_map_filter_apply(v->grid.box_px, 3, filter, map, err);
}

firn_status firn_volumes_begin_iteration(firn_volumes *v, int current_size, firn_error *err)
{
    assert(current_size <= v->grid.box_px);
    v->grid = grid_of(v->grid.box_px, v->grid.padding, v->grid.planar, current_size);
    for (int i = 0; i < v->slot_count; i++) {
        v->slots[i].reference.voxels = NULL;
        FIRN_TRY(firn_host_sums_reset(&v->slots[i].sums, v->grid, v->largest_size, err));
    }
    return FIRN_OK;
}

static firn_status need_reference(firn_volumes *v, int slot, firn_error *err)
{
    firn_host_reference *reference = &v->slots[slot].reference;
    return reference->voxels
               ? FIRN_OK
               : firn_host_reference_reserve(reference, v->grid, v->largest_size, err);
}

firn_status firn_volumes_set_reference(firn_volumes *v, int slot, const float *map, double *power,
                                       firn_error *err)
{
    FIRN_TRY(need_reference(v, slot, err));
    return firn_host_reference_make(&v->slots[slot].reference, v->padded, map, power, err);
}

void firn_volumes_filter_reference(firn_volumes *v, int slot, const firn_reference_filter *filter)
{
    assert(v->slots[slot].reference.voxels && !v->grid.planar);
    firn_padded_filter(v->grid, filter, v->slots[slot].reference.voxels);
}

firn_status firn_volumes_set_planar_reference(firn_volumes *v, int slot,
                                              const firn_complex *section, firn_error *err)
{
    assert(v->grid.planar);
    FIRN_TRY(need_reference(v, slot, err));
    firn_host_reference_set_section(&v->slots[slot].reference, section);
    return FIRN_OK;
}

void firn_volumes_place_reference(firn_volumes *v, int slot, firn_complex *memory)
{
    v->slots[slot].reference.grid = v->grid;
    v->slots[slot].reference.voxels = memory;
}

firn_status firn_volumes_set_threads(firn_volumes *v, int count, firn_error *err)
{
    (void)v, (void)count, (void)err;
    return FIRN_OK;
}

firn_volume_grid firn_volumes_grid(const firn_volumes *v)
{
    return v->grid;
}

const firn_complex *firn_volumes_reference(const firn_volumes *v, int slot)
{
    return v->slots[slot].reference.voxels;
}

firn_sum *firn_volumes_sums(firn_volumes *v, int slot)
{
    return v->slots[slot].sums.voxels;
}

firn_status firn_volumes_flush(firn_volumes *v, int slot, firn_error *err)
{
    return firn_host_sums_flush(&v->slots[slot].sums, err);
}

static firn_sum *gathered(firn_volumes *v, int slot)
{
    return firn_host_sums_gather(&v->slots[slot].sums);
}

void firn_volumes_read_sums(firn_volumes *v, int slot, size_t first, size_t count, firn_sum *voxels)
{
    assert(first + count <= firn_volume_voxels(v->grid));
    memcpy(voxels, gathered(v, slot) + first, count * sizeof *voxels);
}

void firn_volumes_write_sums(firn_volumes *v, int slot, size_t first, size_t count,
                             const firn_sum *voxels)
{
    assert(first + count <= firn_volume_voxels(v->grid));
    memcpy(gathered(v, slot) + first, voxels, count * sizeof *voxels);
}

firn_status firn_volumes_complete_sums(firn_volumes *v, int slot, const firn_matrix *operators,
                                       int operator_count, firn_error *err)
{
    firn_sums_add_mates(v->grid, gathered(v, slot));
    return firn_sums_symmetrise(v->padded, v->grid, operators, operator_count, gathered(v, slot),
                                err);
}

firn_status firn_volumes_add_copies(firn_volumes *v, int slot, const firn_screw *screws,
                                    int screw_count, firn_error *err)
{
    return firn_sums_add_copies(v->padded, v->grid, screws, screw_count, gathered(v, slot), err);
}

void firn_volumes_join_sums(firn_volumes *v, int slot, int other_slot, int shell)
{
    firn_sums_join(v->grid, shell, gathered(v, slot), gathered(v, other_slot));
}

void firn_volumes_add_sums(firn_volumes *v, int slot, int other_slot)
{
    firn_host_sums_add(&v->slots[slot].sums, &v->slots[other_slot].sums);
}

firn_status firn_volumes_correlate_sums(firn_volumes *v, int slot, int other_slot, double *fsc,
                                        firn_error *err)
{
    (void)err;
    firn_sums_correlate(v->grid, gathered(v, slot), gathered(v, other_slot), fsc);
    return FIRN_OK;
}

firn_status firn_volumes_mean_weights(firn_volumes *v, int slot, double *weights, firn_error *err)
{
    (void)err;
    firn_sums_mean_weights(v->padded, v->grid, gathered(v, slot), weights);
    return FIRN_OK;
}

firn_status firn_volumes_reconstruct(firn_volumes *v, int slot, const double *tau2,
                                     double gridding_weight, const firn_map_filter *filter,
                                     float *map, double *completeness, firn_error *err)
{
    FIRN_TRY(firn_sums_reconstruct(v->padded, v->grid, gathered(v, slot), tau2, gridding_weight,
                                   map, completeness, err));
    return filter ? firn_volumes_filter_map(v, filter, map, err) : FIRN_OK;
}
