/* The first step of preparing images, which those with a usable cache entry skip. */
#ifndef FIRN_GPU_IMAGES_TRANSFORM_CUH
#define FIRN_GPU_IMAGES_TRANSFORM_CUH

#include "gpu/search.cuh"

namespace firn
{

struct FreshImage {
    int particle; /* in the chunk */
    float background_sum, background_weight;
};

/* With the optics group's correction, which may be NULL. */
__device__ inline float2 corrected(float2 value, const firn_complex *correction, int source)
{
    if (!correction)
        return value;
    return multiply(value, make_float2(correction[source].re, correction[source].im));
}

/* Shifts, masks and transforms the chunk's fresh images, without their groups' corrections. One
 * with an entry leaves its pixels there, at intensity 1; another leaves them in chunk.inserted, as
 * PixelPair, at its own. The masked image's power, at that same intensity, goes by shell to
 * chunk.residuals and, for a correlation, over the rectangle to the constant in chunk.progress. */
firn_status transform_fresh_images(Gpu &gpu, const Chunk &chunk, firn_error *err);

} // namespace firn

#endif
