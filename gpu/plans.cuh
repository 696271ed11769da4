/* cuFFT plans. Each has a fixed batch, so that a job makes three or four in all. */
#ifndef FIRN_GPU_PLANS_CUH
#define FIRN_GPU_PLANS_CUH

#include "gpu/device.cuh"

namespace firn
{

/* Lines transformed together, stored [element][line]: few enough to stay in the L2 cache. */
inline int line_batch(int length)
{
    return length > 128 ? 4096 : 1024;
}

/* Particles whose images are transformed together. */
inline int image_batch(int box_px)
{
    static int mega = getenv("X_BATCH") ? atoi(getenv("X_BATCH")) : 8;
    return std::clamp((mega << 20) / (box_px * box_px), 1, 128);
}

/* All are unnormalised. direction is CUFFT_FORWARD or CUFFT_INVERSE. */
firn_status transform_lines(Gpu &gpu, int length, int direction, float2 *lines, firn_error *err);

/* Two images a particle. */
firn_status transform_images(Gpu &gpu, int box_px, float *images, float2 *spectra, firn_error *err);

/* One image a particle. Overwrites spectra. */
firn_status invert_images(Gpu &gpu, int box_px, float2 *spectra, float *images, firn_error *err);

void forget_line_plan(Gpu &gpu, int length);
void destroy_plans(Gpu &gpu);

} // namespace firn

#endif
