/* cuFFT plans. Each has a fixed batch, so that a job makes only a few. */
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
    return std::clamp((8 << 20) / (box_px * box_px), 1, 128);
}

/* The batch for the next of so many particles. A smaller one serves the last few. */
inline int image_batch(int box_px, int count)
{
    int whole = image_batch(box_px);
    return 2 * count > whole ? whole : divide_up(whole, 8);
}

/* All are unnormalised. direction is CUFFT_FORWARD or CUFFT_INVERSE. */
firn_status transform_lines(Gpu &gpu, int length, int direction, float2 *lines, firn_error *err);

/* Two images a particle. */
firn_status transform_images(Gpu &gpu, int box_px, int batch, float *images, float2 *spectra,
                             firn_error *err);

/* One image a particle. Overwrites spectra. */
firn_status invert_images(Gpu &gpu, int box_px, int batch, float2 *spectra, float *images,
                          firn_error *err);

/* If the card is nearly full, makes the plans for such images now. Call it before acquiring a
 * batch, while cached images can still give way. */
firn_status plan_images_early(Gpu &gpu, int box_px, bool inverted, firn_error *err);

void forget_line_plan(Gpu &gpu, int length);
void destroy_plans(Gpu &gpu);

} // namespace firn

#endif
