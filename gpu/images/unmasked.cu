#include "gpu/images/unmasked.cuh"

#include <cuda_fp16.h>

#include "gpu/images.cuh"
#include "gpu/plans.cuh"

namespace firn
{

constexpr int THREADS = 128;

static __global__ void widen_images(const void *const *raw, bool half_floats, int pixel_count,
                                    float *images)
{
    const void *source = raw[blockIdx.y];
    float *image = images + (size_t)blockIdx.y * pixel_count;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < pixel_count;
         i += gridDim.x * blockDim.x)
        image[i] =
            half_floats ? __half2float(((const __half *)source)[i]) : ((const float *)source)[i];
}

firn_status transform_unmasked(Gpu &gpu, Tables &tables, const std::vector<int64_t> &ids, int box,
                               firn_status (*check_stop)(firn_error *), const UseSpectra &use,
                               firn_error *err)
{
    const void **raw = tables.take<const void *>(gpu.batch_size);
    FIRN_TRY(tables.status);
    int count = (int)ids.size(), together = 2 * image_batch(box);
    size_t pixel_count = (size_t)box * box;
    float *images;
    float2 *spectra;
    auto layout = [&](Carver &carver) {
        images = carver.take<float>(together * pixel_count);
        spectra = carver.take<float2>((size_t)together * box * (box / 2 + 1));
    };
    FIRN_TRY(carve(gpu, gpu.work, 0, layout, err));

    auto batch_at = [&](int start) {
        return std::vector<int64_t>(ids.begin() + start,
                                    ids.begin() + std::min(count, start + gpu.batch_size));
    };
    auto transform_batch = [&](int start, int end) {
        std::vector<const void *> addresses;
        FIRN_TRY(plan_images_early(gpu, box, false, err));
        FIRN_TRY(acquire_raw_images(gpu, batch_at(start), batch_at(end), box, addresses, err));
        CUDA_TRY(to_device(raw, addresses.data(), addresses.size()));
        for (int first = start; first < end; first += together) {
            int used = std::min(together, end - first);
            /* cuFFT may transform real images in pairs, so those not in use must be finite. */
            if (used < together)
                CUDA_TRY(clear(images + used * pixel_count, (together - used) * pixel_count));
            launch(widen_images, dim3(divide_up(box * box, 16 * THREADS), used), THREADS,
                   raw + (first - start), raw_pixel_bytes(gpu) == sizeof(__half), box * box,
                   images);
            FIRN_TRY(transform_images(gpu, box, together / 2, images, spectra, err));
            use(first, used, spectra);
        }
        CUDA_TRY(finish()); /* before the staging area is filled again */
        return check_stop(err);
    };
    firn_status status = FIRN_OK;
    for (int start = 0; start < count && status == FIRN_OK; start += gpu.batch_size) {
        status = transform_batch(start, std::min(count, start + gpu.batch_size));
        done_with_raw_images(gpu);
    }
    return status;
}

} // namespace firn
