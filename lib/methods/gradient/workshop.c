#include "methods/gradient/workshop.h"

#include <omp.h>

#include "base/alloc.h"
#include "methods/class2d/average.h"

void firn_sphere_mask(const firn_model_shape *shape, int edge_px, float *mask)
{
    int box = shape->box_px, depth = shape->planar ? 1 : box;
    float radius_px = (float)(shape->diameter_angstrom / (2 * shape->pixel_angstrom));
#pragma omp parallel for if (depth > 1)
    for (int line = 0; line < box * depth; line++) {
        int y = line % box - box / 2, z = line / box - depth / 2;
        for (int x = -(box / 2); x < box - box / 2; x++)
            mask[(int64_t)line * box + box / 2 + x] =
                firn_soft_step(sqrtf((float)(x * x + y * y + z * z)), radius_px, (float)edge_px);
    }
}

void firn_host_lowpass(firn_fourier *plain, double shell, float *map)
{
    firn_fourier_forward_lowpass(plain, map, shell);
    firn_fourier_inverse(plain, map);
}

static firn_status open_bench(const firn_settings *settings, const firn_model_shape *shape,
                              firn_volume_grid grid, firn_bench *bench, firn_error *err)
{
    FIRN_TRY(firn_padded_create(grid, &bench->padded, err));
    if (settings->lowpass_mask_path || (shape->planar && settings->engine.first_iteration_cc))
        FIRN_TRY(
            firn_fourier_create(shape->box_px, firn_shape_dimensions(shape), &bench->plain, err));
    if (settings->lowpass_mask_path)
        FIRN_TRY(FIRN_ALLOCATE(bench->spare, firn_shape_voxels(shape), err));
    return FIRN_ALLOCATE(bench->spectrum, shape->shell_count, err);
}

static firn_status open_workshop(const firn_settings *settings, const firn_model_shape *shape,
                                 firn_volume_grid grid, firn_workshop *workshop, firn_error *err)
{
    int count = shape->planar ? (int)fmin(settings->engine.thread_count, shape->class_count) : 1;
    FIRN_TRY(FIRN_ALLOCATE(workshop->benches, count, err));
    workshop->bench_count = count;
    for (int i = 0; i < count; i++)
        FIRN_TRY(open_bench(settings, shape, grid, &workshop->benches[i], err));
    FIRN_TRY(FIRN_ALLOCATE(workshop->sphere, firn_shape_voxels(shape), err));
    firn_sphere_mask(shape, settings->engine.mask_edge_px, workshop->sphere);
    return FIRN_OK;
}

static firn_status fit_bench(const firn_settings *settings, firn_volume_grid grid,
                             firn_bench *bench, firn_error *err)
{
    FIRN_TRY(FIRN_RESIZE(bench->coefficients, firn_host_voxels(grid), err));
    for (int h = 0; h < (settings->gradient.enabled ? 2 : 1); h++)
        FIRN_TRY(FIRN_RESIZE(bench->sums[h], firn_host_voxels(grid), err));
    if (!settings->engine.iterative_gridding || !grid.planar)
        return FIRN_OK;
    firn_padded_free(bench->convolver);
    return firn_padded_create(firn_gridding_grid(grid), &bench->convolver, err);
}

firn_status firn_workshop_prepare(const firn_settings *settings, const firn_model *model,
                                  firn_workshop *workshop, firn_error *err)
{
    firn_volume_grid grid = firn_model_grid(model, settings->engine.padding);
    if (!workshop->benches)
        FIRN_TRY(open_workshop(settings, &model->shape, grid, workshop, err));
    for (int i = 0; grid.reach != workshop->grid.reach && i < workshop->bench_count; i++)
        FIRN_TRY(fit_bench(settings, grid, &workshop->benches[i], err));
    workshop->grid = grid;
    return FIRN_OK;
}

void firn_workshop_release(firn_workshop *workshop)
{
    for (int i = 0; i < workshop->bench_count; i++) {
        firn_bench *bench = &workshop->benches[i];
        firn_padded_free(bench->padded);
        firn_padded_free(bench->convolver);
        firn_fourier_free(bench->plain);
        free(bench->coefficients);
        free(bench->sums[0]);
        free(bench->sums[1]);
        free(bench->spectrum);
        free(bench->spare);
    }
    free(workshop->benches);
    free(workshop->sphere);
    *workshop = (firn_workshop){0};
}

static firn_status first_failure(const firn_bench *benches, int count, firn_error *err)
{
    for (int i = 0; i < count; i++) {
        if (benches[i].status != FIRN_OK) {
            *err = benches[i].err;
            return benches[i].status;
        }
    }
    return FIRN_OK;
}

firn_status firn_workshop_run(const firn_workshop *workshop, const int *items, int count,
                              firn_bench_task *fetch, firn_bench_task *work, void *context,
                              firn_error *err)
{
    firn_bench *benches = workshop->benches;
    for (int first = 0; first < count; first += workshop->bench_count) {
        int taken = (int)fmin(count - first, workshop->bench_count);
        for (int i = 0; fetch && i < taken; i++) {
            benches[i].status = fetch(context, items[first + i], &benches[i]);
            FIRN_TRY(first_failure(&benches[i], 1, err));
        }
        if (taken == 1) { /* outside a region, where a map's loops find the pool of threads */
            benches->status = work(context, items[first], benches);
        } else {
#pragma omp parallel for schedule(static, 1)
            for (int i = 0; i < taken; i++)
                benches[i].status = work(context, items[first + i], &benches[i]);
        }
        FIRN_TRY(first_failure(benches, taken, err));
    }
    return FIRN_OK;
}
