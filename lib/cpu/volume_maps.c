/* From maps to references, from sums to maps, and the filters of maps. */
#include <assert.h>
#include <string.h>

#include "base/alloc.h"
#include "cpu/volume_state.h"

/* The coefficients of a map, in the layout of a grid. */
typedef struct {
    firn_volume_grid grid;
    firn_complex *voxels;
    float scale;
    const uint16_t *half_shell; /* for the power spectrum */
    float lowpass_shell;        /* for the filter */
} spectrum;

static firn_status need_padded_transform(firn_volumes *volumes, firn_error *err)
{
    if (volumes->padded)
        return FIRN_OK;
    return firn_volume_transform_create(volumes->box_px, volumes->padding * volumes->box_px,
                                        volumes->thread_count, &volumes->padded, err);
}

static void store_row(void *context, int y, int z, int count, const firn_complex *row)
{
    const spectrum *s = context;
    firn_complex *to = s->voxels + firn_volume_index(s->grid, 0, y, z);
    float scale = s->scale;
    for (int x = 0; x < count; x++)
        to[x] = (firn_complex){row[x].re * scale, row[x].im * scale};
    memset(to + count, 0, (size_t)(s->grid.reach + 1 - count) * sizeof *to);
}

/* The Nyquist frequency counts as positive, so a reference is zero at its negative. */
static bool beyond_nyquist(firn_volume_grid grid, int y, int z)
{
    return -2 * (y < z ? y : z) >= grid.padding * grid.box_px;
}

static void clear_empty_rows(const firn_volumes *volumes, firn_complex *voxels)
{
    firn_volume_grid grid = volumes->grid;
    size_t row_bytes = (size_t)(grid.reach + 1) * sizeof *voxels;
#pragma omp parallel for schedule(static) num_threads(volumes->thread_count)
    for (int z = -grid.reach; z <= grid.reach; z++) {
        for (int y = -grid.reach; y <= grid.reach; y++) {
            if (y * y + z * z > grid.radius * grid.radius || beyond_nyquist(grid, y, z))
                memset(voxels + firn_volume_index(grid, 0, y, z), 0, row_bytes);
        }
    }
    memset(voxels + firn_volume_voxels(grid), 0, FIRN_VOLUME_SLACK_BYTES);
}

static void add_power(const void *context, int y, int z, int count, double *bins)
{
    const spectrum *s = context;
    const firn_complex *row = s->voxels + firn_volume_index(s->grid, 0, y, z);
    const uint16_t *half_shell = s->half_shell + y * y + z * z;
    if (beyond_nyquist(s->grid, y, z))
        return;
    for (int x = 0; x < count; x++) {
        double *bin = bins + 2 * firn_shell_of(half_shell[x * x]);
        bin[0] += (double)row[x].re * row[x].re + (double)row[x].im * row[x].im;
        bin[1] += 2; /* real components */
    }
}

firn_status firn_volumes_set_reference(firn_volumes *volumes, int slot, const float *map,
                                       double *power, firn_error *err)
{
    FIRN_TRY(need_padded_transform(volumes, err));
    FIRN_TRY(firn_volumes_reserve_reference(volumes, slot, err));
    int radius = volumes->grid.radius;
    spectrum s = {.grid = volumes->grid,
                  .voxels = firn_reference_of(volumes, slot),
                  .scale = 1.0f / (float)(volumes->box_px * volumes->box_px),
                  .half_shell = volumes->half_shell};
    clear_empty_rows(volumes, s.voxels);
    FIRN_TRY(firn_volume_forward(volumes->padded, map, volumes->inverse_taper, radius, store_row,
                                 &s, &volumes->work, err));
    volumes->slots[slot].has_reference = true;
    if (!power)
        return FIRN_OK;
    return firn_volumes_average_rows(volumes, radius * radius, add_power, &s, power, err);
}

