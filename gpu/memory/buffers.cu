/* The memory budget of device.cuh. */
#include "gpu/device.cuh"
#include "gpu/handles.cuh"
#include "gpu/image_cache.cuh"
#include "gpu/images.cuh"

namespace firn
{

void release(Gpu &gpu, Buffer &buffer)
{
    if (buffer.data)
        cudaFree(buffer.data);
    gpu.used -= buffer.bytes;
    buffer = Buffer();
}

static bool release_idle(Gpu &gpu, Buffer &buffer)
{
    if (!buffer.data || buffer.held)
        return false;
    release(gpu, buffer);
    return true;
}

static bool release_something_cheap(Gpu &gpu)
{
    for (Sums &sums : gpu.sums)
        if ((!sums.has_aside && release_idle(gpu, sums.aside)) ||
            (!sums.ready && release_idle(gpu, sums.buffer)))
            return true;
    if (release_idle(gpu, gpu.cache) || release_idle(gpu, gpu.fine) || release_idle(gpu, gpu.work))
        return true;
    for (Reference &reference : gpu.references) {
        if (release_idle(gpu, reference.buffer)) {
            reference.ready = false;
            return true;
        }
    }
    return false;
}

static firn_status make_room(Gpu &gpu, size_t bytes, firn_error *err)
{
    if (release_something_cheap(gpu) || drop_raw_images(gpu) || drop_entries(gpu))
        return FIRN_OK;
    for (Sums &sums : gpu.sums) {
        if (sums.has_aside) {
            take_back_sums(gpu, sums);
            return FIRN_OK;
        }
        if (sums.buffer.data && !sums.buffer.held) {
            FIRN_TRY(park_sums(gpu, sums, err));
            release(gpu, sums.buffer);
            return FIRN_OK;
        }
    }
    return firn_fail(err, FIRN_NO_MEMORY,
                     "the GPU has too little memory: %.2f GB are needed and at most %.2f GB are "
                     "available; raise --max_gpu_memory, put fewer ranks on the device, or use "
                     "--pad 1, fewer classes or a smaller box",
                     (double)(gpu.used + bytes) / 1e9, (double)gpu.budget / 1e9);
}

firn_status reserve(Gpu &gpu, Buffer &buffer, size_t bytes, firn_error *err)
{
    if (buffer.bytes < bytes) {
        release(gpu, buffer);
        /* Another program may have taken memory that the budget counted on. */
        while (gpu.used + bytes > gpu.budget || cudaMalloc(&buffer.data, bytes) != cudaSuccess) {
            cudaError_t code = cudaGetLastError();
            if (code != cudaErrorMemoryAllocation)
                CUDA_TRY(code);
            FIRN_TRY(make_room(gpu, bytes, err));
        }
        buffer.bytes = bytes;
        gpu.used += bytes;
        gpu.peak_used = std::max(gpu.peak_used, gpu.used);
    }
    buffer.held = true;
    return FIRN_OK;
}

bool yield_images(Gpu &gpu)
{
    size_t before = gpu.used;
    if (!drop_raw_images(gpu) && !drop_entries(gpu))
        return false;
    gpu.budget -= before - gpu.used;
    return true;
}

bool reserve_spare(Gpu &gpu, Buffer &buffer, size_t bytes)
{
    while (buffer.bytes < bytes && gpu.used - buffer.bytes + bytes > gpu.budget)
        if (!release_idle(gpu, gpu.cache) && !drop_raw_images(gpu))
            return false;
    firn_error ignored;
    return reserve(gpu, buffer, bytes, &ignored) == FIRN_OK;
}

/* Volumes and work buffers always go. Images take seconds to bring back, so they stay as far as
 * they leave free half of the card, and all that a network on a large map is likely to need. */
firn_status make_room_for_others(Gpu &gpu, uint64_t *gpus, firn_error *err)
{
    constexpr size_t LEAST_FREE_BYTES = (size_t)20 << 30;
    *gpus |= (uint64_t)1 << gpu.options.ordinal;
    while (release_something_cheap(gpu))
        continue;
    size_t raw_bytes = cached_raw_bytes(gpu) + raw_room_bytes(gpu), free_bytes, total_bytes;
    do
        CUDA_TRY(cudaMemGetInfo(&free_bytes, &total_bytes));
    while ((gpu.paths.page || free_bytes < std::max(total_bytes / 2, LEAST_FREE_BYTES)) &&
           (drop_raw_images(gpu) || drop_entries(gpu)));
    raw_room_bytes(gpu) = raw_bytes - cached_raw_bytes(gpu);
    return FIRN_OK;
}

void end_holds(Gpu &gpu)
{
    gpu.work.held = gpu.fine.held = gpu.cache.held = false;
    for (Reference &reference : gpu.references)
        reference.buffer.held = false;
    for (Sums &sums : gpu.sums)
        sums.buffer.held = false;
}

void release_all(Gpu &gpu)
{
    for (Buffer *buffer : {&gpu.work, &gpu.fine, &gpu.cache, &gpu.bounce, &gpu.inbox})
        release(gpu, *buffer);
    for (Reference &reference : gpu.references)
        release(gpu, reference.buffer);
    for (Sums &sums : gpu.sums) {
        release(gpu, sums.buffer);
        release(gpu, sums.aside);
    }
    for (std::deque<Buffer> *chain : {&gpu.search_tables, &gpu.batch_tables})
        for (Buffer &block : *chain)
            release(gpu, block);
    for (auto &constant : gpu.constants)
        release(gpu, constant.second);
}

firn_status constant_copy(Gpu &gpu, const void *host, size_t bytes, const void **copy,
                          firn_error *err)
{
    *copy = nullptr;
    if (!host)
        return FIRN_OK;
    Buffer &buffer = gpu.constants[host];
    if (!buffer.data) {
        FIRN_TRY(reserve(gpu, buffer, bytes, err));
        CUDA_TRY(to_device(buffer.data, (const char *)host, bytes));
    }
    *copy = buffer.data;
    return FIRN_OK;
}

void *Tables::take_bytes(size_t bytes)
{
    constexpr size_t SMALLEST_BLOCK = 8 << 20;
    bytes = round_up(bytes, 256);
    if (status == FIRN_OK && (blocks_used == 0 || used + bytes > blocks[blocks_used - 1].bytes)) {
        if (blocks_used == blocks.size())
            blocks.emplace_back();
        status = reserve(gpu, blocks[blocks_used++], std::max(bytes, SMALLEST_BLOCK), err);
        used = 0;
    }
    if (status != FIRN_OK)
        return nullptr;
    used += bytes;
    return blocks[blocks_used - 1].data + used - bytes;
}

} // namespace firn
