/* The masks and the correlation of volume/masking.h. */
#include <climits>

#include "gpu/maps.cuh"

namespace firn
{

/* ---- Outlines ---- */

/* One block a section. Zeroes what lies outside the sphere. */
static __global__ void keep_sphere(float *map, int box, int squared_radius, float *highest)
{
    int z = (int)blockIdx.x - box / 2;
    float top = 0;
    for (int i = threadIdx.x; i < box * box; i += blockDim.x) {
        int x = i % box - box / 2, y = i / box - box / 2;
        float &value = map[map_index(x, y, z, box)];
        if (x * x + y * y + z * z > squared_radius)
            value = 0;
        top = fmaxf(top, value);
    }
    top = block_reduce(top, Largest());
    if (threadIdx.x == 0)
        highest[blockIdx.x] = top;
}

/* Takes 0 in a body and infinity elsewhere. Gives the squared distance to the body, or infinity
 * where that is limit_px or more. The result is in spare, and then the two change places. */
static void measure_distances(int box, double limit_px, float *&values, float *&spare)
{
    float limit = (float)ceil(limit_px * limit_px);
    int reach = (int)std::min<double>(limit_px, box), taps = 2 * reach + 1;
    for (size_t stride = 1; stride < map_voxels(box); stride *= box) {
        const float *from = values;
        float *to = spare;
        for_each(map_voxels(box), [=] __device__(size_t i) {
            int place = (int)(i / stride % box);
            float least = INFINITY;
            /* With bounds from max() of negated values, CUDA 13.0 overruns the loop on Hopper. */
            for (int tap = 0; tap < taps; tap++) {
                int k = tap - reach;
                if (place + k >= 0 && place + k < box)
                    least = fminf(least, from[i + k * stride] + (float)(k * k));
            }
            to[i] = least < limit ? least : INFINITY;
        });
        std::swap(values, spare);
    }
}

/* Overwrites both volumes, and gives the one that holds the mask. */
static const float *grow_body(const firn_outline &outline, float threshold, float *values,
                              float *spare)
{
    size_t voxels = map_voxels(outline.box_px);
    float edge = (float)outline.edge_px;
    for_each(voxels,
             [=] __device__(size_t i) { values[i] = values[i] >= threshold ? 0 : INFINITY; });
    measure_distances(outline.box_px, outline.extension_px, values, spare);
    for_each(voxels, [=] __device__(size_t i) { values[i] = values[i] < INFINITY ? 0 : INFINITY; });
    measure_distances(outline.box_px, outline.edge_px, values, spare);
    for_each(voxels,
             [=] __device__(size_t i) { values[i] = firn_soft_step(sqrtf(values[i]), 0, edge); });
    return values;
}

firn_status outline_map(Gpu &gpu, const firn_outline *outline, const float *map, float *mask,
                        firn_error *err)
{
    int box = outline->box_px;
    firn_map_filter filter = {};
    filter.lowpass_shell = outline->lowpass_shell;
    MapWork work;
    FIRN_TRY(reserve_work(gpu, firn_volume_grid_for(box, 1, 0), &filter, &work, err));
    FIRN_TRY(reserve(gpu, gpu.cache, map_voxels(box) * sizeof(float), err));
    CUDA_TRY(to_device(work.map, map, map_voxels(box)));
    FIRN_TRY(lowpass(gpu, work, (float)outline->lowpass_shell, err));

    std::vector<float> tops(box);
    launch(keep_sphere, box, 512, work.map, box, (int)fmin(pow(outline->radius_px, 2), INT_MAX),
           (float *)gpu.bounce.data);
    CUDA_TRY(to_host(tops.data(), (const float *)gpu.bounce.data, tops.size()));
    float threshold = firn_outline_threshold(outline, *std::max_element(tops.begin(), tops.end()));
    const float *result = grow_body(*outline, threshold, work.map, (float *)gpu.cache.data);
    CUDA_TRY(to_host(mask, result, map_voxels(box)));
    return FIRN_OK;
}

/* ---- Correlation ---- */

/* Overwrites the series. */
static firn_status scramble(Gpu &gpu, const Transform &t, const firn_fsc_task &task, int item,
                            float *map, Series series, firn_error *err)
{
    int box = t.box, first = task.first_random_shell;
    int radius = task.last_shell + FIRN_MARGIN_SHELLS;
    firn_draw_key key = task.key;
    key.item = item;
    auto turned = [=] __device__(int x, int y, int z) {
        int squared = x * x + y * y + z * z;
        if (squared > radius * radius)
            return make_float2(0, 0);
        if (squared < first * first)
            return series(x, y, z);
        float turns = (float)firn_random_phase(key, box, x, y, z) / FIRN_PHASE_COUNT;
        return multiply_conjugate(series(x, y, z), phase_of(turns));
    };
    FIRN_TRY(analyse(gpu, t, map, nullptr, series, err));
    return inverse_transform(gpu, t, turned, 1, map, err);
}

/* The Nyquist frequency counts as positive. */
static firn_status correlate_series(Gpu &gpu, Series a, Series b, int last_shell, double *fsc,
                                    firn_error *err)
{
    int box = gpu.job.box_px;
    auto terms_at = [=] __device__(int x, int y, int z, float *terms) {
        int shell = firn_shell(x * x + y * y + z * z);
        if (shell <= last_shell && 2 * min(y, z) != -box)
            correlation_terms(a(x, y, z), b(x, y, z), terms);
        return shell;
    };
    std::vector<double> sums;
    FIRN_TRY(sum_by_shell<3>(gpu, last_shell + 1, terms_at, sums, err));
    shell_correlations(sums, fsc);
    return FIRN_OK;
}

firn_status correlate_maps(Gpu &gpu, const firn_fsc_task *task, double *fsc, firn_error *err)
{
    int box = gpu.job.box_px;
    int reach = std::min(task->last_shell + FIRN_MARGIN_SHELLS, box / 2);
    float *map, *mask;
    Series series[2];
    Transform t;
    auto layout = [&](Carver &carver) {
        map = carver.take<float>(map_voxels(box));
        mask = task->mask ? carver.take<float>(map_voxels(box)) : nullptr;
        for (Series &one : series)
            one = Series::cut(carver, reach);
        t = Transform::cut(carver, box, box, reach);
    };
    FIRN_TRY(carve(gpu, gpu.work, gpu.work_limit, layout, err));
    if (mask)
        CUDA_TRY(to_device(mask, task->mask, map_voxels(box)));
    for (int h = 0; h < 2; h++) {
        CUDA_TRY(to_device(map, task->maps[h], map_voxels(box)));
        if (task->first_random_shell > 0)
            FIRN_TRY(scramble(gpu, t, *task, h, map, series[h], err));
        FIRN_TRY(analyse(gpu, t, map, mask, series[h], err));
    }
    return correlate_series(gpu, series[0], series[1], task->last_shell, fsc, err);
}

} // namespace firn
