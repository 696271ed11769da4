/* Launching kernels, checking calls, and sums over a warp or a block.
 *
 * Kernels run in order on the default stream. Their errors surface at the next finish(). */
#ifndef FIRN_GPU_LAUNCH_CUH
#define FIRN_GPU_LAUNCH_CUH

#include <algorithm>
#include <cuda_runtime.h>

#include "base/error.h"

#define CUDA_TRY(call) FIRN_TRY(firn::checked(call, __func__, err))

namespace firn
{

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffff;

inline firn_status checked(cudaError_t code, const char *where, firn_error *err)
{
    if (code == cudaSuccess)
        return FIRN_OK;
    return firn_fail(err, code == cudaErrorMemoryAllocation ? FIRN_NO_MEMORY : FIRN_DEVICE_ERROR,
                     "the GPU failed in %s: %s", where, cudaGetErrorString(code));
}

/* Waits for the kernels launched so far. */
inline cudaError_t finish()
{
    cudaError_t launched = cudaGetLastError();
    return launched != cudaSuccess ? launched : cudaStreamSynchronize(nullptr);
}

template <class T> cudaError_t to_device(T *device, const T *host, size_t count)
{
    return cudaMemcpy(device, host, count * sizeof(T), cudaMemcpyHostToDevice);
}

template <class T> cudaError_t to_host(T *host, const T *device, size_t count)
{
    cudaError_t launched = cudaGetLastError();
    if (launched != cudaSuccess)
        return launched;
    return cudaMemcpy(host, device, count * sizeof(T), cudaMemcpyDeviceToHost);
}

template <class T> cudaError_t clear(T *device, size_t count)
{
    return cudaMemsetAsync(device, 0, count * sizeof(T));
}

template <class T> __host__ __device__ constexpr T divide_up(T value, int divisor)
{
    return (value + divisor - 1) / divisor;
}

template <class T> __host__ __device__ constexpr T round_up(T value, int multiple)
{
    return divide_up(value, multiple) * multiple;
}

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, Arguments... arguments)
{
    if (grid.x == 0 || grid.y == 0 || grid.z == 0)
        return;
#ifdef FIRN_CUDA_EMULATED
    emulator::run(grid, block, [&] { kernel(arguments...); });
#else
    kernel<<<grid, block>>>(arguments...);
#endif
}

template <class Body> __global__ void each_kernel(size_t count, Body body)
{
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        body(i);
}

/* Calls body(i) on the device for every i below count. */
template <class Body> void for_each(size_t count, Body body)
{
    launch(each_kernel<Body>, (unsigned)divide_up(count, 256), 256, count, body);
}

struct Add {
    template <class T> __device__ T operator()(T a, T b) const
    {
        return a + b;
    }
};

struct Largest {
    template <class T> __device__ T operator()(T a, T b) const
    {
        return b > a ? b : a;
    }
};

/* Every lane calls it and gets the result. */
template <class T, class Combine = Add> __device__ T warp_reduce(T value, Combine combine = {})
{
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}

/* Every thread of a one-dimensional block of whole warps calls it and gets the result. */
template <class T, class Combine = Add> __device__ T block_reduce(T value, Combine combine = {})
{
    __shared__ T partial[WARP];
    value = warp_reduce(value, combine);
    __syncthreads();
    if (threadIdx.x % WARP == 0)
        partial[threadIdx.x / WARP] = value;
    __syncthreads();
    value = partial[0];
    for (unsigned warp = 1; warp < blockDim.x / WARP; warp++)
        value = combine(value, partial[warp]);
    return value;
}

__device__ inline float2 multiply(float2 a, float2 b)
{
    return make_float2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

/* a conj(b) */
__device__ inline float2 multiply_conjugate(float2 a, float2 b)
{
    return make_float2(a.x * b.x + a.y * b.y, a.y * b.x - a.x * b.y);
}

__device__ inline float2 scaled(float2 a, float factor)
{
    return make_float2(a.x * factor, a.y * factor);
}

__device__ inline float squared_modulus(float2 a)
{
    return a.x * a.x + a.y * a.y;
}

/* exp(-2 pi i turns), to about 5e-7. */
__device__ inline float2 phase_of(float turns)
{
    float2 phase;
    __sincosf(-6.283185307f * (turns - rintf(turns)), &phase.y, &phase.x);
    return phase;
}

} // namespace firn

#endif
