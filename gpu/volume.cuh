/* Reading, spreading into and summing over the padded grid of volume/volume_math.h. */
#ifndef FIRN_GPU_VOLUME_CUH
#define FIRN_GPU_VOLUME_CUH

#include "backend/peak_terms.h"
#include "gpu/device.cuh"

namespace firn
{

/* Steps between voxels. Kernels address a volume from its origin, so that 32 bits are enough. */
struct Strides {
    int row, section;
};

__host__ __device__ inline Strides strides_of(firn_volume_grid grid)
{
    return {grid.reach + 1, (grid.reach + 1) * (2 * grid.reach + 1)};
}

template <class T> T *origin_of(void *volume, firn_volume_grid grid)
{
    return (T *)volume + firn_volume_index(grid, 0, 0, 0);
}

/* The eight voxels around a point, or around its Friedel mate if it has x < 0. */
struct Cell {
    int offset;
    float x, y, z; /* the point within the cell */
    float sign;    /* of imaginary parts */

    __device__ int corner_offset(int corner, Strides strides) const
    {
        return offset + (corner & 1) + (corner >> 1 & 1) * strides.row +
               (corner >> 2) * strides.section;
    }

    __device__ float corner_weight(int corner) const
    {
        return (corner & 1 ? x : 1 - x) * ((corner & 2 ? y : 1 - y) * (corner & 4 ? z : 1 - z));
    }
};

__device__ inline Cell cell_at(float x, float y, float z, Strides strides)
{
    float sign = x < 0 ? -1.0f : 1.0f;
    x *= sign;
    y *= sign;
    z *= sign;
    float low_x = floorf(x), low_y = floorf(y), low_z = floorf(z);
    int offset = (int)low_z * strides.section + (int)low_y * strides.row + (int)low_x;
    return {offset, x - low_x, y - low_y, z - low_z, sign};
}

__device__ inline Cell cell_at(const firn_slice_axes &a, float qx, float qy, Strides strides)
{
    return cell_at(qx * a.x[0] + qy * a.y[0], qx * a.x[1] + qy * a.y[1], qx * a.x[2] + qy * a.y[2],
                   strides);
}

/* Trilinear, by plain loads: a texture interpolates with 8-bit weights, which would change a
 * sample's log-likelihood by 0.01 to 0.1. */
__device__ inline float2 interpolate(const float2 *origin, const Cell &cell, Strides strides)
{
    float2 value = make_float2(0, 0);
#pragma unroll
    for (int corner = 0; corner < 8; corner += 2) {
        const float2 *pair = origin + cell.corner_offset(corner, strides);
        float2 low = __ldg(pair), high = __ldg(pair + 1);
        float low_weight = cell.corner_weight(corner), high_weight = cell.corner_weight(corner + 1);
        value.x += low_weight * low.x + high_weight * high.x;
        value.y += low_weight * low.y + high_weight * high.y;
    }
    value.y *= cell.sign;
    return value;
}

/* V(q) is the conjugate of V(-q), so a mate's gradient changes the sign of its real part. */
__device__ inline void read_slopes(const float2 *origin, const Cell &cell, Strides strides,
                                   firn_peak_pixel &pixel)
{
    firn_peak_value slice = {}, gradient[3] = {};
#pragma unroll
    for (int corner = 0; corner < 8; corner += 2) {
        const float2 *pair = origin + cell.corner_offset(corner, strides);
        float2 low = __ldg(pair), high = __ldg(pair + 1);
        firn_peak_value rise = {high.x - low.x, high.y - low.y};
        firn_peak_value edge = {low.x + cell.x * rise.re, low.y + cell.x * rise.im};
        float y = corner & 2 ? cell.y : 1 - cell.y, z = corner & 4 ? cell.z : 1 - cell.z;
        firn_peak_value_add(&slice, edge, y * z);
        firn_peak_value_add(&gradient[0], rise, y * z);
        firn_peak_value_add(&gradient[1], edge, corner & 2 ? z : -z);
        firn_peak_value_add(&gradient[2], edge, corner & 4 ? y : -y);
    }
    pixel.slice = {slice.re, cell.sign * slice.im};
#pragma unroll
    for (int i = 0; i < 3; i++)
        pixel.gradient[i] = {cell.sign * gradient[i].re, gradient[i].im};
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12010

/* A whole warp calls it. A lane that has nothing to add passes NULL. */
__device__ inline void add_atomically(float4 *sum, float re, float im, float weight)
{
    if (sum)
        atomicAdd(sum, make_float4(re, im, weight, 0));
}

/* Whether this lane must call add_atomically, given whether it has something to add. */
__device__ inline bool joins_in_adding(bool adds)
{
    return adds;
}

#else

/* Without vector atomics, three lanes add the three values of one voxel in one instruction. The
 * cache then sees one request for each voxel, as it does for a vector, and not three. */
__device__ inline void add_atomically(float4 *sum, float re, float im, float weight)
{
    unsigned adding = __ballot_sync(ALL_LANES, sum != nullptr);
    int lane = (int)(threadIdx.x % WARP), part = lane % 4;
#pragma unroll
    for (int first = 0; first < WARP; first += WARP / 4) {
        if ((adding >> first & 0xff) == 0)
            continue;
        int from = first + lane / 4;
        auto target = (float *)__shfl_sync(ALL_LANES, (unsigned long long)sum, from);
        float x = __shfl_sync(ALL_LANES, re, from), y = __shfl_sync(ALL_LANES, im, from);
        float z = __shfl_sync(ALL_LANES, weight, from);
        if (target && part < 3)
            atomicAdd(target + part, part == 0 ? x : part == 1 ? y : z);
    }
}

__device__ inline bool joins_in_adding(bool adds)
{
    return __ballot_sync(ALL_LANES, adds) != 0;
}

#endif

/* Blocks of 8 x 4 x 8 voxels, so that turned copies read compact regions. */
template <class Body> __global__ void voxel_kernel(int reach, Body body)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y, z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x <= reach && y <= 2 * reach && z <= 2 * reach)
        body(x, y - reach, z - reach);
}

