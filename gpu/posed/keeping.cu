/* The cropped transforms of backend/posed.h: making them, and keeping those that have room. */
#include "gpu/images.cuh"
#include "gpu/images/unmasked.cuh"
#include "gpu/posed.cuh"

namespace firn
{

constexpr int THREADS = 128;
constexpr size_t LARGEST_BLOCK_BYTES = 256 << 20;

/* A run takes well under a second, so a request to stop is seen in time. */
constexpr int LONGEST_RUN = 1 << 15;

/* ---- Opening and closing ---- */

static firn_status upload_pixels(Gpu &gpu, Posed &posed, firn_error *err)
{
    Tables tables(gpu, posed.pixel_tables, err);
    std::vector<firn_posed_pixels> groups(posed.setup.groups,
                                          posed.setup.groups + posed.setup.group_count);
    for (firn_posed_pixels &own : groups) {
        for (float **array : {&own.kx, &own.ky, &own.qx, &own.qy, &own.sx, &own.sy, &own.even_rad})
            *array = tables.upload(*array, own.count);
        for (int32_t **array : {&own.source, &own.shell})
            *array = tables.upload(*array, own.count);
        own.correction = tables.upload(own.correction, own.count);
        own.ends = tables.upload(own.ends, posed.setup.shell_count);
    }
    posed.groups = tables.upload(groups);
    return tables.status;
}

firn_status open_posed(Gpu &gpu, const firn_posed_operations *operations,
                       const firn_posed_setup *setup, firn_posed_images **out, firn_error *err)
{
    *out = nullptr;
    Posed *posed = new Posed();
    posed->operations = operations;
    posed->device = &gpu;
    posed->setup = *setup;
    size_t taken = unhindered_bytes(gpu, firn_job_grid(&gpu.job, gpu.job.largest_size));
    posed->free_bytes = (gpu.budget - std::min(taken, gpu.budget)) / 4 * 3;
    if (gpu.paths.stream || gpu.paths.page)
        posed->free_bytes = gpu.paths.page ? 4096 : 0;
    firn_status status = upload_pixels(gpu, *posed, err);
    if (status == FIRN_OK)
        *out = posed;
    else
        close_posed(posed);
    return status;
}

void close_posed(firn_posed_images *images)
{
    Posed &posed = unwrap(images);
    Gpu &gpu = *static_cast<Gpu *>(posed.device);
    cudaSetDevice(gpu.options.ordinal);
    for (std::deque<Buffer> *chain : {&posed.blocks, &posed.pixel_tables})
        for (Buffer &block : *chain)
            release(gpu, block);
    delete &posed;
}

/* ---- Room ---- */

static void drop_block(Gpu &gpu, Posed &posed)
{
    for (float2 *&transform : posed.kept)
        if (posed.blocks.back().contains(transform))
            transform = nullptr;
    release(gpu, posed.blocks.back());
    posed.blocks.pop_back();
    posed.block_used = posed.blocks.empty() ? 0 : posed.blocks.back().bytes;
    posed.free_bytes = 0;
}

firn_status reserve_volumes(Gpu &gpu, Posed &posed, size_t bytes, firn_error *err)
{
    size_t taken = bytes + 3 * gpu.work_limit + staging_bytes(gpu);
    for (const Buffer &block : posed.blocks)
        taken += block.bytes;
    while (taken > gpu.budget && !posed.blocks.empty()) {
        taken -= posed.blocks.back().bytes;
        drop_block(gpu, posed);
    }
    posed.free_bytes = std::min(posed.free_bytes, gpu.budget - std::min(taken, gpu.budget));
    return reserve(gpu, gpu.fine, bytes, err);
}

/* NULL without room. */
static float2 *take_place(Gpu &gpu, Posed &posed, size_t bytes)
{
    if (posed.blocks.empty() || posed.block_used + bytes > posed.blocks.back().bytes) {
        size_t block_bytes = std::min({posed.free_bytes, std::max(LARGEST_BLOCK_BYTES, bytes),
                                       bytes * (size_t)gpu.job.particle_count});
        Buffer block;
        firn_error ignored;
        if (block_bytes < bytes || reserve(gpu, block, block_bytes, &ignored) != FIRN_OK) {
            posed.free_bytes = 0;
            return nullptr;
        }
        posed.blocks.push_back(block);
        posed.free_bytes -= block_bytes;
        posed.block_used = 0;
    }
    posed.block_used += bytes;
    return (float2 *)(posed.blocks.back().data + posed.block_used - bytes);
}

/* ---- Transforming ---- */

struct NewTransform {
    int32_t group;
    float2 *place;
};

/* Those of one box. */
struct NewTransforms {
    std::vector<int64_t> ids;
    std::vector<NewTransform> transforms;
};

static __global__ void crop_kernel(const firn_posed_pixels *groups, const NewTransform *transforms,
                                   const float2 *spectra)
{
    NewTransform own = transforms[blockIdx.x];
    const firn_posed_pixels &pixels = groups[own.group];
    const float2 *spectrum = spectra + (size_t)blockIdx.x * pixels.box_px * (pixels.box_px / 2 + 1);
    for (int i = blockIdx.y * THREADS + threadIdx.x; i < pixels.count; i += gridDim.y * THREADS)
        own.place[i] = multiply(spectrum[pixels.source[i]],
                                make_float2(pixels.correction[i].re, pixels.correction[i].im));
}

static firn_status make_transforms(Gpu &gpu, const Posed &posed, Tables &tables, int box,
                                   const NewTransforms &fresh, firn_error *err)
{
    const NewTransform *transforms = tables.upload(fresh.transforms);
    FIRN_TRY(tables.status);
    auto crop = [&](int first, int count, const float2 *spectra) {
        launch(crop_kernel, dim3(count, std::min(divide_up(box, 32), 8)), THREADS, posed.groups,
               transforms + first, spectra);
        posed.setup.count_done(posed.setup.context, count);
    };
    return transform_unmasked(gpu, tables, fresh.ids, box, posed.setup.check_stop, crop, err);
}

/* ---- Runs ---- */

/* While a run lasts, posed.kept also has its passing transforms. */
struct RunPlan {
    Posed &posed;
    std::map<int, NewTransforms> fresh; /* by box */
    std::vector<int64_t> passing;
    std::vector<float2 *> transforms;
    bool complete = false;

