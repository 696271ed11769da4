/* The work on maps of methods/variability/aligned.h. */
#include <omp.h>

#include "base/first_failure.h"
#include "methods/variability/aligned.h"
#include "volume/alignment/motion.h"
#include "volume/reconstruction/storage.h"

/* Values keep their level, and are then multiplied by gain. */
static firn_status rescale(int from_box, const float *map, int to_box, double gain, float *out,
                           firn_error *err)
{
    FIRN_TRY(firn_map_rescale(map, 3, from_box, to_box, out, err));
#pragma omp parallel for
    for (int64_t i = 0; i < (int64_t)to_box * to_box * to_box; i++)
        out[i] *= (float)gain;
    return FIRN_OK;
}

/* An image is the sum of a map's voxels along the beam, so fewer voxels have larger values. */
firn_status firn_aligned_shrink(const firn_aligned *set, const float *map, float *small,
                                firn_error *err)
{
    int box = set->input.data->box_px;
    return rescale(box, map, set->box_px, (double)box / set->box_px, small, err);
}

firn_status firn_aligned_enlarge(const firn_aligned *set, const float *small, float *map,
                                 firn_error *err)
{
    int box = set->input.data->box_px;
    return rescale(set->box_px, small, box, (double)set->box_px / box, map, err);
}

firn_status firn_aligned_shrink_mask(const firn_aligned *set, const float *mask, float *small,
                                     firn_error *err)
{
    /* Smaller values are the ripples of the cropped transform. */
    const float least = 0.03f;
    FIRN_TRY(rescale(set->input.data->box_px, mask, set->box_px, 1, small, err));
    for (int64_t i = 0; i < set->voxel_count; i++)
        small[i] = small[i] < least ? 0 : fminf(small[i], 1);
    return FIRN_OK;
}

void firn_aligned_sphere(const firn_aligned *set, double diameter_angstrom, float *mask)
{
    const float edge_px = 2;
    int box = set->box_px;
    float radius_px =
        (float)fmin(diameter_angstrom / (2 * set->pixel_angstrom), box / 2.0 - edge_px);
#pragma omp parallel for
    for (int row = 0; row < box * box; row++) {
        int y = row % box - box / 2, z = row / box - box / 2;
        for (int x = -box / 2; x < box / 2; x++)
            mask[(int64_t)row * box + x + box / 2] =
                firn_soft_step(sqrtf((float)(x * x + y * y + z * z)), radius_px, edge_px);
    }
}

static firn_status run_task(firn_aligned *set, int padding, int thread, firn_map_task *task,
                            void *context, int index, firn_error *err)
{
    firn_padded **padded = &set->transforms[(padding - 1) * set->thread_count + thread];
    if (!*padded)
        FIRN_TRY(firn_padded_create(firn_aligned_grid(set, padding, 0), padded, err));
    return task(context, index, *padded, err);
}

/* A few large maps are better served by all threads in turn. */
firn_status firn_aligned_each_map(firn_aligned *set, int padding, int count, firn_map_task *task,
                                  void *context, firn_error *err)
{
    if (count == 1 || (2 * count <= set->thread_count && padding * set->box_px >= 100)) {
        for (int i = 0; i < count; i++)
            FIRN_TRY(run_task(set, padding, 0, task, context, i, err));
        return FIRN_OK;
    }
    firn_first_failure failure = {.err = err};
#pragma omp parallel for schedule(dynamic) num_threads(set->thread_count)
    for (int i = 0; i < count; i++) {
        firn_error own;
        omp_set_num_threads(1);
        firn_first_failure_note(
            &failure, i, run_task(set, padding, omp_get_thread_num(), task, context, i, &own),
            &own);
    }
    return failure.status;
}

firn_status firn_volumes_reserve(firn_volumes *volumes, firn_volume_grid grid, int count,
                                 size_t voxel_bytes, firn_error *err)
{
    volumes->grid = grid;
    volumes->count = count;
    volumes->stride_bytes =
        (firn_volume_voxels(grid) * voxel_bytes + FIRN_VOLUME_SLACK_BYTES + 63) / 64 * 64;
    return firn_buffer_reserve(&volumes->buffer, count, volumes->stride_bytes, err);
}

void firn_volumes_release(firn_volumes *volumes)
{
    firn_buffer_release(&volumes->buffer);
    *volumes = (firn_volumes){0};
}

typedef struct {
    const float *maps;
    int64_t voxel_count;
    const firn_volumes *spectra;
} analysis;

static firn_status analyse_map(void *context, int index, firn_padded *padded, firn_error *err)
{
    const analysis *a = context;
    return firn_padded_analyse(padded, a->maps + index * a->voxel_count, true, a->spectra->grid,
                               firn_spectrum_in(a->spectra, index), err);
}

firn_status firn_aligned_analyse(firn_aligned *set, const float *maps, int count,
                                 firn_volume_grid grid, firn_volumes *spectra, firn_error *err)
{
    FIRN_TRY(firn_volumes_reserve(spectra, grid, count, sizeof(firn_complex), err));
    return firn_aligned_each_map(set, grid.padding, count, analyse_map,
                                 &(analysis){maps, set->voxel_count, spectra}, err);
}

/* ---- From residuals to a map ---- */

typedef struct {
    firn_volume_grid grid;
    const uint16_t *half_shell;
    const firn_sum *sums;
    const firn_complex *kept; /* the part of the old map that stays */
    const float *prior;       /* by shell: what is added to W */
} new_spectrum;

static void fill_row(const void *context, int y, int z, int count, firn_complex *row)
{
    const new_spectrum *n = context;
    int64_t first = firn_host_index(n->grid, 0, y, z);
    for (int x = 0; x < count; x++) {
        firn_sum sum = n->sums[first + x];
        firn_complex kept = n->kept[first + x];
        float factor =
            1 / (sum.weight + n->prior[firn_shell_of(n->half_shell[x * x + y * y + z * z])]);
        row[x] = (firn_complex){factor * (sum.re + sum.weight * kept.re),
                                factor * (sum.im + sum.weight * kept.im)};
    }
}

/* Back-projection tapers a map, so the part that stays is tapered alike before they meet. */
static void taper(const firn_padded *padded, int box, float factor, float *map)
{
#pragma omp parallel for
    for (int row = 0; row < box * box; row++) {
        int y = row % box - box / 2, z = row / box - box / 2;
        for (int x = -box / 2; x < box / 2; x++)
            map[(int64_t)row * box + x + box / 2] *=
                factor / padded->inverse_taper[x * x + y * y + z * z];
    }
}

firn_status firn_map_add_residuals(const firn_map_update *update, firn_padded *padded, float *map,
                                   firn_error *err)
{
    firn_volume_grid grid = update->sums->grid;
    taper(padded, grid.box_px, update->kept_share, map);
    FIRN_TRY(firn_padded_analyse(padded, map, false, grid, update->work, err));
    new_spectrum n = {grid, padded->half_shell, firn_sums_in(update->sums, update->index),
                      update->work, update->prior};
    return firn_padded_synthesise_from(padded, grid, fill_row, &n, true, map, err);
}
