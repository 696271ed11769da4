/* From sums to maps. */
#include "gpu/maps.cuh"

namespace firn
{

static MapWork cut_work(Carver &carver, firn_volume_grid grid, double lowpass_shell)
{
    int box = grid.box_px;
    MapWork work = {};
    work.map = carver.take<float>(map_voxels(box));
    Carver overlay = carver;
    work.padded = Transform::cut(carver, box, grid.padding * box, grid.reach);
    if (lowpass_shell > 0) {
        int reach = (int)std::min<double>(ceil(lowpass_shell + 1), box / 2);
        work.plain = Transform::cut(overlay, box, box, reach);
        work.passed = Series::cut(overlay, reach);
        carver.used = std::max(carver.used, overlay.used);
    }
    return work;
}

size_t transform_bytes(firn_volume_grid grid)
{
    Carver measure;
    cut_work(measure, grid, 0);
    return measure.used;
}

firn_status reserve_work(Gpu &gpu, firn_volume_grid grid, const firn_map_filter *filter,
                         MapWork *work, firn_error *err)
{
    double lowpass_shell = filter ? filter->lowpass_shell : 0;
    auto layout = [&](Carver &carver) { *work = cut_work(carver, grid, lowpass_shell); };
    return carve(gpu, gpu.work, gpu.work_limit, layout, err);
}

firn_status analyse(Gpu &gpu, const Transform &t, const float *map, const float *mask,
                    Series series, firn_error *err)
{
    int box = t.box;
    float scale = 1 / (float)map_voxels(box);
    auto value = [=] __device__(int x, int y, int z) {
        size_t i = map_index(x, y, z, box);
        return mask ? mask[i] * map[i] : map[i];
    };
    auto put = [=] __device__(int x, int y, int z, float2 sum) {
        series(x, y, z) = scaled(sum, scale);
    };
    return forward_transform(gpu, t, value, put, err);
}

firn_status lowpass(Gpu &gpu, const MapWork &work, float shell, firn_error *err)
{
    Series passed = work.passed;
    auto filtered = [=] __device__(int x, int y, int z) {
        return scaled(passed(x, y, z), firn_lowpass_at(length_of(x, y, z), shell));
    };
    FIRN_TRY(analyse(gpu, work.plain, work.map, nullptr, passed, err));
    return inverse_transform(gpu, work.plain, filtered, 1, work.map, err);
}

/* Filters work.map and copies it to the host. */
static firn_status deliver(Gpu &gpu, const MapWork &work, const firn_map_filter *filter,
                           float *result, firn_error *err)
{
    int box = gpu.job.box_px;
    if (filter && filter->lowpass_shell > 0)
        FIRN_TRY(lowpass(gpu, work, (float)filter->lowpass_shell, err));
    if (filter && filter->flatten) {
        const void *copy;
        FIRN_TRY(constant_copy(gpu, filter->mask, map_voxels(box) * sizeof(float), &copy, err));
        const float *mask = (const float *)copy;
        float *map = work.map, radius = filter->radius_px, edge = filter->edge_px;
        for_each(map_voxels(box), [=] __device__(size_t i) {
            map[i] *= mask ? mask[i] : firn_soft_step(radius_at(i, box), radius, edge);
        });
    }
    CUDA_TRY(to_host(result, work.map, map_voxels(box)));
    return FIRN_OK;
}

firn_status filter_map(Gpu &gpu, const firn_map_filter *filter, float *map, firn_error *err)
{
    MapWork work;
    FIRN_TRY(reserve_work(gpu, firn_volume_grid_for(gpu.job.box_px, 1, 0), filter, &work, err));
    CUDA_TRY(to_device(work.map, map, map_voxels(gpu.job.box_px)));
    return deliver(gpu, work, filter, map, err);
}

/* The mean of the regularised weight in each band. */
static firn_status band_weights(Gpu &gpu, Posterior p, double *means, firn_error *err)
{
    auto terms_at = [=] __device__(int x, int y, int z, float *terms) {
        int squared_radius = x * x + y * y + z * z;
        if (squared_radius < p.grid.radius * p.grid.radius) {
            terms[0] = p.weight(p.sums[firn_volume_index(p.grid, x, y, z)].z, squared_radius);
            terms[1] = 1;
        }
        return p.band(squared_radius);
    };
    std::vector<double> sums;
    FIRN_TRY(sum_by_shell<2>(gpu, p.grid.radius, terms_at, sums, err));
    shell_means(sums, means);
    return FIRN_OK;
}

static firn_status measure_completeness(Gpu &gpu, Posterior p, double *shares, firn_error *err)
{
    auto terms_at = [=] __device__(int x, int y, int z, float *terms) {
        int squared_radius = x * x + y * y + z * z;
        int shell = firn_padded_shell(squared_radius, p.grid.padding);
        if (p.prior && squared_radius < p.grid.radius * p.grid.radius) {
            float weight = p.sums[firn_volume_index(p.grid, x, y, z)].z;
            terms[0] = weight >= p.equal_weight[shell];
            terms[1] = 1;
        }
        return shell;
    };
    std::vector<double> sums;
    FIRN_TRY(sum_by_shell<2>(gpu, p.grid.radius, terms_at, sums, err));
    shell_means(sums, shares);
    return FIRN_OK;
}

__device__ static float corner_share(float radius, int box)
{
    return 1 - firn_soft_step(radius, (float)box / 2, FIRN_CORNER_EDGE_PX);
}

/* One block a section. totals gets the weighted sum and the weight. */
static __global__ void sum_corners(const float *map, int box, double *totals)
{
    float sum = 0, weight = 0;
    for (int i = threadIdx.x; i < box * box; i += blockDim.x) {
        size_t index = (size_t)blockIdx.x * box * box + i;
        float share = corner_share(radius_at(index, box), box);
        sum += share * map[index];
        weight += share;
    }
    double block_sum = block_reduce(sum), block_weight = block_reduce(weight);
    if (threadIdx.x == 0) {
        atomicAdd(&totals[0], block_sum);
        atomicAdd(&totals[1], block_weight);
    }
}

/* Blends the corners into their mean, and undoes the taper of trilinear spreading if it has one. */
static firn_status correct_map(firn_volume_grid grid, bool tapered, float *map, double *totals,
                               firn_error *err)
{
    int box = grid.box_px;
    CUDA_TRY(clear(totals, 2));
    launch(sum_corners, box, 512, map, box, totals);
    double found[2];
    CUDA_TRY(to_host(found, totals, 2));
    float mean = found[1] > 0 ? (float)(found[0] / found[1]) : 0;
    for_each(map_voxels(box), [=] __device__(size_t i) {
        float radius = radius_at(i, box), share = corner_share(radius, box);
        map[i] = (map[i] + share * (mean - map[i])) /
                 (tapered ? firn_interpolation_taper(radius, grid) : 1);
    });
    return FIRN_OK;
}

/* From spectrum(x, y, z), with a reference's scale, to a filtered map on the host. Uses gpu.bounce.
 */
template <class Spectrum>
static firn_status make_map(Gpu &gpu, firn_volume_grid grid, Spectrum spectrum, bool tapered,
                            const firn_map_filter *filter, float *map, firn_error *err)
{
    float factor = 1.0f / (float)(grid.padding * grid.padding * grid.padding * grid.box_px);
    MapWork work;
    FIRN_TRY(reserve_work(gpu, grid, filter, &work, err));
    FIRN_TRY(inverse_transform(gpu, work.padded, spectrum, factor, work.map, err));
    FIRN_TRY(correct_map(grid, tapered, work.map, (double *)gpu.bounce.data, err));
    return deliver(gpu, work, filter, map, err);
}

firn_status synthesise_map(Gpu &gpu, const firn_padded_spectrum *spectrum,
                           const firn_map_filter *filter, float *map, firn_error *err)
{
    firn_volume_grid grid = spectrum->grid;
    size_t count = firn_volume_voxels(grid);
    FIRN_TRY(reserve(gpu, gpu.cache, count * sizeof(float2), err));
    CUDA_TRY(to_device((firn_complex *)gpu.cache.data, spectrum->coefficients, count));
    Series series = {(float2 *)gpu.cache.data, grid};
    auto within = [=] __device__(int x, int y, int z) {
        return x * x + y * y + z * z <= grid.radius * grid.radius ? series(x, y, z)
                                                                  : make_float2(0, 0);
    };
    return make_map(gpu, grid, within, false, filter, map, err);
}

static Posterior with_prior(firn_volume_grid grid, const float4 *sums, const double *tau2,
                            Tables &tables)
{
    if (!tau2)
        return {grid, sums, nullptr, nullptr};
    std::vector<float> prior, equal_weight;
    for (int j = 0; j <= grid.box_px / 2; j++) {
        prior.push_back(tau2[j] > 0 ? firn_regularised_weight(0, tau2[j], j, grid.padding) : -1);
        equal_weight.push_back(tau2[j] > 0 ? (float)(1 / (pow(grid.padding, 3) * tau2[j]))
                                           : INFINITY);
    }
    return {grid, sums, tables.upload(prior), tables.upload(equal_weight)};
}

firn_status reconstruct(Gpu &gpu, Sums &sums, const double *tau2, double gridding_weight,
                        const firn_map_filter *filter, float *map, double *completeness,
                        firn_error *err)
{
    firn_volume_grid grid = gpu.grid;
    int shell_count = grid.box_px / 2 + 1;
    float4 *voxels;
    FIRN_TRY(gather_sums(gpu, sums, &voxels, err));
    Tables tables(gpu, gpu.batch_tables, err);
    Posterior p = with_prior(grid, voxels, tau2, tables);
    FIRN_TRY(tables.status);
    if (completeness)
        FIRN_TRY(measure_completeness(gpu, p, completeness, err));

    std::vector<double> means(shell_count);
    const float *factors = nullptr;
    if (gridding_weight > 0)
        FIRN_TRY(compensate_density(gpu, p, (float)gridding_weight, &factors, err));
    else
        FIRN_TRY(band_weights(gpu, p, means.data(), err));
    const float *band_means = tables.upload(std::vector<float>(means.begin(), means.end()));
    FIRN_TRY(tables.status);
    auto divided = [=] __device__(int x, int y, int z) {
        int squared_radius = x * x + y * y + z * z;
        if (squared_radius > grid.radius * grid.radius)
            return make_float2(0, 0);
        float4 sum = p.sums[firn_volume_index(grid, x, y, z)];
        if (factors)
            return scaled(make_float2(sum.x, sum.y), factors[firn_volume_index(grid, x, y, z)]);
        float weight = fmaxf(p.weight(sum.z, squared_radius),
                             band_means[p.band(squared_radius)] / (float)FIRN_WEIGHT_FLOOR_DIVISOR);
        return weight > 0 ? make_float2(sum.x / weight, sum.y / weight) : make_float2(0, 0);
    };
    return make_map(gpu, grid, divided, true, filter, map, err);
}

} // namespace firn