void firn_volumes_filter_reference(firn_volumes *volumes, int slot,
                                   const firn_reference_filter *filter)
{
    assert(volumes->slots[slot].has_reference && !volumes->grid.planar);
    firn_volume_grid grid = volumes->grid;
    firn_complex *voxels = firn_reference_of(volumes, slot);
    int hole = filter->zero_radius < grid.radius ? filter->zero_radius : grid.radius;
#pragma omp parallel for schedule(dynamic) num_threads(volumes->thread_count)
    for (int z = -grid.radius; z <= grid.radius; z++) {
        float gain = filter->axial_gain ? filter->axial_gain[abs(z)] : 1;
        for (int y = -grid.radius; y <= grid.radius; y++) {
            firn_complex *row = voxels + firn_volume_index(grid, 0, y, z);
            int first = hole < 0 ? 0 : firn_row_length(hole * hole, y, z);
            int end = gain == 1 ? 0 : firn_row_length(grid.radius * grid.radius, y, z);
            memset(row, 0, (size_t)first * sizeof *row);
            for (int x = first; x < end; x++)
                row[x] = (firn_complex){row[x].re * gain, row[x].im * gain};
        }
    }
}

static void load_passed_row(void *context, int y, int z, int count, firn_complex *row)
{
    const spectrum *s = context;
    const firn_complex *from = s->voxels + firn_volume_index(s->grid, 0, y, z);
    for (int x = 0; x < count; x++) {
        float gain = firn_soft_step(sqrtf((float)(x * x + y * y + z * z)), s->lowpass_shell - 1, 2);
        row[x] = (firn_complex){from[x].re * gain, from[x].im * gain};
    }
}

static firn_status lowpass(firn_volumes *volumes, double shell, float *map, firn_error *err)
{
    int box = volumes->box_px, radius = (int)fmin(ceil(shell + 1), box);
    int reach = radius < box / 2 ? radius : box / 2;
    spectrum s = {.grid = {box, 1, reach, reach},
                  .scale = 1.0f / ((float)box * (float)box * (float)box),
                  .lowpass_shell = (float)shell};
    firn_volume_transform *plain = NULL;
    firn_status status = FIRN_ALLOCATE(s.voxels, (int64_t)firn_volume_voxels(s.grid), err);
    if (status == FIRN_OK)
        status = firn_volume_transform_create(box, box, volumes->thread_count, &plain, err);
    if (status == FIRN_OK)
        status = firn_volume_forward(plain, map, NULL, radius, store_row, &s, &volumes->work, err);
    if (status == FIRN_OK)
        status = firn_volume_inverse(plain, radius, load_passed_row, &s, map, &volumes->work, err);
    firn_volume_transform_free(plain);
    free(s.voxels);
    return status;
}

/* The voxel at r from the centre becomes gain times its value plus offset, both indexed by r^2. */
typedef struct {
    float gain, offset;
} radial_step;

static void apply_radially(const firn_volumes *volumes, const radial_step *steps, float *map)
{
    int box = volumes->box_px, centre = box / 2;
#pragma omp parallel for schedule(static) num_threads(volumes->thread_count)
    for (int line = 0; line < box * box; line++) {
        int y = line % box - centre, z = line / box - centre;
        const radial_step *row_steps = steps + y * y + z * z;
        float *row = map + (size_t)line * box + centre;
        for (int x = -centre; x < box - centre; x++)
            row[x] = row[x] * row_steps[x * x].gain + row_steps[x * x].offset;
    }
}

static firn_status flatten(firn_volumes *volumes, const firn_map_filter *filter, float *map,
                           firn_error *err)
{
    if (filter->mask) {
        size_t voxels = (size_t)volumes->box_px * volumes->box_px * volumes->box_px;
#pragma omp parallel for simd schedule(static) num_threads(volumes->thread_count)
        for (size_t i = 0; i < voxels; i++)
            map[i] *= filter->mask[i];
        return FIRN_OK;
    }
    int count = firn_squared_radius_count(volumes->box_px);
    radial_step *steps = NULL;
    FIRN_TRY(FIRN_ALLOCATE(steps, count, err));
    for (int i = 0; i < count; i++)
        steps[i].gain = firn_soft_step(sqrtf((float)i), filter->radius_px, filter->edge_px);
    apply_radially(volumes, steps, map);
    free(steps);
    return FIRN_OK;
}

