/* Sums between the GPUs of several processes, through NCCL. */
#include <atomic>
#include <cstring>
#include <dlfcn.h>
#include <future>
#include <string>
#include <thread>
#include <utility>

#include "base/clock.h"
#include "gpu/exchange.cuh"

namespace firn
{

/* What one call of NCCL adds: enough to hide the latency of a ring over many hosts. */
constexpr size_t ROUND_BYTES = 8 * FIRN_PIECE_BYTES;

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

/* Belongs to the device, and to any call that the device has given up waiting for. */
struct Connection {
    int ordinal = 0;
    void *communicator = nullptr;
    cudaStream_t stream = nullptr; /* so that a kernel which waits for ever holds up no other */
    std::atomic<int> calls_under_way{0};

    ~Connection();
};

struct Link {
    std::shared_ptr<Connection> connection;
    int index;
    double patience_s; /* for closing it */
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

/* Unlike destroying, aborting does not wait for the others, and it ends the kernels that do. */
Connection::~Connection()
{
    cudaSetDevice(ordinal);
    if (communicator)
        nccl().abort(communicator);
    if (stream)
        cudaStreamDestroy(stream);
}

/* Counts only the time in which the process runs, so a job may be suspended. */
class Deadline
{
  public:
    explicit Deadline(double seconds) : left_s(seconds)
    {
    }

    bool has_passed()
    {
        left_s -= std::min(firn_clock_lap(&mark_s), 0.5);
        return left_s < 0;
    }

