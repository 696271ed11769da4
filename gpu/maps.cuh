/* What the operations on real-space maps share. */
#ifndef FIRN_GPU_MAPS_CUH
#define FIRN_GPU_MAPS_CUH

#include "gpu/handles.cuh"
#include "gpu/transform.cuh"
#include "gpu/volume.cuh"

namespace firn
{

/* The coefficients of a Fourier series, which are the same on every grid that holds them. */
struct Series {
    float2 *data;
    firn_volume_grid grid;

    static Series cut(Carver &carver, int reach)
    {
        firn_volume_grid grid = {0, 1, reach, reach, false};
        return {carver.take<float2>(firn_volume_voxels(grid)), grid};
    }

    __device__ float2 &operator()(int x, int y, int z) const
    {
        return data[firn_volume_index(grid, x, y, z)];
    }
};

/* What these operations cut from gpu.work. */
struct MapWork {
    float *map;
    Transform padded;
    /* The low-pass filter runs when the padded transform is done with, and shares its memory. */
    Transform plain;
    Series passed;
};

/* filter may be NULL. */
firn_status reserve_work(Gpu &gpu, firn_volume_grid grid, const firn_map_filter *filter,
                         MapWork *work, firn_error *err);

/* Multiplies the transform of work.map by firn_lowpass_at(|q|, shell). */
firn_status lowpass(Gpu &gpu, const MapWork &work, float shell, firn_error *err);

/* The series of a map times a mask, which may be NULL. t is unpadded and has the series' reach. */
firn_status analyse(Gpu &gpu, const Transform &t, const float *map, const float *mask,
                    Series series, firn_error *err);

inline size_t map_voxels(int box)
{
    return (size_t)box * box * box;
}

__device__ inline float length_of(int x, int y, int z)
{
    return sqrtf((float)(x * x + y * y + z * z));
}

__device__ inline size_t map_index(int x, int y, int z, int box)
{
    return ((size_t)(z + box / 2) * box + (y + box / 2)) * box + (x + box / 2);
}

__device__ inline float radius_at(size_t index, int box)
{
    int row = (int)(index / box);
    return length_of((int)(index - (size_t)row * box) - box / 2, row % box - box / 2,
                     row / box - box / 2);
}

/* Sums with their prior. */
struct Posterior {
    firn_volume_grid grid;
    const float4 *sums;
    /* By shell, or NULL for no prior: what it adds to a weight, negative where the prior's variance
     * is 0, and the weight at which the data outweigh it. */
    const float *prior, *equal_weight;

    __device__ float weight(float plain, int squared_radius) const
    {
        if (!prior || squared_radius >= grid.radius * grid.radius)
            return plain;
        int shell = firn_padded_shell(squared_radius, grid.padding);
        return prior[shell] >= 0 ? plain + prior[shell]
                                 : firn_regularised_weight(plain, 0, shell, grid.padding);
    }

    __device__ int band(int squared_radius) const
    {
        return min(firn_whole_root(squared_radius) / grid.padding, grid.radius / grid.padding - 1);
    }
};

/* What multiplies each voxel's B in place of 1 / W, by iterative density compensation. It lives in
 * gpu.cache. Overwrites gpu.work. */
firn_status compensate_density(Gpu &gpu, Posterior p, float class_weight, const float **out,
                               firn_error *err);

} // namespace firn

#endif
