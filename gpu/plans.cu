#include "gpu/plans.cuh"

namespace firn
{

static firn_status fft_checked(cufftResult code, int length, firn_error *err)
{
    if (code == CUFFT_SUCCESS)
        return FIRN_OK;
    if (code == CUFFT_ALLOC_FAILED)
        return firn_fail(err, FIRN_NO_MEMORY,
                         "the GPU has no memory left for transforms of length %d; leave some "
                         "with --free_gpu_memory",
                         length);
    return firn_fail(err, FIRN_DEVICE_ERROR, "cuFFT failed with code %d on transforms of length %d",
                     (int)code, length);
}

static firn_status plan_for(Gpu &gpu, cufftType type, int length, int batch, cufftHandle *plan,
                            firn_error *err)
{
    auto known = gpu.plans.find({type, length, batch});
    if (known != gpu.plans.end()) {
        *plan = known->second;
        return FIRN_OK;
    }
    int shape[2] = {length, length};
    auto attempt = [&] {
        return type == CUFFT_C2C
                   ? cufftPlanMany(plan, 1, shape, shape, batch, 1, shape, batch, 1, type, batch)
                   : cufftPlanMany(plan, 2, shape, nullptr, 1, 0, nullptr, 1, 0, type, batch);
    };
    /* cuFFT also reports a lack of memory as an internal error, when it loads its kernels. */
    cufftResult code = attempt();
    while ((code == CUFFT_ALLOC_FAILED || code == CUFFT_INTERNAL_ERROR) && yield_images(gpu)) {
        cudaGetLastError();
        code = attempt();
    }
    FIRN_TRY(fft_checked(code, length, err));
    gpu.plans[{type, length, batch}] = *plan;
    return FIRN_OK;
}

firn_status transform_lines(Gpu &gpu, int length, int direction, float2 *lines, firn_error *err)
{
    cufftHandle plan;
    FIRN_TRY(plan_for(gpu, CUFFT_C2C, length, line_batch(length), &plan, err));
    return fft_checked(cufftExecC2C(plan, lines, lines, direction), length, err);
}

firn_status transform_images(Gpu &gpu, int box_px, int batch, float *images, float2 *spectra,
                             firn_error *err)
{
    cufftHandle plan;
    FIRN_TRY(plan_for(gpu, CUFFT_R2C, box_px, 2 * batch, &plan, err));
    return fft_checked(cufftExecR2C(plan, images, spectra), box_px, err);
}

firn_status invert_images(Gpu &gpu, int box_px, int batch, float2 *spectra, float *images,
                          firn_error *err)
{
    cufftHandle plan;
    FIRN_TRY(plan_for(gpu, CUFFT_C2R, box_px, batch, &plan, err));
    return fft_checked(cufftExecC2R(plan, spectra, images), box_px, err);
}

firn_status plan_images_early(Gpu &gpu, int box_px, bool inverted, firn_error *err)
{
    constexpr size_t AMPLE_BYTES = (size_t)1 << 30;
    size_t free_bytes, total_bytes;
    CUDA_TRY(cudaMemGetInfo(&free_bytes, &total_bytes));
    cufftHandle plan;
    for (int batch : {image_batch(box_px), image_batch(box_px, 0)}) {
        if (free_bytes >= AMPLE_BYTES)
            break;
        FIRN_TRY(plan_for(gpu, CUFFT_R2C, box_px, 2 * batch, &plan, err));
        if (inverted)
            FIRN_TRY(plan_for(gpu, CUFFT_C2R, box_px, batch, &plan, err));
    }
    return FIRN_OK;
}

void forget_line_plan(Gpu &gpu, int length)
{
    auto known = gpu.plans.find({CUFFT_C2C, length, line_batch(length)});
    if (known == gpu.plans.end())
        return;
    cufftDestroy(known->second);
    gpu.plans.erase(known);
}

void destroy_plans(Gpu &gpu)
{
    for (auto &plan : gpu.plans)
        cufftDestroy(plan.second);
    gpu.plans.clear();
}

} // namespace firn
