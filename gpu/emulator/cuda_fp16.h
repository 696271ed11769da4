/* Half precision and the tensor-core product of gpu/tensor.cuh, emulated. */
#ifndef FIRN_GPU_EMULATOR_CUDA_FP16_H
#define FIRN_GPU_EMULATOR_CUDA_FP16_H

#include "cuda_runtime.h"

namespace emulator
{

/* Scaling by 2^112 lines up the exponents of the two formats, subnormal numbers included. */
inline float from_half(unsigned half)
{
    uint32_t bits = (half & 0x8000) << 16 | (half & 0x7fff) << 13;
    float value;
    memcpy(&value, &bits, sizeof value);
    if ((half & 0x7c00) == 0)
        return (float)(half & 0x3ff) * (half & 0x8000 ? -0x1p-24f : 0x1p-24f);
    return value * ((half & 0x7c00) == 0x7c00 ? INFINITY : 0x1p112f);
}

inline uint16_t to_half(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t sign = bits >> 16 & 0x8000, rebiased = (bits & 0x7fffffff) - (112 << 23);
    if (!(fabsf(value) < 65520))
        return sign | 0x7c00;
    if (fabsf(value) < 0x1p-14f)
        return sign | lrintf(fabsf(value) * 0x1p24f);
    return sign | (rebiased + 0xfff + (rebiased >> 13 & 1)) >> 13;
}

inline void multiply_add(uint4 a, uint2 b, float (&sum)[4])
{
    struct Registers {
        unsigned a[4], b[2];
    } own = {{a.x, a.y, a.z, a.w}, {b.x, b.y}};
    const Offer *lanes = exchange(&own, sizeof own);
    int g = lane() / 4, c = lane() % 4;
    for (int k = 0; k < 4; k++) {
        Registers rows = offered<Registers>(lanes[4 * g + k]);
        for (int column = 0; column < 2; column++) {
            Registers columns = offered<Registers>(lanes[4 * (2 * c + column) + k]);
            for (int i = 0; i < 4; i++) {
                unsigned left = rows.a[i], right = columns.b[i / 2];
                sum[2 * (i % 2) + column] += from_half(left) * from_half(right) +
                                             from_half(left >> 16) * from_half(right >> 16);
            }
        }
    }
}

} // namespace emulator

struct __half {
    uint16_t bits;
};

inline float __half2float(__half half)
{
    return emulator::from_half(half.bits);
}

struct __half2 {
    uint16_t x, y;
};

inline __half2 __floats2half2_rn(float x, float y)
{
    return {emulator::to_half(x), emulator::to_half(y)};
}

inline float2 __half22float2(__half2 pair)
{
    return {emulator::from_half(pair.x), emulator::from_half(pair.y)};
}

#endif
