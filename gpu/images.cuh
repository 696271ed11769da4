/* Raw images on the device. As many as fit stay there; the others stream through two staging
 * areas, one filled by host threads while kernels read the other. */
#ifndef FIRN_GPU_IMAGES_CUH
#define FIRN_GPU_IMAGES_CUH

#include "gpu/device.cuh"

namespace firn
{

/* cache_bytes may stay on the device. gpu.batch_size images fit a staging area. */
firn_status open_images(Gpu &gpu, size_t cache_bytes, firn_error *err);

void close_images(Gpu &gpu);

/* The operation of backend/backend.h. */
firn_status load_images(Gpu &gpu, const int64_t *ids, int count, int box_px, firn_error *err);

/* Gives the device addresses of at most gpu.batch_size images, which stay valid until
 * done_with_images, and starts to bring the upcoming ones. */
firn_status acquire_images(Gpu &gpu, const std::vector<int64_t> &ids,
                           const std::vector<int64_t> &upcoming, int box_px,
                           std::vector<float *> &addresses, firn_error *err);

void done_with_images(Gpu &gpu);

size_t cached_image_bytes(const Gpu &gpu);

/* What the staging areas will take if images start to stream. */
size_t staging_bytes_missing(const Gpu &gpu);

/* Frees one block of cached images, if any can go. */
bool drop_cached_images(Gpu &gpu);

} // namespace firn

#endif
