/* The tensor-core product of a 16 x 16 and a 16 x 8 matrix of halves, summed in single precision.
 *
 * Operands live in registers. With g = lane / 4 and c = lane % 4, and pairs of depth indices
 * near = (2c, 2c + 1) and far = (2c + 8, 2c + 9), a lane holds
 *     a:   (row g, near), (row g + 8, near), (row g, far), (row g + 8, far)
 *     b:   (near, column g), (far, column g)
 *     sum: (g, 2c), (g, 2c + 1), (g + 8, 2c), (g + 8, 2c + 1) */
#ifndef FIRN_GPU_TENSOR_CUH
#define FIRN_GPU_TENSOR_CUH

#include <cuda_fp16.h>

#include "gpu/launch.cuh"

namespace firn
{

__device__ inline void multiply_add(uint4 a, uint2 b, float (&sum)[4])
{
#if defined(FIRN_CUDA_EMULATED)
    emulator::multiply_add(a, b, sum);
#elif __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
#else
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%8}, "
        "{%0,%1,%2,%3};\n"
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%6,%7}, {%9}, "
        "{%0,%1,%2,%3};"
        : "+&f"(sum[0]), "+&f"(sum[1]), "+&f"(sum[2]), "+&f"(sum[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
#endif
}

/* Two floats as two pairs of halves: high + low holds 22 bits of each. Three products,
 * high high + high low + low high, then come close to single precision. */
struct SplitPair {
    unsigned high, low;
};

__device__ inline SplitPair split(float first, float second)
{
    __half2 high = __floats2half2_rn(first, second);
    float2 rounded = __half22float2(high);
    __half2 low = __floats2half2_rn(first - rounded.x, second - rounded.y);
    SplitPair pair;
    memcpy(&pair.high, &high, sizeof high);
    memcpy(&pair.low, &low, sizeof low);
    return pair;
}

/* The two halves of a register. */
__device__ inline float2 unpack(unsigned word)
{
    __half2 pair;
    memcpy((void *)&pair, &word, sizeof word);
    return __half22float2(pair);
}

} // namespace firn

#endif
