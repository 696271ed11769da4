/* Opening a GPU, dividing its memory, and the C interface to the operations. */
#include <cstring>
#include <memory>
#include <string>

#include "base/clock.h"
#include "gpu/exchange.cuh"
#include "gpu/handles.cuh"
#include "gpu/images.cuh"
#include "gpu/observer.cuh"
#include "gpu/plans.cuh"
#include "gpu/posed.cuh"
#include "gpu/search.cuh"

namespace firn
{

/* What a process takes outside its budget: its context, kernels and cuFFT's plans. */
constexpr size_t CONTEXT_BYTES = 600 << 20, LIBRARY_BYTES = 300 << 20;

constexpr size_t BOUNCE_BYTES = 16 << 20;
constexpr size_t SMALLEST_WORK_BYTES = 16 << 20, LARGEST_WORK_BYTES = (size_t)2 << 30;
constexpr size_t LARGEST_STAGING_BYTES = 640 << 20;
constexpr int LARGEST_BATCH = 2560;

firn_status end_stage(Gpu &gpu, firn_stage stage, double *clock, firn_error *err)
{
    CUDA_TRY(finish());
    gpu.work_done[stage].seconds += firn_clock_lap(clock);
    return FIRN_OK;
}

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

static firn_status configure(Gpu &gpu, const firn_job_shape *job, firn_error *err)
{
    gpu.job = *job;
    size_t widest = firn_volume_voxels(firn_job_grid(job, job->box_px));
    if (job->box_px / 2 + 1 > MAX_SHELLS || widest / 2 > 0x7f000000)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "a box of %d pixels with --pad %d is too large for the GPU backend, whose "
                         "padded box ends at about 2,000; use --pad 1 or leave --gpu out",
                         job->box_px, job->padding);
    FIRN_TRY(choose_budget(gpu, err));

