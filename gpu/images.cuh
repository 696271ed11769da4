/* Raw images on the device. As many as fit stay there; the others stream through two staging
 * areas, one filled by host threads while kernels read the other. */
#ifndef FIRN_GPU_IMAGES_CUH
#define FIRN_GPU_IMAGES_CUH

#include "gpu/device.cuh"

namespace firn
{

/* Pixels are half floats if the source has them so, and otherwise floats. */
inline size_t raw_pixel_bytes(const Gpu &gpu)
{
    return gpu.job.images.read_float16 ? sizeof(uint16_t) : sizeof(float);
}

inline size_t raw_image_bytes(const Gpu &gpu, int box_px)
{
    return (size_t)box_px * box_px * raw_pixel_bytes(gpu);
}

/* Of both areas. */
inline size_t staging_bytes(const Gpu &gpu)
{
    return 2 * gpu.batch_size * raw_image_bytes(gpu, gpu.job.box_px);
}

/* cache_bytes may stay on the device. */
firn_status open_raw_images(Gpu &gpu, size_t cache_bytes, firn_error *err);

void close_raw_images(Gpu &gpu);

/* Reads the images, and keeps those that there is room for. */
firn_status load_raw_images(Gpu &gpu, const int64_t *ids, int count, int box_px, firn_error *err);

/* Appends the device addresses of at most gpu.batch_size images, which stay valid until
 * done_with_raw_images, and starts to bring the upcoming ones. */
firn_status acquire_raw_images(Gpu &gpu, const std::vector<int64_t> &ids,
                               const std::vector<int64_t> &upcoming, int box_px,
                               std::vector<const void *> &addresses, firn_error *err);

void done_with_raw_images(Gpu &gpu);

size_t cached_raw_bytes(const Gpu &gpu);

/* What more of them may take. Dropping some leaves none. */
size_t &raw_room_bytes(Gpu &gpu);

/* What the staging areas will take if images start to stream. */
size_t staging_bytes_missing(const Gpu &gpu);

/* Frees one block of cached images, if any can go. */
bool drop_raw_images(Gpu &gpu);

} // namespace firn

#endif