  private:
    double left_s, mark_s = firn_clock_seconds();
};

/* Any call of NCCL may wait for ever on a network that it cannot cross: from 2.22 on, that is where
 * the first collective connects. So each has a thread of its own, which is left behind if it takes
 * too long. Aborting under it would free its memory, so that is left to it as well. */
template <class Call>
static bool returns_within(double patience_s, std::shared_ptr<Connection> connection, Call call,
                           int *code)
{
    std::promise<int> outcome;
    std::future<int> returned = outcome.get_future();
    connection->calls_under_way++;
    std::thread([call, held = std::move(connection), told = std::move(outcome)]() mutable {
        cudaSetDevice(held->ordinal);
        int result = call(*held);
        held->calls_under_way--;
        held.reset();
        told.set_value(result);
    }).detach();
    for (Deadline deadline(patience_s); !deadline.has_passed();) {
        if (returned.wait_for(std::chrono::milliseconds(100)) == std::future_status::ready) {
            *code = returned.get();
            return true;
        }
    }
    return false;
}

static firn_status no_answer(const char *what, double patience_s, firn_error *err)
{
    return firn_fail(err, FIRN_DEVICE_ERROR,
                     "NCCL did not %s within %.3g s (name its network with NCCL_SOCKET_IFNAME, do "
                     "without it by FIRN_NCCL=off, or raise --rank_timeout)",
                     what, patience_s);
}

firn_status open_link(Gpu &gpu, const firn_link_name *name, int index, int count, double patience_s,
                      firn_error *err)
{
    FIRN_TRY(reserve(gpu, gpu.inbox, ROUND_BYTES, err));
    auto connection = std::make_shared<Connection>();
    connection->ordinal = gpu.options.ordinal;
    CUDA_TRY(cudaStreamCreateWithFlags(&connection->stream, cudaStreamNonBlocking));
    gpu.link = new Link{connection, index, patience_s};
    auto start = [id = *name, index, count](Connection &c) {
        void *communicator = nullptr;
        int code = nccl().init_rank(&communicator, count, id, index);
        c.communicator = code == 0 ? communicator : nullptr;
        return code;
    };
    int code = 0;
    if (!returns_within(patience_s, std::move(connection), start, &code))
        return no_answer("connect", patience_s, err);
    return nccl_checked(code, "ncclCommInitRank", err);
}

/* A call that is still under way has launched no kernel, and closes the connection if it returns.
 */
firn_status close_link(Gpu &gpu, firn_error *err)
{
    std::unique_ptr<Link> link(std::exchange(gpu.link, nullptr));
    int code = 0;
    if (!link || link->connection->calls_under_way > 0 ||
        returns_within(
            link->patience_s, std::move(link->connection), [](Connection &) { return 0; }, &code))
        return FIRN_OK;
    return no_answer("let go of the GPU", link->patience_s, err);
}

static firn_status await_kernel(const Connection &connection, double patience_s, firn_error *err)
{
    Deadline deadline(patience_s);
    while (cudaStreamQuery(connection.stream) == cudaErrorNotReady) {
        int code = 0, asked = nccl().get_async_error(connection.communicator, &code);
        FIRN_TRY(nccl_checked(asked != 0 ? asked : code, "a sum through NCCL", err));
        if (deadline.has_passed())
            return no_answer("finish a sum", patience_s, err);
        firn_sleep(20e-6);
    }
    cudaError_t last = cudaGetLastError();
    return last == cudaErrorNotReady ? FIRN_OK : checked(last, "a sum through NCCL", err);
}

/* Adds the first values of every device's gpu.inbox into the root's. */
static firn_status reduce(Gpu &gpu, int root, size_t count, double patience_s, firn_error *err)
{
    CUDA_TRY(finish());
    auto start = [values = gpu.inbox.data, count, root](Connection &c) {
        return nccl().reduce(values, values, count, Nccl::FLOAT32, Nccl::SUM, root, c.communicator,
                             c.stream);
    };
    int code = 0;
    if (!returns_within(patience_s, gpu.link->connection, start, &code))
        return no_answer("reach the other GPUs", patience_s, err);
    FIRN_TRY(nccl_checked(code, "ncclReduce", err));
    return await_kernel(*gpu.link->connection, patience_s, err);
}

static firn_status check_open(const Gpu &gpu, firn_error *err)
{
    return gpu.link ? FIRN_OK
                    : firn_fail(err, FIRN_DEVICE_ERROR, "the link through NCCL is closed");
}

firn_status sum_values(Gpu &gpu, int root, float *values, size_t count, double patience_s,
                       firn_error *err)
{
    FIRN_TRY(check_open(gpu, err));
    CUDA_TRY(to_device((float *)gpu.inbox.data, values, count));
    FIRN_TRY(reduce(gpu, root, count, patience_s, err));
    if (gpu.link->index == root)
        CUDA_TRY(to_host(values, (const float *)gpu.inbox.data, count));
    return FIRN_OK;
}

/* The root's own sums stay where they are, and it adds the total of the others to them. */
static firn_status reduce_round(Gpu &gpu, int root, Sums &sums,
                                const std::vector<firn_ball_piece> &pieces, double patience_s,
                                firn_error *err)
{
    bool is_root = gpu.link->index == root, sends = !is_root && holds_sums(gpu, sums);
    float *values = (float *)gpu.inbox.data;
    size_t count = 0;
    for (const firn_ball_piece &piece : pieces) {
        if (sends)
            FIRN_TRY(pack_on_device(gpu, sums, piece, values + count, err));
        count += firn_ball_piece_floats(&piece);
    }
    if (!sends)
        CUDA_TRY(clear(values, count));
    FIRN_TRY(reduce(gpu, root, count, patience_s, err));
    for (size_t i = 0; is_root && i < pieces.size(); values += firn_ball_piece_floats(&pieces[i++]))
        FIRN_TRY(add_on_device(gpu, sums, pieces[i], values, err));
    return FIRN_OK;
}

firn_status reduce_sums(Gpu &gpu, int root, Sums &sums, const firn_packed_ball *ball,
                        double patience_s, firn_error *err)
{
    FIRN_TRY(check_open(gpu, err));
    firn_ball_piece piece = {*ball, 0, 0, 0};
    for (bool more = firn_ball_piece_next(&piece, FIRN_PIECE_BYTES); more;) {
        std::vector<firn_ball_piece> pieces;
        for (size_t bytes = 0; more && bytes + FIRN_PIECE_BYTES <= ROUND_BYTES;) {
            pieces.push_back(piece);
            bytes += firn_ball_piece_floats(&piece) * sizeof(float);
            more = firn_ball_piece_next(&piece, FIRN_PIECE_BYTES);
        }
        FIRN_TRY(reduce_round(gpu, root, sums, pieces, patience_s, err));
    }
    return FIRN_OK;
}

} // namespace firn
