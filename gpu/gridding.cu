/* The iterative density compensation of volume/volume_math.h. */
#include "gpu/maps.cuh"

namespace firn
{

/* The factors are kept divided by the class's weight. */
static firn_status compensate_once(Gpu &gpu, const Transform &t, Posterior p, float *cube,
                                   float *factors, firn_error *err)
{
    firn_volume_grid grid = p.grid;
    int side = t.box;
    auto weighted = [=] __device__(int x, int y, int z) {
        size_t i = firn_volume_index(grid, x, y, z);
        int squared_radius = x * x + y * y + z * z;
        bool inside = squared_radius < grid.radius * grid.radius;
        return make_float2(inside ? factors[i] * p.weight(p.sums[i].z, squared_radius) : 0, 0);
    };
    auto tapered = [=] __device__(int x, int y, int z) {
        return cube[map_index(x, y, z, side)] * firn_blob_transform(length_of(x, y, z), grid);
    };
    auto divide = [=] __device__(int x, int y, int z, float2 convolved) {
        factors[firn_volume_index(grid, x, y, z)] /=
            fmaxf(FIRN_GRIDDING_FLOOR, hypotf(convolved.x, convolved.y));
    };
    FIRN_TRY(inverse_transform(gpu, t, weighted, 1 / (float)map_voxels(side), cube, err));
    return forward_transform(gpu, t, tapered, divide, err);
}

firn_status compensate_density(Gpu &gpu, Posterior p, float class_weight, const float **out,
                               firn_error *err)
{
    firn_volume_grid grid = p.grid;
    int side = 2 * grid.reach + 1;
    float *cube;
    Transform transform;
    auto layout = [&](Carver &carver) {
        cube = carver.take<float>(map_voxels(side));
        transform = Transform::cut(carver, side, side, grid.reach);
    };
    FIRN_TRY(reserve(gpu, gpu.cache, firn_volume_voxels(grid) * sizeof(float), err));
    FIRN_TRY(carve(gpu, gpu.work, gpu.work_limit, layout, err));
    float *factors = (float *)gpu.cache.data;
    for_each_voxel(grid.reach, [=] __device__(int x, int y, int z) {
        bool inside = x * x + y * y + z * z < grid.radius * grid.radius;
        factors[firn_volume_index(grid, x, y, z)] = inside ? 1 / class_weight : 0;
    });
    for (int round = 0; round < FIRN_GRIDDING_ROUNDS; round++)
        FIRN_TRY(compensate_once(gpu, transform, p, cube, factors, err));
    /* The side changes with every size, so its plan would only take memory. */
    CUDA_TRY(finish());
    forget_line_plan(gpu, side);
    *out = factors;
    return FIRN_OK;
}

} // namespace firn
