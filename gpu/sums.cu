/* Symmetry, the join of half sets, and the spectra of sums. */
#include "gpu/handles.cuh"
#include "gpu/volume.cuh"

namespace firn
{

static void add_friedel_mates(firn_volume_grid grid, float4 *sums)
{
    int side = 2 * grid.reach + 1;
    for_each((size_t)side * side / 2, [=] __device__(size_t i) {
        int y = (int)(i % side) - grid.reach, z = (int)(i / side) - grid.reach;
        float4 &here = sums[firn_volume_index(grid, 0, y, z)];
        float4 &mate = sums[firn_volume_index(grid, 0, -y, -z)];
        float4 sum = make_float4(here.x + mate.x, here.y - mate.y, here.z + mate.z, 0);
        here = sum;
        mate = make_float4(sum.x, -sum.y, sum.z, 0);
    });
}

/* A firn_screw in single precision. */
struct Screw {
    float m[9];
    float turns_per_z;
};

static void add_turned_copies(firn_volume_grid grid, const float4 *origin, const Screw *screws,
                              int screw_count, float4 *result)
{
    Strides strides = strides_of(grid);
    for_each_voxel(grid.reach, [=] __device__(int x, int y, int z) {
        float4 sum = origin[z * strides.section + y * strides.row + x];
        int copies = x * x + y * y + z * z <= grid.radius * grid.radius ? screw_count : 0;
        for (int i = 0; i < copies; i++) {
            const float *m = screws[i].m;
            Cell cell = cell_at(m[0] * x + m[1] * y + m[2] * z, m[3] * x + m[4] * y + m[5] * z,
                                m[6] * x + m[7] * y + m[8] * z, strides);
            float2 data = make_float2(0, 0);
#pragma unroll
            for (int corner = 0; corner < 8; corner++) {
                float4 voxel = __ldg(origin + cell.corner_offset(corner, strides));
                float weight = cell.corner_weight(corner);
                data.x += weight * voxel.x;
                data.y += weight * cell.sign * voxel.y;
                sum.z += weight * voxel.z;
            }
            data = multiply(data, phase_of(-screws[i].turns_per_z * z));
            sum.x += data.x;
            sum.y += data.y;
        }
        result[firn_volume_index(grid, x, y, z)] = sum;
    });
}

firn_status add_copies(Gpu &gpu, Sums &sums, const firn_screw *screws, int screw_count,
                       firn_error *err)
{
    if (screw_count == 0)
        return FIRN_OK;
    firn_volume_grid grid = gpu.grid;
    std::vector<Screw> narrowed(screw_count);
    for (int i = 0; i < screw_count; i++) {
        for (int element = 0; element < 9; element++)
            narrowed[i].m[element] = (float)screws[i].turn.m[element / 3][element % 3];
        narrowed[i].turns_per_z = (float)(screws[i].shift_z_px / (grid.padding * grid.box_px));
    }
    float4 *voxels;
    FIRN_TRY(gather_sums(gpu, sums, &voxels, err));
    Tables tables(gpu, gpu.batch_tables, err);
    const Screw *on_device = tables.upload(narrowed);
    FIRN_TRY(tables.status);
    size_t bytes = firn_volume_voxels(grid) * sizeof(float4);
    FIRN_TRY(reserve(gpu, gpu.cache, bytes, err));
    add_turned_copies(grid, origin_of<float4>(voxels, grid), on_device, screw_count,
                      (float4 *)gpu.cache.data);
    CUDA_TRY(cudaMemcpy(voxels, gpu.cache.data, bytes, cudaMemcpyDeviceToDevice));
    return FIRN_OK;
}

firn_status complete_sums(Gpu &gpu, Sums &sums, const firn_matrix *operators, int operator_count,
                          firn_error *err)
{
    float4 *voxels;
    FIRN_TRY(gather_sums(gpu, sums, &voxels, err));
    add_friedel_mates(gpu.grid, voxels);
    std::vector<firn_screw> screws;
    for (int i = 0; i < operator_count; i++)
        screws.push_back({operators[i], 0});
    return add_copies(gpu, sums, screws.data(), operator_count, err);
}

firn_status join_sums(Gpu &gpu, Sums &sums, Sums &other, int shell, firn_error *err)
{
    float4 *first, *second;
    FIRN_TRY(gather_sums(gpu, sums, &first, err));
    FIRN_TRY(gather_sums(gpu, other, &second, err));
    firn_volume_grid grid = gpu.grid;
    int radius = grid.padding * shell;
    for_each_voxel(std::min(radius, grid.reach), [=] __device__(int x, int y, int z) {
        if (x * x + y * y + z * z > radius * radius)
            return;
        size_t i = firn_volume_index(grid, x, y, z);
        float4 a = first[i], b = second[i];
        first[i] = second[i] = make_float4((a.x + b.x) / 2, (a.y + b.y) / 2, (a.z + b.z) / 2, 0);
    });
    return FIRN_OK;
}

/* B / W on the unpadded grid. */
__device__ static float2 unpadded_mean(const float4 *sums, firn_volume_grid grid, int qx, int qy,
                                       int qz)
{
    firn_sum sum = firn_unpadded_sum(grid, (const firn_sum *)sums, qx, qy, qz);
    return sum.weight > 0 ? make_float2(sum.re / sum.weight, sum.im / sum.weight)
                          : make_float2(0, 0);
}

firn_status correlate_sums(Gpu &gpu, Sums &sums, Sums &other, double *fsc, firn_error *err)
{
    float4 *first, *second;
    FIRN_TRY(gather_sums(gpu, sums, &first, err));
    FIRN_TRY(gather_sums(gpu, other, &second, err));
    firn_volume_grid grid = gpu.grid;
    auto terms_at = [=] __device__(int x, int y, int z, float *terms) {
        float2 a = unpadded_mean(first, grid, x, y, z), b = unpadded_mean(second, grid, x, y, z);
        correlation_terms(a, b, terms);
        return firn_padded_shell(x * x + y * y + z * z, 1);
    };
    std::vector<double> totals;
    FIRN_TRY(sum_by_shell<3>(gpu, grid.radius / grid.padding, terms_at, totals, err));
    shell_correlations(totals, fsc);
    return FIRN_OK;
}

firn_status mean_weights(Gpu &gpu, Sums &sums, double *weights, firn_error *err)
{
    float4 *voxels;
    FIRN_TRY(gather_sums(gpu, sums, &voxels, err));
    firn_volume_grid grid = gpu.grid;
    auto terms_at = [=] __device__(int x, int y, int z, float *terms) {
        int squared_radius = x * x + y * y + z * z;
        if (squared_radius < grid.radius * grid.radius) {
            terms[0] = voxels[firn_volume_index(grid, x, y, z)].z;
            terms[1] = 1;
        }
        return firn_padded_shell(squared_radius, grid.padding);
    };
    std::vector<double> totals;
    FIRN_TRY(sum_by_shell<2>(gpu, grid.radius, terms_at, totals, err));
    shell_means(totals, weights);
    return FIRN_OK;
}

} // namespace firn