/* Calls body(x, y, z) on the device for 0 <= x <= reach and |y|, |z| <= reach. */
template <class Body> void for_each_voxel(int reach, Body body)
{
    dim3 grid(divide_up(reach + 1, 8), divide_up(2 * reach + 1, 4), divide_up(2 * reach + 1, 8));
    launch(voxel_kernel<Body>, grid, dim3(8, 4, 8), reach, body);
}

/* A thread walks along z and adds up while the shell stays the same, which saves most atomics.
 * Only the sum over blocks is in double precision. */
template <int TERMS, class Terms>
__global__ void shell_kernel(int radius, int shell_count, Terms terms_at, double *sums)
{
    __shared__ float bins[TERMS * MAX_SHELLS];
    for (int i = threadIdx.x; i < TERMS * shell_count; i += blockDim.x)
        bins[i] = 0;
    __syncthreads();

    int column = blockIdx.x * blockDim.x + threadIdx.x;
    int x = column % (radius + 1), y = column / (radius + 1) - radius;
    int left = radius * radius - x * x - y * y;
    int height = left < 0 ? -1 : firn_whole_root(left);
    int open_shell = 0;
    float run[TERMS] = {};
    for (int z = 0; z <= height + 1 && height >= 0; z++) {
        float above[TERMS] = {}, below[TERMS] = {};
        int shell = z <= height ? terms_at(x, y, z, above) : -1;
        if (z > 0 && z <= height)
            terms_at(x, y, -z, below);
        for (int t = 0; t < TERMS; t++) {
            if (shell != open_shell && run[t] != 0) {
                atomicAdd(&bins[t * shell_count + open_shell], run[t]);
                run[t] = 0;
            }
            run[t] += above[t] + below[t];
        }
        open_shell = shell;
    }

    __syncthreads();
    for (int i = threadIdx.x; i < TERMS * shell_count; i += blockDim.x)
        if (bins[i] != 0)
            atomicAdd(&sums[i], (double)bins[i]);
}

/* Sums over the half ball x >= 0, r <= radius. terms_at(x, y, z, float *terms) may fill TERMS
 * terms, and returns a shell that depends on r alone. sums gets [term][shell]. Uses gpu.bounce. */
template <int TERMS, class Terms>
firn_status sum_by_shell(Gpu &gpu, int radius, Terms terms_at, std::vector<double> &sums,
                         firn_error *err)
{
    int shell_count = gpu.job.box_px / 2 + 1;
    sums.resize(TERMS * shell_count);
    double *totals = (double *)gpu.bounce.data;
    CUDA_TRY(clear(totals, sums.size()));
    launch(shell_kernel<TERMS, Terms>, divide_up((radius + 1) * (2 * radius + 1), 128), 128, radius,
           shell_count, terms_at, totals);
    CUDA_TRY(to_host(sums.data(), totals, sums.size()));
    return FIRN_OK;
}

/* Divides the first spectrum of sums by the second, a count; 0 where that is 0. */
inline void shell_means(const std::vector<double> &sums, double *means)
{
    size_t shell_count = sums.size() / 2;
    for (size_t j = 0; j < shell_count; j++)
        means[j] = sums[shell_count + j] > 0 ? sums[j] / sums[shell_count + j] : 0;
}

/* Fills the three terms of sum_by_shell that shell_correlations takes. */
__device__ inline void correlation_terms(float2 a, float2 b, float *terms)
{
    terms[0] = multiply_conjugate(a, b).x;
    terms[1] = squared_modulus(a);
    terms[2] = squared_modulus(b);
}

/* 1 at the origin, and 0 in a shell without power. */
inline void shell_correlations(const std::vector<double> &sums, double *fsc)
{
    size_t shell_count = sums.size() / 3;
    fsc[0] = 1;
    for (size_t j = 1; j < shell_count; j++) {
        double norm = sqrt(sums[shell_count + j] * sums[2 * shell_count + j]);
        fsc[j] = norm > 0 ? sums[j] / norm : 0;
    }
}

} // namespace firn

#endif