    size_t image_bytes = raw_image_bytes(gpu, job->box_px);
    size_t staged = std::min(LARGEST_STAGING_BYTES, gpu.budget / 24) / image_bytes;
    gpu.batch_size = gpu.paths.small ? 16 : (int)std::clamp<size_t>(staged, 2, LARGEST_BATCH);
    gpu.work_limit = gpu.paths.small
                         ? 1 << 16
                         : std::clamp(gpu.budget / 12, SMALLEST_WORK_BYTES, LARGEST_WORK_BYTES);
    firn_volume_grid grid = firn_job_grid(job, job->largest_size);
    size_t needed = needed_bytes(gpu, grid);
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

static firn_status load_images(Gpu &gpu, const int64_t *ids, int count, int box_px, firn_error *err)
{
    expect_cached_particles(gpu, count);
    return load_raw_images(gpu, ids, count, box_px, err);
}

/* Arguments other than handles pass as they are. */
template <class T> static T unwrap(T argument)
{
    return argument;
}

/* Selects the device for the calling thread, runs an operation, and waits for its kernels. */
template <auto operation, class... Arguments>
static firn_status entry(firn_device *device, Arguments... arguments)
{
    Gpu &gpu = *static_cast<Gpu *>(device);
    firn_error *err = std::get<sizeof...(Arguments) - 1>(std::make_tuple(arguments...));
    firn_status status;
    CUDA_TRY(cudaSetDevice(gpu.options.ordinal));
    try {
        status = operation(gpu, unwrap(arguments)...);
    } catch (const std::exception &failure) {
        status = firn_fail(err, FIRN_NO_MEMORY, "the host ran out of memory or threads: %s",
                           failure.what());
    }
    if (!gpu.search)
        end_holds(gpu);
    return status == FIRN_OK ? checked(finish(), "a kernel", err) : status;
}

template <auto operation, class... Arguments>
static firn_status map_entry(firn_maps *maps, Arguments... arguments)
{
    return entry<operation>(maps->device->map_device, arguments...);
}

template <auto operation, class... Arguments>
static firn_status observer_entry(firn_observer *observer, Arguments... arguments)
{
    return entry<operation>(observer->device, observer, arguments...);
}

static firn_status observe(firn_device *device, const firn_observer_setup *setup,
                           firn_observer **out, firn_error *err)
{
    static const firn_observer_operations operations = {close_observer,
                                                        observer_entry<focus_observer>,
                                                        observer_entry<sum_pixels>,
                                                        observer_entry<hold_products>,
                                                        observer_entry<sum_rings>,
                                                        observer_entry<sum_phases>};
    return entry<open_observer>(device, &operations, setup, out, err);
}

template <auto operation, class... Arguments>
static firn_status posed_entry(firn_posed_images *images, Arguments... arguments)
{
    return entry<operation>(images->device, images, arguments...);
}

static firn_status pose_images(firn_device *device, const firn_posed_setup *setup,
                               firn_posed_images **out, firn_error *err)
{
    static const firn_posed_operations operations = {close_posed, posed_entry<multiply_posed>,
                                                     posed_entry<insert_posed>};
    return entry<open_posed>(device, &operations, setup, out, err);
}

static firn_status correlate_in_mask(firn_maps *maps, const firn_fsc_task *task, double *fsc,
                                     firn_error *err)
{
    firn_fsc_function *once = [](void *device, const firn_fsc_task *step, double *curve,
                                 firn_error *error) {
        return entry<correlate_maps>(static_cast<firn_device *>(device), step, curve, error);
    };
    return firn_fsc_correct_for_mask(once, maps->device->map_device, maps->box_px, *task, fsc, err);
}

template <class State> static void free_handle(Gpu &gpu, std::list<State> &all, State &state)
{
    cudaSetDevice(gpu.options.ordinal);
    release(gpu, state.buffer);
    all.remove_if([address = &state](const State &other) { return &other == address; });
}

static void free_reference(firn_device *device, firn_reference *reference)
{
    Gpu &gpu = *static_cast<Gpu *>(device);
    if (reference)
        free_handle(gpu, gpu.references, unwrap(reference));
}

static void free_sums(firn_device *device, firn_sums *sums)
{
    Gpu &gpu = *static_cast<Gpu *>(device);
    if (!sums)
        return;
    Buffer aside = unwrap(sums).aside;
    free_handle(gpu, gpu.sums, unwrap(sums));
    release(gpu, aside);
}

static void close_device(firn_device *device)
{
    Gpu *gpu = static_cast<Gpu *>(device);
    cudaSetDevice(gpu->options.ordinal);
    firn_error ignored;
    if (close_link(*gpu, &ignored) != FIRN_OK)
        return; /* freeing memory would wait for NCCL's kernel */
    close_raw_images(*gpu);
    close_cache(*gpu);
    destroy_plans(*gpu);
    release_all(*gpu);
    delete gpu->search;
    delete gpu;
}

static void *host_allocate(firn_device *device, size_t bytes)
{
    void *memory = nullptr;
    cudaSetDevice(static_cast<Gpu *>(device)->options.ordinal);
    if (cudaMallocHost(&memory, bytes) == cudaSuccess)
        return memory;
    cudaGetLastError();
    return nullptr;
}

static void host_release(firn_device *, void *memory)
{
    cudaFreeHost(memory);
}

static bool host_pin(firn_device *device, void *memory, size_t bytes)
{
    cudaSetDevice(static_cast<Gpu *>(device)->options.ordinal);
    if (cudaHostRegister(memory, bytes, cudaHostRegisterPortable) == cudaSuccess)
        return true;
    cudaGetLastError();
    return false;
}

static void host_unpin(firn_device *, void *memory)
{
    cudaHostUnregister(memory);
}

static firn_memory measure_memory(firn_device *device, int current_size)
{
    const Gpu &gpu = *static_cast<Gpu *>(device);
    firn_volume_grid grid = firn_job_grid(&gpu.job, current_size);
    size_t least = needed_bytes(gpu, grid), all = unhindered_bytes(gpu, grid);
    size_t voxels = firn_volume_voxels(grid);
    size_t parked = all > gpu.budget ? gpu.job.sums_count * voxels * sizeof(firn_sum) : 0;
    double outside = CONTEXT_BYTES + LIBRARY_BYTES;
    return {(double)parked, (double)least + outside, (double)std::max(all, least) + outside,
            (double)gpu.budget + outside, (double)gpu.peak_used + outside};
}

static void take_work(firn_device *device, firn_work *work)
{
    Gpu &gpu = *static_cast<Gpu *>(device);
    std::copy_n(gpu.work_done, FIRN_STAGE_COUNT, work);
    std::fill_n(gpu.work_done, FIRN_STAGE_COUNT, firn_work());
}

static firn_backend make_backend()
{
    static const firn_link link = {entry<name_link>, entry<open_link>, entry<sum_values>,
                                   entry<reduce_sums>, entry<close_link>};
    firn_backend backend = {};
    backend.close = close_device;
    backend.configure = entry<configure>;
    backend.host_allocate = host_allocate;
    backend.host_release = host_release;
    backend.load_images = entry<load_images>;
    backend.create_reference = entry<create_reference>;
    backend.create_sums = entry<create_sums>;
    backend.free_reference = free_reference;
    backend.free_sums = free_sums;
    backend.clear_sums = [](firn_device *, firn_sums *sums) { clear_sums(unwrap(sums)); };
    backend.begin_iteration = entry<begin_iteration>;
    backend.set_reference = entry<set_reference>;
    backend.weigh_reference = entry<weigh_reference>;
    backend.filter_reference = entry<filter_reference>;
    backend.set_planar_reference = entry<set_planar_reference>;
    backend.probe = entry<probe>;
    backend.open_observer = observe;
    backend.open_posed = pose_images;
    backend.begin_search = entry<begin_search>;
    backend.expect = entry<expect>;
    backend.end_search = entry<end_search>;
    backend.read_sums = entry<read_sums>;
    backend.add_to_sums = entry<add_to_sums>;
    backend.holds_sums = [](firn_device *, firn_sums *sums) { return holds_sums(unwrap(sums)); };
    backend.pack_sums = entry<pack_sums>;
    backend.add_packed = entry<add_packed>;
    backend.complete_sums = entry<complete_sums>;
    backend.add_copies = entry<add_copies>;
    backend.join_sums = entry<join_sums>;
    backend.add_sums = entry<add_sums>;
    backend.correlate_sums = entry<correlate_sums>;
    backend.mean_weights = entry<mean_weights>;
    backend.reconstruct = entry<reconstruct>;
    backend.take_work = take_work;
    backend.measure_memory = measure_memory;
    backend.host_pin = host_pin;
    backend.host_unpin = host_unpin;
    backend.link = &link;
    backend.open_inbox = entry<open_inbox>;
    backend.place_reference = [](firn_device *, firn_reference *reference, firn_complex *memory) {
        unwrap(reference).placed = memory;
    };
    backend.make_room = entry<make_room_for_others>;
    return backend;
}

static firn_map_operations make_map_operations()
{
    firn_map_operations operations = {};
    operations.filter = map_entry<filter_map>;
    operations.filter_locally = map_entry<filter_locally>;
    operations.outline = map_entry<outline_map>;
    operations.correlate = correlate_in_mask;
    operations.analyse = map_entry<analyse_map>;
    operations.synthesise = map_entry<synthesise_map>;
    return operations;
}

static Paths paths_from_environment()
{
    const char *value = getenv("FIRN_GPU_PATHS");
    std::string words = std::string(",") + (value ? value : "") + ",";
    auto has = [&](const char *word) {
        return words.find(std::string(",") + word + ",") != std::string::npos;
    };
    return {has("cached"), has("uncached"), has("stream"), has("fresh"), has("page"), has("small")};
}

} // namespace firn

