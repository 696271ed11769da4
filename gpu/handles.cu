/* Making handles, and moving sums between the device and the host. */
#include "gpu/handles.cuh"

namespace firn
{

firn_status create_reference(Gpu &gpu, firn_reference **out, firn_error *)
{
    *out = reinterpret_cast<firn_reference *>(&gpu.references.emplace_back());
    return FIRN_OK;
}

firn_status create_sums(Gpu &gpu, firn_sums **out, firn_error *)
{
    *out = reinterpret_cast<firn_sums *>(&gpu.sums.emplace_back());
    return FIRN_OK;
}

void clear_sums(Sums &sums)
{
    sums.ready = sums.has_aside = false;
    sums.parked = std::vector<firn_sum>();
    sums.inserted = 0;
}

firn_status begin_iteration(Gpu &gpu, int current_size, firn_error *)
{
    gpu.grid = firn_job_grid(&gpu.job, current_size);
    for (Reference &reference : gpu.references) {
        reference.source = {};
        reference.ready = false;
        reference.placed = nullptr;
    }
    for (Sums &sums : gpu.sums)
        clear_sums(sums);
    return FIRN_OK;
}

firn_status need_sums(Gpu &gpu, Sums &sums, firn_error *err)
{
    size_t voxels = firn_volume_voxels(gpu.grid);
    FIRN_TRY(reserve(gpu, sums.buffer, voxels * sizeof(firn_sum), err));
    if (!sums.ready)
        CUDA_TRY(clear((firn_sum *)sums.buffer.data, voxels));
    sums.ready = true;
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

void take_back_sums(Gpu &gpu, Sums &sums)
{
    if (!sums.has_aside)
        return;
    add_voxels((float4 *)sums.buffer.data, (const float4 *)sums.aside.data,
               firn_volume_voxels(gpu.grid));
    sums.has_aside = false;
    sums.inserted += sums.inserted_aside;
}

static firn_status add_parts(Gpu &gpu, Sums &sums, firn_error *err)
{
    take_back_sums(gpu, sums);
    return add_from_host(gpu, (float4 *)sums.buffer.data, sums.parked.data(), sums.parked.size(),
                         err);
}

firn_status gather_sums(Gpu &gpu, Sums &sums, float4 **voxels, firn_error *err)
{
    FIRN_TRY(need_sums(gpu, sums, err));
    FIRN_TRY(add_parts(gpu, sums, err));
    sums.parked = std::vector<firn_sum>();
    *voxels = (float4 *)sums.buffer.data;
    return FIRN_OK;
}

firn_status park_sums(Gpu &gpu, Sums &sums, firn_error *err)
{
    if (!sums.ready)
        return FIRN_OK;
    FIRN_TRY(add_parts(gpu, sums, err));
    sums.parked.resize(firn_volume_voxels(gpu.grid));
    CUDA_TRY(to_host(sums.parked.data(), (const firn_sum *)sums.buffer.data, sums.parked.size()));
    sums.ready = false;
    sums.inserted = 0;
    return FIRN_OK;
}

firn_status restart_sums(Gpu &gpu, Sums &sums, firn_error *err)
{
    size_t voxels = firn_volume_voxels(gpu.grid);
    if (gpu.paths.page || !reserve_spare(gpu, sums.aside, voxels * sizeof(firn_sum))) {
        FIRN_TRY(park_sums(gpu, sums, err));
        return need_sums(gpu, sums, err);
    }
    sums.aside.held = false;
    if (!sums.has_aside) {
        CUDA_TRY(clear((float4 *)sums.aside.data, voxels));
        sums.inserted_aside = 0;
    }
    add_voxels((float4 *)sums.aside.data, (const float4 *)sums.buffer.data, voxels);
    CUDA_TRY(clear((float4 *)sums.buffer.data, voxels));
    sums.has_aside = true;
    sums.inserted_aside += sums.inserted;
    sums.inserted = 0;
    return FIRN_OK;
}

firn_status read_sums(Gpu &gpu, Sums &sums, size_t first, size_t count, firn_sum *voxels,
                      firn_error *err)
{
    float4 *own;
    FIRN_TRY(gather_sums(gpu, sums, &own, err));
    CUDA_TRY(to_host(voxels, (const firn_sum *)own + first, count));
    return FIRN_OK;
}

firn_status add_to_sums(Gpu &gpu, Sums &sums, size_t first, size_t count, const firn_sum *voxels,
                        firn_error *err)
{
    float4 *own;
    FIRN_TRY(gather_sums(gpu, sums, &own, err));
    return add_from_host(gpu, own + first, voxels, count, err);
}

firn_status add_sums(Gpu &gpu, Sums &sums, Sums &other, firn_error *err)
{
    float4 *totals, *terms;
    FIRN_TRY(gather_sums(gpu, sums, &totals, err));
    FIRN_TRY(gather_sums(gpu, other, &terms, err));
    add_voxels(totals, terms, firn_volume_voxels(gpu.grid));
    return FIRN_OK;
}

} // namespace firn