    ~RunPlan()
    {
        for (int64_t id : passing)
            posed.kept[id] = nullptr;
        for (auto &of_box : fresh)
            for (size_t i = 0; !complete && i < of_box.second.ids.size(); i++)
                posed.kept[of_box.second.ids[i]] = nullptr;
    }
};

/* Takes particles until the room for passing transforms is full. */
static firn_status plan_run(Gpu &gpu, const firn_posed_particle *particles, int count,
                            RunPlan &plan, firn_error *err)
{
    Posed &posed = plan.posed;
    size_t passing_bytes = 0;
    for (const firn_posed_particle *p = particles; p < particles + count; p++) {
        if ((size_t)p->id >= posed.kept.size())
            posed.kept.resize(p->id + 1);
        float2 *&place = posed.kept[p->id];
        if (!place) {
            const firn_posed_pixels &pixels = posed.setup.groups[p->group];
            size_t bytes = round_up((pixels.count + 1) * sizeof(float2), 128);
            if (!(place = take_place(gpu, posed, bytes))) {
                if (passing_bytes == 0)
                    FIRN_TRY(reserve(gpu, gpu.cache, std::max(gpu.work_limit, bytes), err));
                if (passing_bytes + bytes > gpu.cache.bytes)
                    break;
                plan.passing.push_back(p->id);
                place = (float2 *)(gpu.cache.data + passing_bytes);
                passing_bytes += bytes;
            }
            plan.fresh[pixels.box_px].ids.push_back(p->id);
            plan.fresh[pixels.box_px].transforms.push_back({p->group, place});
        }
        plan.transforms.push_back(place);
    }
    return FIRN_OK;
}

firn_status for_each_run(Gpu &gpu, Posed &posed, const firn_posed_particle *particles, int count,
                         const UseRun &use, firn_error *err)
{
    int longest = gpu.paths.small ? 7 : LONGEST_RUN;
    for (PosedRun run = {}; run.first < count; run.first += run.count) {
        Tables tables(gpu, gpu.batch_tables, err);
        RunPlan plan = {posed, {}, {}, {}};
        FIRN_TRY(
            plan_run(gpu, particles + run.first, std::min(count - run.first, longest), plan, err));
        for (auto &of_box : plan.fresh)
            FIRN_TRY(make_transforms(gpu, posed, tables, of_box.first, of_box.second, err));
        plan.complete = true;
        run.count = (int)plan.transforms.size();
        run.particles = tables.upload(particles + run.first, run.count);
        run.transforms = tables.upload(plan.transforms);
        FIRN_TRY(tables.status);
        FIRN_TRY(use(run, tables));
        CUDA_TRY(finish());
        posed.setup.count_done(posed.setup.context, run.count);
        FIRN_TRY(posed.setup.check_stop(err));
    }
    return FIRN_OK;
}

} // namespace firn
