/* The plain transforms of raw images, for work at known poses. */
#ifndef FIRN_GPU_IMAGES_UNMASKED_CUH
#define FIRN_GPU_IMAGES_UNMASKED_CUH

#include <functional>

#include "gpu/device.cuh"

namespace firn
{

/* Gets the half transforms, as plain sums about the first pixel, of `count` images from `first` on.
 * They are valid for the kernels that it launches. */
using UseSpectra = std::function<void(int first, int count, const float2 *spectra)>;

/* For images of one box, a few at a time. Overwrites gpu.work. */
firn_status transform_unmasked(Gpu &gpu, Tables &tables, const std::vector<int64_t> &ids, int box,
                               firn_status (*check_stop)(firn_error *), const UseSpectra &use,
                               firn_error *err);

} // namespace firn

#endif