firn_status firn_volumes_filter_map(firn_volumes *volumes, const firn_map_filter *filter,
                                    float *map, firn_error *err)
{
    if (filter->lowpass_shell > 0)
        FIRN_TRY(lowpass(volumes, filter->lowpass_shell, map, err));
    return filter->flatten ? flatten(volumes, filter, map, err) : FIRN_OK;
}

/* The mean of the map, weighted by 1 - gain. */
static firn_status corner_mean(firn_volumes *volumes, const radial_step *steps, const float *map,
                               double *mean, firn_error *err)
{
    int box = volumes->box_px, centre = box / 2;
    FIRN_TRY(firn_buffer_reserve(&volumes->work, box, 2 * sizeof(double), err));
    double *sections = volumes->work.memory;
#pragma omp parallel for schedule(dynamic) num_threads(volumes->thread_count)
    for (int z = -centre; z < box - centre; z++) {
        double sum = 0, weight = 0;
        for (int y = -centre; y < box - centre; y++) {
            const radial_step *row_steps = steps + y * y + z * z;
            const float *row = map + ((size_t)(z + centre) * box + (size_t)(y + centre)) * box;
            for (int x = firn_row_length(centre * centre - 1, y, z); x <= centre; x++) {
                double share = 1 - row_steps[x * x].gain;
                bool mirrored = x > 0 && centre + x < box;
                sum += share * (row[centre - x] + (mirrored ? row[centre + x] : 0));
                weight += mirrored ? 2 * share : share;
            }
        }
        sections[2 * (z + centre)] = sum;
        sections[2 * (z + centre) + 1] = weight;
    }
    double sum = 0, weight = 0;
    for (int z = 0; z < box; z++) {
        sum += sections[2 * z];
        weight += sections[2 * z + 1];
    }
    *mean = weight > 0 ? sum / weight : 0;
    return FIRN_OK;
}

/* Scales the Fourier series, blends the corners into their mean, and undoes the taper of trilinear
 * spreading. */
static firn_status correct_map(firn_volumes *volumes, float *map, firn_error *err)
{
    int box = volumes->box_px, count = firn_squared_radius_count(box);
    float scale = 1.0f / (float)(volumes->padding * volumes->padding * volumes->padding * box);
    radial_step *steps = NULL;
    FIRN_TRY(FIRN_ALLOCATE(steps, count, err));
    for (int i = 0; i < count; i++)
        steps[i].gain = firn_soft_step(sqrtf((float)i), (float)box / 2, FIRN_CORNER_EDGE_PX);
    double mean = 0;
    firn_status status = corner_mean(volumes, steps, map, &mean, err);
    for (int i = 0; i < count; i++) {
        float kept = steps[i].gain, gain = scale * volumes->inverse_taper[i];
        steps[i] = (radial_step){kept * gain, (1 - kept) * (float)mean * gain};
    }
    if (status == FIRN_OK)
        apply_radially(volumes, steps, map);
    free(steps);
    return status;
}

firn_status firn_volumes_reconstruct(firn_volumes *volumes, int slot, const double *tau2,
                                     double gridding_weight, const firn_map_filter *filter,
                                     float *map, double *completeness, firn_error *err)
{
    FIRN_TRY(need_padded_transform(volumes, err));
    FIRN_TRY(firn_volumes_sum_series(volumes, slot, tau2, gridding_weight, map, completeness, err));
    FIRN_TRY(correct_map(volumes, map, err));
    return filter ? firn_volumes_filter_map(volumes, filter, map, err) : FIRN_OK;
}
