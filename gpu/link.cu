#include "gpu/link.cuh"

#include <cstring>
#include <dlfcn.h>
#include <future>
#include <string>
#include <thread>

#include "base/clock.h"
#include "gpu/handles.cuh"

namespace firn
{

/* How long a device waits for the others while the link is set up and checked. */
constexpr int PATIENCE_S = 60;

constexpr size_t PIECE_FLOATS = 64 << 20;

/* The functions that are used, as every NCCL from 2.4 on has them. Each returns 0 on success. */
struct Nccl {
    static constexpr int FLOAT32 = 7, SUM = 0;

    int (*get_unique_id)(firn_link_name *id);
    int (*init_rank)(void **communicator, int count, firn_link_name id, int index);
    int (*reduce)(const void *from, void *to, size_t count, int type, int operation, int root,
                  void *communicator, cudaStream_t stream);
    int (*get_async_error)(void *communicator, int *code);
    int (*abort)(void *communicator);
    const char *(*get_error_string)(int code);

    std::string problem; /* empty if all were found */
};

struct Link {
    void *communicator;
    int index;
};

static Nccl load_nccl()
{
    Nccl nccl = {};
    const char *chosen = getenv("FIRN_NCCL");
#ifdef FIRN_CUDA_EMULATED
    chosen = chosen ? chosen : "off"; /* the real library needs a real device */
#endif
    if (chosen && strcmp(chosen, "off") == 0) {
        nccl.problem = "FIRN_NCCL is off";
        return nccl;
    }
    void *library = dlopen(chosen && *chosen ? chosen : "libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
    auto find = [&](auto &function, const char *name) {
        void *address = dlsym(library, name);
        memcpy(&function, &address, sizeof address);
        return address != nullptr;
    };
    if (!library || !find(nccl.get_unique_id, "ncclGetUniqueId") ||
        !find(nccl.init_rank, "ncclCommInitRank") || !find(nccl.reduce, "ncclReduce") ||
        !find(nccl.get_async_error, "ncclCommGetAsyncError") ||
        !find(nccl.abort, "ncclCommAbort") || !find(nccl.get_error_string, "ncclGetErrorString"))
        nccl.problem = std::string("NCCL cannot be loaded (") + dlerror() + ")";
    return nccl;
}

static const Nccl &nccl()
{
    static const Nccl loaded = load_nccl();
    return loaded;
}

static firn_status nccl_checked(int code, const char *call, firn_error *err)
{
    if (code == 0)
        return FIRN_OK;
    return firn_fail(err, FIRN_DEVICE_ERROR, "%s failed (%s; NCCL_DEBUG=WARN tells more)", call,
                     nccl().get_error_string(code));
}

firn_status name_link(Gpu &, firn_link_name *name, firn_error *err)
{
    if (!nccl().problem.empty())
        return firn_fail(err, FIRN_DEVICE_ERROR, "%s", nccl().problem.c_str());
    return name ? nccl_checked(nccl().get_unique_id(name), "ncclGetUniqueId", err) : FIRN_OK;
}

/* On a network that it cannot cross NCCL waits for ever, so it starts on a thread of its own. */
firn_status open_link(Gpu &gpu, const firn_link_name *name, int index, int count, firn_error *err)
{
    std::packaged_task<std::pair<int, void *>()> start(
        [id = *name, ordinal = gpu.options.ordinal, index, count] {
            void *communicator = nullptr;
            cudaSetDevice(ordinal);
            int code = nccl().init_rank(&communicator, count, id, index);
            return std::make_pair(code, communicator);
        });
    auto started = start.get_future();
    std::thread(std::move(start)).detach();
    if (started.wait_for(std::chrono::seconds(PATIENCE_S)) != std::future_status::ready)
        return firn_fail(err, FIRN_DEVICE_ERROR,
                         "NCCL did not connect within %d s (see NCCL_SOCKET_IFNAME)", PATIENCE_S);
    std::pair<int, void *> outcome = started.get();
    FIRN_TRY(nccl_checked(outcome.first, "ncclCommInitRank", err));
    gpu.link = new Link{outcome.second, index};
    return FIRN_OK;
}

void close_link(Gpu &gpu)
{
    if (!gpu.link)
        return;
    nccl().abort(gpu.link->communicator); /* unlike destroying, it does not wait for the others */
    delete gpu.link;
    gpu.link = nullptr;
}

static firn_status await_link(const Link &link, double patience_s, firn_error *err)
{
    double start_s = firn_clock_seconds();
    while (cudaStreamQuery(nullptr) == cudaErrorNotReady) {
        int code = 0, asked = nccl().get_async_error(link.communicator, &code);
        FIRN_TRY(nccl_checked(asked != 0 ? asked : code, "a sum through NCCL", err));
        if (firn_clock_seconds() - start_s > patience_s)
            return firn_fail(err, FIRN_DEVICE_ERROR, "NCCL did not answer within %.0f s",
                             patience_s);
        firn_sleep(20e-6);
    }
    cudaError_t last = cudaGetLastError();
    return last == cudaErrorNotReady ? FIRN_OK : checked(last, "a sum through NCCL", err);
}

/* A link that has failed is closed, which ends its kernels. */
static firn_status reduce(Gpu &gpu, int root, float *values, size_t total, double patience_s,
                          firn_error *err)
{
    if (!gpu.link)
        return firn_fail(err, FIRN_DEVICE_ERROR, "the link through NCCL is closed");
    firn_status status = FIRN_OK;
    size_t first = 0;
    do {
        size_t count = std::min(PIECE_FLOATS, total - first);
        status = nccl_checked(nccl().reduce(values + first, values + first, count, Nccl::FLOAT32,
                                            Nccl::SUM, root, gpu.link->communicator, nullptr),
                              "ncclReduce", err);
        first += count;
    } while (status == FIRN_OK && first < total);
    if (status == FIRN_OK)
        status = await_link(*gpu.link, patience_s, err);
    if (status != FIRN_OK)
        close_link(gpu);
    return status;
}

firn_status sum_values(Gpu &gpu, int root, float *values, size_t count, firn_error *err)
{
    float *on_device = (float *)gpu.bounce.data;
    CUDA_TRY(to_device(on_device, values, count));
    FIRN_TRY(reduce(gpu, root, on_device, count, PATIENCE_S, err));
    if (gpu.link->index == root)
        CUDA_TRY(to_host(values, on_device, count));
    return FIRN_OK;
}

firn_status reduce_sums(Gpu &gpu, int root, Sums &sums, firn_error *err)
{
    float4 *voxels;
    FIRN_TRY(gather_sums(gpu, sums, &voxels, err));
    return reduce(gpu, root, (float *)voxels, 4 * firn_volume_voxels(gpu.grid), INFINITY, err);
}

} // namespace firn
