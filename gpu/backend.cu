/* Opening a GPU, and the C interface to the operations. */
#include <cstring>
#include <memory>
#include <string>

#include "base/clock.h"
#include "gpu/budget.cuh"
#include "gpu/exchange.cuh"
#include "gpu/handles.cuh"
#include "gpu/images.cuh"
#include "gpu/observer.cuh"
#include "gpu/plans.cuh"
#include "gpu/posed.cuh"
#include "gpu/search.cuh"

namespace firn
{

firn_status end_stage(Gpu &gpu, firn_stage stage, double *clock, firn_error *err)
{
    CUDA_TRY(finish());
    gpu.work_done[stage].seconds += firn_clock_lap(clock);
    return FIRN_OK;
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

/* For an operation in which NCCL takes device memory for itself. */
template <auto operation, class... Arguments>
static firn_status charging_entry(firn_device *device, Arguments... arguments)
{
    firn_error *err = std::get<sizeof...(Arguments) - 1>(std::make_tuple(arguments...));
    size_t before = 0;
    FIRN_TRY(entry<measure_foreign_bytes>(device, &before, err));
    FIRN_TRY(entry<operation>(device, arguments...));
    return entry<charge_foreign_bytes>(device, before, err);
}

static firn_sums *on_host(firn_sums *sums)
{
    return unwrap(sums).on_host;
}

template <class T> static T on_host(T argument)
{
    return argument;
}

/* In an iteration in slabs, the host's entry takes the place of the operation. */
template <auto member, auto operation, class... Arguments>
static firn_status sums_entry(firn_device *device, Arguments... arguments)
{
    Gpu &gpu = *static_cast<Gpu *>(device);
    return gpu.in_slabs ? (gpu.host->backend->*member)(gpu.host, on_host(arguments)...)
                        : entry<operation>(device, arguments...);
}

static firn_status create_both_sums(Gpu &gpu, firn_sums **out, firn_error *err)
{
    FIRN_TRY(create_sums(gpu, out, err));
    return need_host_sums(gpu, unwrap(*out), err);
}

static void clear_both_sums(firn_device *device, firn_sums *sums)
{
    Gpu &gpu = *static_cast<Gpu *>(device);
    clear_sums(unwrap(sums));
    if (gpu.in_slabs)
        gpu.host->backend->clear_sums(gpu.host, on_host(sums));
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
    if (gpu.host)
        gpu.host->backend->free_sums(gpu.host, on_host(sums));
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
    cudaFreeHost(gpu->pinned_tilts);
    close_cache(*gpu);
    destroy_plans(*gpu);
    release_all(*gpu);
    if (gpu->host)
        gpu->host->backend->close(gpu->host);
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

static void take_work(firn_device *device, firn_work *work)
{
    Gpu &gpu = *static_cast<Gpu *>(device);
    std::copy_n(gpu.work_done, FIRN_STAGE_COUNT, work);
    std::fill_n(gpu.work_done, FIRN_STAGE_COUNT, firn_work());
}

static firn_backend make_backend()
{
    static const firn_link link = {entry<name_link>, charging_entry<open_link>,
                                   charging_entry<sum_values>, entry<reduce_sums>,
                                   entry<close_link>};
    firn_backend backend = {};
    backend.close = close_device;
    backend.configure = entry<configure>;
    backend.host_allocate = host_allocate;
    backend.host_release = host_release;
    backend.load_images = entry<load_images>;
    backend.create_reference = entry<create_reference>;
    backend.create_sums = entry<create_both_sums>;
    backend.free_reference = free_reference;
    backend.free_sums = free_sums;
    backend.clear_sums = clear_both_sums;
    backend.begin_iteration = entry<plan_iteration>;
    backend.set_reference = entry<set_reference>;
    backend.weigh_reference = entry<weigh_reference>;
    backend.filter_reference = entry<filter_reference>;
    backend.set_planar_reference = entry<set_planar_reference>;
    backend.probe = entry<probe>;
    backend.open_observer = observe;
    backend.open_posed = pose_images;
    backend.open_tilts = open_tilts;
    backend.begin_search = entry<begin_search>;
    backend.expect = entry<expect>;
    backend.end_search = entry<end_search>;
    backend.read_sums = sums_entry<&firn_backend::read_sums, read_sums>;
    backend.add_to_sums = sums_entry<&firn_backend::add_to_sums, add_to_sums>;
    backend.holds_sums = [](firn_device *device, firn_sums *sums) {
        return holds_sums(*static_cast<Gpu *>(device), unwrap(sums));
    };
    backend.pack_sums = entry<pack_sums>;
    backend.add_packed = entry<add_packed>;
    backend.complete_sums = sums_entry<&firn_backend::complete_sums, complete_sums>;
    backend.add_copies = sums_entry<&firn_backend::add_copies, add_copies>;
    backend.join_sums = sums_entry<&firn_backend::join_sums, join_sums>;
    backend.add_sums = sums_entry<&firn_backend::add_sums, add_sums>;
    backend.correlate_sums = sums_entry<&firn_backend::correlate_sums, correlate_sums>;
    backend.mean_weights = sums_entry<&firn_backend::mean_weights, mean_weights>;
    backend.reconstruct = sums_entry<&firn_backend::reconstruct, reconstruct>;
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
    return {has("cached"), has("uncached"), has("stream"), has("fresh"),
            has("page"),   has("small"),    has("slabs")};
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
