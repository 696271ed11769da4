/* Moving sums between the device, the host and other ranks. */
#include "gpu/slots.cuh"

namespace firn
{

static void forget_sums(Slot &slot)
{
    slot.sums_ready = false;
    slot.parked = std::vector<firn_sum>();
    slot.inserted = 0;
}

firn_status begin_iteration(Gpu &gpu, int current_size, firn_error *)
{
    gpu.grid = grid_at(gpu.job, current_size);
    for (int s = 0; s < slot_count(gpu.job); s++) {
        Slot &slot = gpu.slots[s];
        slot.source = {};
        slot.reference_ready = false;
        forget_sums(slot);
    }
    return FIRN_OK;
}

firn_status need_sums(Gpu &gpu, Slot &slot, firn_error *err)
{
    size_t voxels = firn_volume_voxels(gpu.grid);
    FIRN_TRY(reserve(gpu, slot.sums, voxels * sizeof(firn_sum), err));
    if (!slot.sums_ready)
        CUDA_TRY(clear((firn_sum *)slot.sums.data, voxels));
    slot.sums_ready = true;
    return FIRN_OK;
}

static void add_voxels(float4 *sums, const float4 *other, size_t count)
{
    for_each(count, [=] __device__(size_t i) {
        float4 a = sums[i], b = other[i];
        sums[i] = make_float4(a.x + b.x, a.y + b.y, a.z + b.z, 0);
    });
}

static firn_status add_from_host(Gpu &gpu, float4 *sums, const firn_sum *voxels, size_t total,
                                 firn_error *err)
{
    size_t piece = gpu.bounce.bytes / sizeof(firn_sum);
    for (size_t first = 0; first < total; first += piece) {
        size_t count = std::min(piece, total - first);
        CUDA_TRY(to_device((firn_sum *)gpu.bounce.data, voxels + first, count));
        add_voxels(sums + first, (const float4 *)gpu.bounce.data, count);
    }
    return FIRN_OK;
}

static firn_status add_parked(Gpu &gpu, Slot &slot, firn_error *err)
{
    return add_from_host(gpu, (float4 *)slot.sums.data, slot.parked.data(), slot.parked.size(),
                         err);
}

firn_status gather_sums(Gpu &gpu, int slot, float4 **sums, firn_error *err)
{
    Slot &state = gpu.slots[slot];
    FIRN_TRY(need_sums(gpu, state, err));
    FIRN_TRY(add_parked(gpu, state, err));
    state.parked = std::vector<firn_sum>();
    *sums = (float4 *)state.sums.data;
    return FIRN_OK;
}

firn_status park_sums(Gpu &gpu, Slot &slot, firn_error *err)
{
    if (!slot.sums_ready)
        return FIRN_OK;
    FIRN_TRY(add_parked(gpu, slot, err));
    slot.parked.resize(firn_volume_voxels(gpu.grid));
    CUDA_TRY(to_host(slot.parked.data(), (const firn_sum *)slot.sums.data, slot.parked.size()));
    slot.sums_ready = false;
    slot.inserted = 0;
    return FIRN_OK;
}

firn_status read_sums(Gpu &gpu, int slot, size_t first, size_t count, firn_sum *voxels,
                      firn_error *err)
{
    float4 *sums;
    FIRN_TRY(gather_sums(gpu, slot, &sums, err));
    CUDA_TRY(to_host(voxels, (const firn_sum *)sums + first, count));
    return FIRN_OK;
}

firn_status write_sums(Gpu &gpu, int slot, size_t first, size_t count, const firn_sum *voxels,
                       firn_error *err)
{
    float4 *sums;
    FIRN_TRY(gather_sums(gpu, slot, &sums, err));
    CUDA_TRY(to_device((firn_sum *)sums + first, voxels, count));
    return FIRN_OK;
}

firn_status add_to_sums(Gpu &gpu, int slot, size_t first, size_t count, const firn_sum *voxels,
                        firn_error *err)
{
    float4 *sums;
    FIRN_TRY(gather_sums(gpu, slot, &sums, err));
    return add_from_host(gpu, sums + first, voxels, count, err);
}

firn_status add_sums(Gpu &gpu, int slot, int other_slot, firn_error *err)
{
    float4 *sums, *other;
    FIRN_TRY(gather_sums(gpu, slot, &sums, err));
    FIRN_TRY(gather_sums(gpu, other_slot, &other, err));
    add_voxels(sums, other, firn_volume_voxels(gpu.grid));
    return FIRN_OK;
}

/* The buffers change places, so that nothing is copied. */
static void move_sums(Slot &from, Slot &to)
{
    std::swap(from.sums, to.sums);
    to.sums_ready = from.sums_ready;
    to.parked = std::move(from.parked);
    to.inserted = from.inserted;
    forget_sums(from);
}

firn_status keep_sums(Gpu &gpu, int slot, firn_error *)
{
    move_sums(gpu.slots[slot], gpu.slots[slot_count(gpu.job) + slot]);
    return FIRN_OK;
}

firn_status add_kept_sums(Gpu &gpu, int slot, firn_error *err)
{
    return add_sums(gpu, slot, slot_count(gpu.job) + slot, err);
}

firn_status restore_kept_sums(Gpu &gpu, int slot, firn_error *)
{
    move_sums(gpu.slots[slot_count(gpu.job) + slot], gpu.slots[slot]);
    return FIRN_OK;
}

} // namespace firn