firn_status firn_gpu_open(const firn_gpu_options *options, firn_device **out, firn_error *err)
{
    static const firn_backend backend = firn::make_backend();
    static const firn_map_operations map_operations = firn::make_map_operations();
    *out = nullptr;
    firn_gpu_facts facts;
    FIRN_TRY(firn_gpu_describe(options->ordinal, &facts, err));
    FIRN_TRY_IN(firn_gpu_check(&facts, err), err, "--gpu: device %d", options->ordinal);
    CUDA_TRY(cudaSetDevice(options->ordinal));
    CUDA_TRY(cudaFree(nullptr)); /* makes the context */

    auto gpu = std::unique_ptr<firn::Gpu>(new (std::nothrow) firn::Gpu());
    if (!gpu)
        return firn_fail(err, FIRN_NO_MEMORY, "out of memory opening the GPU");
    gpu->backend = &backend;
    gpu->map_operations = &map_operations;
    gpu->map_device = gpu.get();
    gpu->off_host = true;
    gpu->options = *options;
    gpu->paths = firn::paths_from_environment();
    snprintf(gpu->description, sizeof gpu->description, "GPU %d, %.100s, %.0f GB", options->ordinal,
             facts.name, (double)facts.total_bytes / 1e9);
    *out = gpu.release();
    return FIRN_OK;
}
