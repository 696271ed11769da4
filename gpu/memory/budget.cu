#include "gpu/budget.cuh"

#include "gpu/handles.cuh"
#include "gpu/image_cache.cuh"
#include "gpu/images.cuh"
#include "gpu/slabs.cuh"

namespace firn
{

/* What a process takes outside its budget: its context, kernels and cuFFT's plans. */
constexpr size_t CONTEXT_BYTES = 600 << 20, LIBRARY_BYTES = 300 << 20;

constexpr size_t BOUNCE_BYTES = 16 << 20;
constexpr size_t SMALLEST_WORK_BYTES = 16 << 20, LARGEST_WORK_BYTES = (size_t)2 << 30;
constexpr size_t LARGEST_STAGING_BYTES = 640 << 20;
constexpr int LARGEST_BATCH = 2560;

static firn_status choose_budget(Gpu &gpu, firn_error *err)
{
    size_t free_bytes, total_bytes, sharing = std::max(gpu.options.sharing_count, 1);
    CUDA_TRY(cudaMemGetInfo(&free_bytes, &total_bytes));
    auto less = [](size_t bytes, size_t taken) { return bytes - std::min(bytes, taken); };
    /* Processes that share the device start together, before any has taken its part. */
    size_t share =
        less(free_bytes, gpu.options.spare_bytes + (sharing - 1) * CONTEXT_BYTES) / sharing;
    if (gpu.options.max_bytes > 0)
        share = std::min(share, less(gpu.options.max_bytes / sharing, CONTEXT_BYTES));
    gpu.budget = less(share, LIBRARY_BYTES);
    return FIRN_OK;
}

/* The least that an iteration takes at the job's largest size, working on one half at a time. */
static size_t needed_bytes(const Gpu &gpu, firn_volume_grid grid)
{
    size_t voxels = firn_volume_voxels(grid);
    size_t halves = gpu.job.sums_count > gpu.job.class_count ? 2 : 1;
    size_t searching =
        gpu.job.class_count * voxels * (sizeof(float2) + sizeof(firn_sum)) + 2 * gpu.work_limit;
    size_t maximising = grid.planar ? 0
                                    : std::max(halves * voxels * sizeof(firn_sum),
                                               voxels * sizeof(firn_sum) + transform_bytes(grid));
    return std::max(searching, maximising) + staging_bytes(gpu) + 2 * BOUNCE_BYTES;
}

size_t unhindered_bytes(const Gpu &gpu, firn_volume_grid grid)
{
    size_t voxels = firn_volume_voxels(grid);
    return gpu.job.reference_count * voxels * sizeof(float2) +
           (gpu.job.sums_count + 1) * voxels * sizeof(firn_sum) + gpu.work_limit +
           staging_bytes(gpu) + 2 * BOUNCE_BYTES +
           std::max(gpu.work_limit, grid.planar ? 0 : transform_bytes(grid));
}

static bool needs_slabs(const Gpu &gpu, firn_volume_grid grid)
{
    return !grid.planar && (gpu.paths.slabs || needed_bytes(gpu, grid) > gpu.budget);
}

static size_t least_bytes(const Gpu &gpu, firn_volume_grid grid)
{
    return needs_slabs(gpu, grid) ? least_bytes_in_slabs(gpu, grid) : needed_bytes(gpu, grid);
}

/* The work buffers and each staging area get the budget over this, and half of that. */
static void size_buffers(Gpu &gpu, size_t divisor)
{
    size_t staged = std::min(LARGEST_STAGING_BYTES, gpu.budget / divisor / 2) /
                    raw_image_bytes(gpu, gpu.job.box_px);
    gpu.batch_size = gpu.paths.small ? 16 : (int)std::clamp<size_t>(staged, 2, LARGEST_BATCH);
    gpu.work_limit =
        gpu.paths.small ? 1 << 16
                        : std::clamp(gpu.budget / divisor, SMALLEST_WORK_BYTES, LARGEST_WORK_BYTES);
}

firn_status configure(Gpu &gpu, const firn_job_shape *job, firn_error *err)
{
    gpu.job = *job;
    size_t widest = firn_volume_voxels(firn_job_grid(job, job->box_px));
    if (job->box_px / 2 + 1 > MAX_SHELLS || widest / 2 > 0x7f000000)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "a box of %d pixels with --pad %d is too large for the GPU backend, whose "
                         "padded box ends at about 2,000; use --pad 1 or leave --gpu out",
                         job->box_px, job->padding);
    FIRN_TRY(choose_budget(gpu, err));

    firn_volume_grid grid = firn_job_grid(job, job->largest_size);
    size_buffers(gpu, 12);
    if (needs_slabs(gpu, grid)) /* which leaves room for thicker ones, or for the whole sums */
        size_buffers(gpu, 32);
    size_t needed = least_bytes(gpu, grid);
    if (needed > gpu.budget)
        return firn_fail(err, FIRN_NO_MEMORY,
                         "the job needs %.2f GB on the GPU at image size %d, and %.2f GB are "
                         "available; raise --max_gpu_memory, put fewer ranks on the device, or use "
                         "--pad 1, fewer classes or a smaller box",
                         (double)(needed + CONTEXT_BYTES + LIBRARY_BYTES) / 1e9, job->largest_size,
                         (double)(gpu.budget + CONTEXT_BYTES + LIBRARY_BYTES) / 1e9);
    FIRN_TRY(reserve(gpu, gpu.bounce, BOUNCE_BYTES, err));
    open_cache(gpu);
    return open_raw_images(gpu, gpu.budget - needed, err);
}

firn_status plan_iteration(Gpu &gpu, int current_size, firn_error *err)
{
    FIRN_TRY(begin_iteration(gpu, current_size, err));
    return choose_slabs(gpu, needs_slabs(gpu, gpu.grid), err);
}

firn_status measure_foreign_bytes(const Gpu &gpu, size_t *bytes, firn_error *err)
{
    size_t free_bytes, total_bytes;
    CUDA_TRY(cudaMemGetInfo(&free_bytes, &total_bytes));
    *bytes = total_bytes - std::min(total_bytes, free_bytes + gpu.used);
    return FIRN_OK;
}

firn_status charge_foreign_bytes(Gpu &gpu, size_t before, firn_error *err)
{
    size_t after = 0;
    FIRN_TRY(measure_foreign_bytes(gpu, &after, err));
    gpu.budget -= std::min(gpu.budget / 4, after - std::min(after, before));
    return FIRN_OK;
}

firn_memory measure_memory(firn_device *device, int current_size)
{
    const Gpu &gpu = *static_cast<Gpu *>(device);
    firn_volume_grid grid = firn_job_grid(&gpu.job, current_size);
    size_t least = least_bytes(gpu, grid), all = unhindered_bytes(gpu, grid);
    size_t voxels = firn_volume_voxels(grid);
    size_t parked = all > gpu.budget ? gpu.job.sums_count * voxels * sizeof(firn_sum) : 0;
    double outside = CONTEXT_BYTES + LIBRARY_BYTES;
    return {(double)parked, (double)least + outside, (double)std::max(all, least) + outside,
            (double)gpu.budget + outside, (double)gpu.peak_used + outside};
}

} // namespace firn
