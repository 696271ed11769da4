#include "gpu/slabs.cuh"

#include <climits>
#include <memory>

#include "cpu/setup/open.h"
#include "gpu/handles.cuh"
#include "gpu/images.cuh"
#include "gpu/volume.cuh"

namespace firn
{

/* Each slab costs a whole search. */
constexpr int MOST_SLABS = 24, SLABS_IN_TESTS = 3;

constexpr size_t PIECE_VOXELS = 4 << 20;

static size_t slab_voxels(firn_volume_grid grid, int thickness)
{
    return (size_t)(thickness + 1) * strides_of(grid).section;
}

static Slab slab_at(firn_volume_grid grid, int first_z, int thickness)
{
    Strides strides = strides_of(grid);
    int end_z = std::min(first_z + thickness, grid.reach), half = grid.reach * strides.row;
    return {first_z, end_z, first_z * strides.section - half, end_z * strides.section - half,
            first_z * strides.section};
}

/* What a search takes beside its references and sums. */
static size_t working_bytes(const Gpu &gpu, bool global)
{
    return 2 * gpu.work_limit + staging_bytes(gpu) + gpu.budget / 64 +
           (global ? least_slice_bytes(gpu) : 0);
}

size_t least_bytes_in_slabs(const Gpu &gpu, firn_volume_grid grid)
{
    size_t reference = firn_volume_voxels(grid) * sizeof(float2);
    size_t slab = slab_voxels(grid, divide_up(2 * grid.reach, MOST_SLABS)) * sizeof(firn_sum);
    return gpu.job.class_count * reference +
           std::max(gpu.job.class_count * slab + working_bytes(gpu, false),
                    reference_work_bytes(grid) + staging_bytes(gpu));
}

static firn_status open_host(Gpu &gpu, firn_error *err)
{
    /* It searches no particle, and so needs no references and no second level of sums. */
    firn_job_shape job = gpu.job;
    job.reference_count = 0;
    job.particle_count = 0;
    FIRN_TRY(firn_cpu_open(1, &gpu.host, err));
    firn_status status = gpu.host->backend->configure(gpu.host, &job, err);
    if (status == FIRN_OK)
        return FIRN_OK;
    gpu.host->backend->close(gpu.host);
    gpu.host = nullptr;
    firn_error_context(err, "the sums do not fit the GPU");
    return status;
}

firn_status need_host_sums(Gpu &gpu, Sums &sums, firn_error *err)
{
    return !gpu.host || sums.on_host ? FIRN_OK
                                     : gpu.host->backend->create_sums(gpu.host, &sums.on_host, err);
}

firn_status choose_slabs(Gpu &gpu, bool in_slabs, firn_error *err)
{
    gpu.in_slabs = false;
    if (!in_slabs)
        return FIRN_OK;
    if (!gpu.host)
        FIRN_TRY(open_host(gpu, err));
    for (Sums &sums : gpu.sums) {
        FIRN_TRY(need_host_sums(gpu, sums, err));
        release(gpu, sums.buffer);
        release(gpu, sums.aside);
    }
    for (auto &constant : gpu.constants) /* such as a mask, which the host now applies */
        release(gpu, constant.second);
    FIRN_TRY(
        gpu.host->backend->begin_iteration(gpu.host, 2 * gpu.grid.radius / gpu.grid.padding, err));
    gpu.in_slabs = true;
    return FIRN_OK;
}

/* What cannot give way to a slab. */
static size_t fixed_bytes(const Gpu &gpu)
{
    size_t bytes = gpu.bounce.bytes + gpu.inbox.bytes;
    for (const Reference &reference : gpu.references)
        bytes += reference.buffer.held ? reference.buffer.bytes : 0;
    for (const std::deque<Buffer> *chain : {&gpu.search_tables, &gpu.batch_tables})
        for (const Buffer &block : *chain)
            bytes += block.bytes;
    for (const auto &constant : gpu.constants)
        bytes += constant.second.bytes;
    return bytes;
}

Slab first_slab(Gpu &gpu, const firn_search &search)
{
    firn_volume_grid grid = gpu.grid;
    if (!gpu.in_slabs)
        return {-grid.reach, grid.reach, INT_MIN, INT_MAX, 0};
    for (Buffer *buffer : {&gpu.work, &gpu.fine, &gpu.cache}) /* which may have grown */
        release(gpu, *buffer);
    const bool *active = search.class_active;
    size_t class_count =
        std::max<size_t>(1, std::count(active, active + search.imaging.class_count, true));
    size_t taken = fixed_bytes(gpu) + working_bytes(gpu, search.direction_prior != nullptr);
    size_t sections = (gpu.budget - std::min(gpu.budget, taken)) /
                      (class_count * slab_voxels(grid, 0) * sizeof(firn_sum));
    int cells = 2 * grid.reach;
    int thickest = (int)std::clamp<size_t>(sections, 2, cells + 1) - 1;
    int count = gpu.paths.slabs ? SLABS_IN_TESTS : std::min(MOST_SLABS, divide_up(cells, thickest));
    return slab_at(grid, -grid.reach, divide_up(cells, count));
}

bool is_last_slab(const Gpu &gpu, const Slab &slab)
{
    return slab.end_z == gpu.grid.reach;
}

Slab next_slab(const Gpu &gpu, const Slab &slab)
{
    return slab_at(gpu.grid, slab.end_z, slab.end_z - slab.first_z);
}

firn_status need_slab(Gpu &gpu, Sums &sums, const Slab &slab, float4 **origin, firn_error *err)
{
    if (!gpu.in_slabs) {
        FIRN_TRY(need_sums(gpu, sums, err));
        *origin = origin_of<float4>(sums.buffer.data, gpu.grid);
        return FIRN_OK;
    }
    size_t voxels = slab_voxels(gpu.grid, slab.end_z - slab.first_z);
    FIRN_TRY(reserve(gpu, sums.buffer, voxels * sizeof(firn_sum), err));
    CUDA_TRY(clear((firn_sum *)sums.buffer.data, voxels));
    *origin = (float4 *)sums.buffer.data + (slab.origin - slab.first);
    return FIRN_OK;
}

firn_status send_slab(Gpu &gpu, Sums &sums, const Slab &slab, firn_error *err)
{
    size_t voxels = slab_voxels(gpu.grid, slab.end_z - slab.first_z);
    size_t start = firn_volume_index(gpu.grid, 0, -gpu.grid.reach, slab.first_z);
    firn_sum *pinned = nullptr, *own = (firn_sum *)sums.buffer.data;
    CUDA_TRY(cudaMallocHost(&pinned, std::min(voxels, PIECE_VOXELS) * sizeof *pinned));
    std::unique_ptr<firn_sum, void (*)(firn_sum *)> piece(pinned,
                                                          [](firn_sum *p) { cudaFreeHost(p); });
    for (size_t first = 0; first < voxels; first += PIECE_VOXELS) {
        size_t count = std::min(PIECE_VOXELS, voxels - first);
        CUDA_TRY(to_host(pinned, own + first, count));
        FIRN_TRY(gpu.host->backend->add_to_sums(gpu.host, sums.on_host, start + first, count,
                                                pinned, err));
    }
    CUDA_TRY(clear(own, voxels));
    return FIRN_OK;
}

} // namespace firn
