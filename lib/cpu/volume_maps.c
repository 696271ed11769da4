/* From maps to references, from sums to maps, and the filters of maps. */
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
                  .voxels = volumes->slots[slot].reference.memory,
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

/* What the voxels of half a shell have in common. */
typedef struct {
    double tau2;
    float prior;  /* what is added to W; negative where that depends on W */
    float lowest; /* the floor of the regularised weight */
    int shell, band;
} layer;

/* The sums of one slot with their prior. */
typedef struct {
    firn_volume_grid grid;
    const firn_voxel *sums;
    const uint16_t *half_shell;
    layer *layers; /* by half shell */
} posterior;

static float regularised(const layer *l, float weight, int padding)
{
    return l->prior >= 0 ? weight + l->prior
                         : firn_regularised_weight(weight, l->tau2, l->shell, padding);
}

static void add_regularised(const void *context, int y, int z, int count, double *bins)
{
    const posterior *p = context;
    const firn_voxel *row = p->sums + firn_volume_index(p->grid, 0, y, z);
    const uint16_t *half_shell = p->half_shell + y * y + z * z;
    double padding_cubed = p->grid.padding * p->grid.padding * p->grid.padding;
    for (int x = 0; x < count; x++) {
        const layer *l = &p->layers[half_shell[x * x]];
        double *by_band = bins + 4 * l->band, *by_shell = bins + 4 * l->shell + 2;
        by_band[0] += regularised(l, row[x][2], p->grid.padding);
        by_band[1] += 1;
        by_shell[0] += padding_cubed * l->tau2 * row[x][2] >= 1;
        by_shell[1] += 1;
    }
}

static void load_divided_row(void *context, int y, int z, int count, firn_complex *row)
{
    const posterior *p = context;
    const firn_voxel *sums = p->sums + firn_volume_index(p->grid, 0, y, z);
    const uint16_t *half_shell = p->half_shell + y * y + z * z;
    /* The next row is a whole section away, too far for the processor to foresee. */
    const firn_voxel *next = p->sums + firn_volume_index(p->grid, 0, y, z + 1);
    for (int x = 0; x < count; x += 4)
        __builtin_prefetch(next + x);
    int rim = p->grid.radius * p->grid.radius - y * y - z * z, padding = p->grid.padding;
    for (int x = 0; x < count; x++) {
        const layer *l = &p->layers[half_shell[x * x]];
        float weight = x * x < rim ? regularised(l, sums[x][2], padding) : sums[x][2];
        weight = weight > l->lowest ? weight : l->lowest;
        row[x] = firn_weighted_mean(sums[x], weight);
    }
}

static firn_status describe_layers(firn_volumes *volumes, const double *tau2, posterior *p,
                                   double *completeness, firn_error *err)
{
    int radius = p->grid.radius, padding = p->grid.padding, last_shell = radius / padding;
    FIRN_TRY(FIRN_ALLOCATE(p->layers, 2 * last_shell + 1, err));
    for (int i = 0; i <= 2 * last_shell; i++) {
        layer *l = &p->layers[i];
        l->shell = firn_shell_of(i);
        l->band = firn_band_of(i > 0 && i == 2 * last_shell ? i - 1 : i);
        l->tau2 = tau2 ? tau2[l->shell] : 0;
        if (tau2)
            l->prior = l->tau2 > 0 ? firn_regularised_weight(0, l->tau2, l->shell, padding) : -1;
    }
    const double *totals = NULL;
    FIRN_TRY(
        firn_volumes_sum_rows(volumes, radius * radius - 1, 4, add_regularised, p, &totals, err));
    for (int i = 0; i <= 2 * last_shell; i++) {
        const double *band = totals + 4 * p->layers[i].band;
        p->layers[i].lowest = band[1] > 0 ? (float)(band[0] / band[1] / 1000) : 0;
    }
    for (int j = 0; completeness && j <= volumes->box_px / 2; j++)
        completeness[j] = totals[4 * j + 3] > 0 ? totals[4 * j + 2] / totals[4 * j + 3] : 0;
    return FIRN_OK;
}

firn_status firn_volumes_reconstruct(firn_volumes *volumes, int slot, const double *tau2,
                                     const firn_map_filter *filter, float *map,
                                     double *completeness, firn_error *err)
{
    FIRN_TRY(need_padded_transform(volumes, err));
    posterior p = {volumes->grid, firn_volumes_gather_sums(volumes, slot), volumes->half_shell,
                   NULL};
    firn_status status = describe_layers(volumes, tau2, &p, completeness, err);
    if (status == FIRN_OK)
        status = firn_volume_inverse(volumes->padded, p.grid.radius, load_divided_row, &p, map,
                                     &volumes->work, err);
    free(p.layers);
    if (status == FIRN_OK)
        status = correct_map(volumes, map, err);
    return status == FIRN_OK && filter ? firn_volumes_filter_map(volumes, filter, map, err)
                                       : status;
}
