/* The part of CUDA that the backend uses, on one CPU thread.
 *
 * Blocks run one after another, and a block's threads take turns at every barrier and warp
 * exchange. That shows wrong indices and formulas, reads of memory that was never written, and
 * warps that have diverged at an exchange. It shows neither races nor speed. */
#ifndef FIRN_GPU_EMULATOR_CUDA_RUNTIME_H
#define FIRN_GPU_EMULATOR_CUDA_RUNTIME_H

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <math.h>

#define __host__
#define __device__
#define __global__
#define __shared__ static
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

struct alignas(8) float2 {
    float x, y;
};
struct alignas(16) float4 {
    float x, y, z, w;
};
struct alignas(8) int2 {
    int x, y;
};
struct alignas(8) uint2 {
    unsigned x, y;
};
struct alignas(16) uint4 {
    unsigned x, y, z, w;
};
struct dim3 {
    unsigned x, y, z;
    dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z)
    {
    }
};

inline float2 make_float2(float x, float y)
{
    return {x, y};
}

inline float4 make_float4(float x, float y, float z, float w)
{
    return {x, y, z, w};
}

inline int2 make_int2(int x, int y)
{
    return {x, y};
}

struct float3 {
    float x, y, z;
};

inline uint2 make_uint2(unsigned x, unsigned y)
{
    return {x, y};
}

inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w)
{
    return {x, y, z, w};
}

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator
{

struct Offer {
    alignas(16) char bytes[32];
};

void run(dim3 grid, dim3 block, const std::function<void()> &kernel);
void barrier();
int lane();

/* Every lane of a warp calls it, and gets the 32 offers. They last until its next exchange. */
const Offer *exchange(const void *value, size_t bytes);

template <class T> T offered(const Offer &offer)
{
    static_assert(sizeof(T) <= sizeof(Offer));
    T value;
    memcpy(&value, offer.bytes, sizeof value);
    return value;
}

} // namespace emulator

inline void __syncthreads()
{
    emulator::barrier();
}

template <class T> T __shfl_sync(unsigned, T value, int lane)
{
    return emulator::offered<T>(emulator::exchange(&value, sizeof value)[lane % 32]);
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, int distance)
{
    return __shfl_sync(mask, value, emulator::lane() ^ distance);
}

template <class T> T __shfl_up_sync(unsigned mask, T value, int distance)
{
    int lane = emulator::lane();
    return __shfl_sync(mask, value, lane < distance ? lane : lane - distance);
}

inline unsigned __ballot_sync(unsigned, bool vote)
{
    const emulator::Offer *votes = emulator::exchange(&vote, sizeof vote);
    unsigned bits = 0;
    for (int lane = 0; lane < 32; lane++)
        bits |= (unsigned)emulator::offered<bool>(votes[lane]) << lane;
    return bits;
}

inline void __syncwarp()
{
    __ballot_sync(0, false);
}

template <class T> T __ldg(const T *address)
{
    return *address;
}

template <class T, class Term> T atomicAdd(T *address, Term term)
{
    T old = *address;
    *address += term;
    return old;
}

inline int __ffs(unsigned bits)
{
    return __builtin_ffs((int)bits);
}

#define __sincosf sincosf

inline void sincospif(float half_turns, float *sine, float *cosine)
{
    *sine = (float)sin(M_PI * half_turns);
    *cosine = (float)cos(M_PI * half_turns);
}

using std::max;
using std::min;

enum cudaError_t { cudaSuccess, cudaErrorMemoryAllocation, cudaErrorNoDevice, cudaErrorNotReady };
enum cudaMemcpyKind {
    cudaMemcpyHostToDevice,
    cudaMemcpyDeviceToHost,
    cudaMemcpyDeviceToDevice,
    cudaMemcpyDefault
};
enum { cudaStreamNonBlocking, cudaHostRegisterPortable };
using cudaStream_t = void *;

struct cudaDeviceProp {
    const char *name = "emulated";
    int major = 9, minor = 0;
    size_t totalGlobalMem = (size_t)3 << 29;
    int pciDomainID = 0, pciBusID = 0, pciDeviceID = 0;
    struct {
        char bytes[16];
    } uuid = {};
};

/* For the calls that have nothing to do where everything runs at once and in order. */
template <class... Arguments> cudaError_t nothing_to_do(Arguments...)
{
    return cudaSuccess;
}

#define cudaGetLastError nothing_to_do
#define cudaSetDevice nothing_to_do
#define cudaDeviceCanAccessPeer nothing_to_do
#define cudaDeviceEnablePeerAccess nothing_to_do
#define cudaDeviceDisablePeerAccess nothing_to_do
#define cudaHostRegister nothing_to_do
#define cudaHostUnregister nothing_to_do
#define cudaStreamQuery nothing_to_do
#define cudaStreamCreateWithFlags nothing_to_do
#define cudaStreamDestroy nothing_to_do
#define cudaStreamSynchronize nothing_to_do
#define cudaMallocHost cudaMalloc
#define cudaFreeHost cudaFree
#define cudaMemcpyAsync cudaMemcpy

inline const char *cudaGetErrorString(cudaError_t code)
{
    return code == cudaErrorNoDevice ? "no device" : "out of memory";
}

/* The host has the devices 0 to 9, but shows only the first unless a list such as "3,1" is set. */
inline const char *visible_devices()
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible ? visible : "0";
}

inline cudaError_t cudaGetDeviceCount(int *count)
{
    *count = (int)(strspn(visible_devices(), "0123456789,") + 1) / 2;
    return cudaSuccess;
}

inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int ordinal)
{
    properties->pciBusID = visible_devices()[2 * ordinal] - '0';
    properties->uuid.bytes[0] = (char)(0xe0 + properties->pciBusID);
    return cudaSuccess;
}

inline cudaError_t cudaDriverGetVersion(int *version)
{
    *version = 12000;
    return cudaSuccess;
}

#define CUDART_VERSION 12000

inline cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    *free_bytes = *total_bytes = cudaDeviceProp().totalGlobalMem;
    return cudaSuccess;
}

/* New memory reads as NaN, or -1, for as far as small tests reach into it. */
template <class T> cudaError_t cudaMalloc(T **memory, size_t bytes)
{
    *memory = (T *)aligned_alloc(256, (bytes + 255) / 256 * 256);
    if (!*memory)
        return cudaErrorMemoryAllocation;
    memset((void *)*memory, 0xff, min(bytes, (size_t)8 << 20));
    return cudaSuccess;
}

inline cudaError_t cudaFree(void *memory)
{
    free(memory);
    return cudaSuccess;
}

inline cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, cudaMemcpyKind,
                              cudaStream_t = nullptr)
{
    memcpy(to, from, bytes);
    return cudaSuccess;
}

inline cudaError_t cudaMemsetAsync(void *memory, int byte, size_t bytes)
{
    memset(memory, byte, bytes);
    return cudaSuccess;
}

#endif
