/* From maps to the padded transforms that searches read. */
#include "gpu/maps.cuh"
#include "volume/weights_math.h"

namespace firn
{

static firn_status apply_filter(Gpu &gpu, const Reference &reference, firn_error *err)
{
    firn_volume_grid grid = gpu.grid;
    int radius = reference.source.filter.zero_radius;
    const float *host_gain = reference.source.filter.axial_gain;
    if (radius < 0 && !host_gain)
        return FIRN_OK;
    float *gain = host_gain ? (float *)gpu.bounce.data : nullptr;
    if (gain)
        CUDA_TRY(to_device(gain, host_gain, grid.reach + 1));
    float2 *voxels = (float2 *)reference.buffer.data;
    for_each_voxel(grid.reach, [=] __device__(int x, int y, int z) {
        bool zeroed = radius >= 0 && x * x + y * y + z * z <= radius * radius;
        float2 &voxel = voxels[firn_volume_index(grid, x, y, z)];
        voxel = scaled(voxel, zeroed ? 0 : gain ? gain[abs(z)] : 1);
    });
    return FIRN_OK;
}

/* Gives the device's copy of the weights, or NULL if the reference has none. */
static firn_status apply_weights(Gpu &gpu, const Reference &reference, const float **copy,
                                 firn_error *err)
{
    firn_volume_grid grid = gpu.grid;
    FIRN_TRY(constant_copy(gpu, reference.source.weights, firn_weight_count(grid) * sizeof(float),
                           (const void **)copy, err));
    const float *weights = *copy;
    if (!weights)
        return FIRN_OK;
    float2 *voxels = (float2 *)reference.buffer.data;
    for_each_voxel(grid.radius, [=] __device__(int x, int y, int z) {
        float2 &voxel = voxels[firn_volume_index(grid, x, y, z)];
        voxel = scaled(voxel, firn_weight_at(weights, grid, x, y, z));
    });
    return FIRN_OK;
}

static firn_status upload_section(firn_volume_grid grid, const Reference &reference,
                                  firn_error *err)
{
    size_t pixels = strides_of(grid).section;
    firn_complex *voxels = (firn_complex *)reference.buffer.data;
    CUDA_TRY(clear(voxels, firn_volume_voxels(grid)));
    CUDA_TRY(to_device(voxels + pixels, reference.source.section, pixels));
    return FIRN_OK;
}

/* The stages of a transform lie among the voxels that it is to fill, as far as they fit, and
 * otherwise in `work`. The last stage has the voxels' own layout, so each of its lines is read
 * before it is overwritten. */
static MapWork cut_stages(firn_volume_grid grid, float2 *voxels, Carver &work)
{
    Carver within = {(char *)voxels, 0};
    auto take = [&](size_t count) {
        bool fits = within.used / sizeof(float2) + count <= firn_volume_voxels(grid);
        return (fits ? within : work).take<float2>(count);
    };
    size_t box = grid.box_px, width = grid.reach + 1;
    int length = grid.padding * grid.box_px;
    MapWork stages = {};
    stages.padded = {grid.box_px, length,
                     grid.reach,  work.take<float2>((size_t)length * line_batch(length)),
                     nullptr,     nullptr};
    stages.padded.after_y = take(box * (2 * grid.reach + 1) * width);
    stages.padded.after_x = take(box * box * width);
    stages.map = (float *)take(divide_up(map_voxels(grid.box_px), 2));
    return stages;
}

size_t reference_work_bytes(firn_volume_grid grid)
{
    Carver measure;
    cut_stages(grid, nullptr, measure);
    return measure.used;
}

/* for_slices makes up for the taper of the interpolation that will read the voxels. */
static firn_status transform_map(Gpu &gpu, firn_volume_grid grid, const float *host_map,
                                 bool for_slices, float2 *voxels, firn_error *err)
{
    MapWork work;
    auto layout = [&](Carver &carver) { work = cut_stages(grid, voxels, carver); };
    FIRN_TRY(carve(gpu, gpu.work, gpu.work_limit, layout, err));
    int box = grid.box_px;
    CUDA_TRY(to_device(work.map, host_map, map_voxels(box)));
    const float *map = work.map;
    auto corrected = [=] __device__(int x, int y, int z) {
        float value = map[map_index(x, y, z, box)];
        return for_slices ? value / firn_interpolation_taper(length_of(x, y, z), grid) : value;
    };
    auto put = [=] __device__(int x, int y, int z, float2 value) {
        bool inside =
            x * x + y * y + z * z <= grid.radius * grid.radius && !firn_beyond_nyquist(grid, y, z);
        voxels[firn_volume_index(grid, x, y, z)] = scaled(value, inside ? 1.0f / (box * box) : 0);
    };
    FIRN_TRY(forward_transform(gpu, work.padded, corrected, put, err));
    gpu.work.held = false;
    return FIRN_OK;
}

firn_status analyse_map(Gpu &gpu, const float *map, const firn_padded_spectrum *spectrum,
                        firn_error *err)
{
    size_t count = firn_volume_voxels(spectrum->grid);
    FIRN_TRY(reserve(gpu, gpu.cache, count * sizeof(float2), err));
    FIRN_TRY(transform_map(gpu, spectrum->grid, map, false, (float2 *)gpu.cache.data, err));
    CUDA_TRY(to_host(spectrum->coefficients, (const firn_complex *)gpu.cache.data, count));
    return FIRN_OK;
}

static firn_status make_reference(Gpu &gpu, const Reference &reference, firn_error *err)
{
    FIRN_TRY(transform_map(gpu, gpu.grid, reference.source.map, true,
                           (float2 *)reference.buffer.data, err));
    const float *weights;
    FIRN_TRY(apply_weights(gpu, reference, &weights, err));
    return apply_filter(gpu, reference, err);
}

/* sums holds half the power and the number of voxels, by shell. */
static void keep_amplitudes(Reference &reference, const std::vector<double> &sums, double *power)
{
    shell_means(sums, power);
    reference.amplitude.resize(sums.size() / 2);
    for (size_t j = 0; j < reference.amplitude.size(); j++)
        reference.amplitude[j] = sqrt(2 * power[j]);
}

/* power may be NULL. */
static firn_status measure_reference(Gpu &gpu, Reference &reference, double *power, firn_error *err)
{
    firn_volume_grid grid = gpu.grid;
    const float2 *voxels = (const float2 *)reference.buffer.data;
    auto terms_at = [=] __device__(int x, int y, int z, float *terms) {
        terms[0] = squared_modulus(voxels[firn_volume_index(grid, x, y, z)]) / 2;
        terms[1] = !firn_beyond_nyquist(grid, y, z);
        return firn_padded_shell(x * x + y * y + z * z, grid.padding);
    };
    std::vector<double> sums, unread(grid.box_px / 2 + 1);
    FIRN_TRY(sum_by_shell<2>(gpu, grid.radius, terms_at, sums, err));
    keep_amplitudes(reference, sums, power ? power : unread.data());
    return FIRN_OK;
}

/* Another process has made it. */
static firn_status fetch_placed(Gpu &gpu, Reference &reference, firn_error *err)
{
    CUDA_TRY(to_device((firn_complex *)reference.buffer.data, reference.placed,
                       firn_volume_voxels(gpu.grid)));
    return measure_reference(gpu, reference, nullptr, err);
}

static firn_status deliver_placed(Gpu &gpu, const Reference &reference, firn_error *err)
{
    if (reference.placed)
        CUDA_TRY(to_host(reference.placed, (const firn_complex *)reference.buffer.data,
                         firn_volume_voxels(gpu.grid)));
    return FIRN_OK;
}

firn_status need_reference(Gpu &gpu, Reference &reference, firn_error *err)
{
    FIRN_TRY(reserve(gpu, reference.buffer, firn_volume_voxels(gpu.grid) * sizeof(float2), err));
    if (!reference.ready)
        FIRN_TRY(reference.source.map       ? make_reference(gpu, reference, err)
                 : reference.source.section ? upload_section(gpu.grid, reference, err)
                                            : fetch_placed(gpu, reference, err));
    reference.ready = true;
    return FIRN_OK;
}

firn_status set_reference(Gpu &gpu, Reference &reference, const float *map, double *power,
                          firn_error *err)
{
    reference.source = {};
    reference.source.map = map;
    reference.ready = false;
    FIRN_TRY(need_reference(gpu, reference, err));
    FIRN_TRY(measure_reference(gpu, reference, power, err));
    return deliver_placed(gpu, reference, err);
}

firn_status weigh_reference(Gpu &gpu, Reference &reference, const float *host_weights,
                            double *power, firn_error *err)
{
    FIRN_TRY(need_reference(gpu, reference, err));
    reference.source.weights = host_weights;
    const float *weights;
    FIRN_TRY(apply_weights(gpu, reference, &weights, err));

    firn_volume_grid grid = gpu.grid;
    const float2 *voxels = (const float2 *)reference.buffer.data;
    auto terms_at = [=] __device__(int x, int y, int z, float *terms) {
        terms[0] = squared_modulus(voxels[firn_volume_index(grid, x, y, z)]);
        terms[1] = firn_beyond_nyquist(grid, y, z) ? 0 : firn_weight_at(weights, grid, x, y, z);
        return firn_padded_shell(x * x + y * y + z * z, grid.padding);
    };
    std::vector<double> sums;
    FIRN_TRY(sum_by_shell<2>(gpu, grid.radius, terms_at, sums, err));
    for (size_t j = 0, count = sums.size() / 2; j < count; j++)
        power[j] = firn_weighted_power(sums[j], sums[count + j]);
    return deliver_placed(gpu, reference, err);
}

firn_status filter_reference(Gpu &gpu, Reference &reference, const firn_reference_filter *filter,
                             firn_error *err)
{
    FIRN_TRY(need_reference(gpu, reference, err));
    reference.source.filter = *filter;
    FIRN_TRY(apply_filter(gpu, reference, err));
    return deliver_placed(gpu, reference, err);
}

firn_status set_planar_reference(Gpu &gpu, Reference &reference, const firn_complex *section,
                                 firn_error *)
{
    reference.source = {};
    reference.source.section = section;
    reference.ready = false;

    firn_volume_grid grid = gpu.grid;
    int shell_count = grid.box_px / 2 + 1;
    std::vector<double> sums(2 * shell_count), power(shell_count);
    for (int y = -grid.reach; y <= grid.reach; y++) {
        for (int x = 0; x <= grid.reach; x++, section++) {
            if (x * x + y * y > grid.radius * grid.radius)
                continue;
            int shell = firn_padded_shell(x * x + y * y, grid.padding);
            sums[shell] += (section->re * section->re + section->im * section->im) / 2;
            sums[shell_count + shell]++;
        }
    }
    keep_amplitudes(reference, sums, power.data());
    return FIRN_OK;
}

} // namespace firn
