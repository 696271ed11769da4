#include "gpu/images.cuh"

#include <atomic>
#include <cassert>
#include <mutex>
#include <thread>

namespace firn
{

constexpr size_t CACHE_BLOCK_BYTES = 256 << 20;

/* A reader's buffer is small enough to still be in the processor's cache when it is sent. */
constexpr size_t READ_BYTES = 1 << 20;

/* A host thread reads into one pinned buffer while the other is on its way. */
struct Reader {
    cudaStream_t streams[2];
};

struct Transfer {
    int64_t id;
    float *destination;
    bool kept;
};

/* The images of one batch, and what must be sent for them. */
struct Delivery {
    std::vector<int64_t> ids;
    std::vector<float *> addresses;
    std::vector<Transfer> transfers;
    size_t pixels = 0;
    std::thread sender;
    firn_status status = FIRN_OK;
    firn_error err;
};

struct ImageStore {
    std::vector<float *> cached; /* by id; NULL if not on the device */
    std::deque<Buffer> blocks;
    size_t room = 0;      /* bytes that new blocks may take */
    size_t last_used = 0; /* of the last block */
    bool in_use = false;

    Buffer staging[2];
    int next_staging = 0;
    Delivery ahead;

    std::vector<Reader> readers;
    char *pinned = nullptr;
    size_t read_bytes = 0;
};

firn_status open_images(Gpu &gpu, size_t cache_bytes, firn_error *err)
{
    ImageStore &store = *(gpu.images = new ImageStore());
    size_t image_bytes = (size_t)gpu.job.box_px * gpu.job.box_px * sizeof(float);
    store.cached.resize(gpu.job.particle_count);
    store.room = gpu.paths.stream ? 0 : cache_bytes;
    store.readers.resize(std::clamp(gpu.options.thread_count, 1, 32));
    for (Reader &reader : store.readers)
        for (cudaStream_t &stream : reader.streams)
            CUDA_TRY(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    store.read_bytes = std::max(READ_BYTES, image_bytes);
    CUDA_TRY(cudaMallocHost(&store.pinned, 2 * store.readers.size() * store.read_bytes));
    return FIRN_OK;
}

/* How many transfers from the first on have destinations that follow each other. */
static size_t adjacent_run(const Transfer *transfers, size_t count, size_t pixels)
{
    size_t length = 1;
    while (length < count &&
           transfers[length].destination == transfers[0].destination + length * pixels)
        length++;
    return length;
}

/* One reader's share: it takes the next few transfers until none is left. */
static firn_status read_and_send(const Gpu &gpu, size_t reader, const Delivery &delivery,
                                 std::atomic<size_t> &next, firn_error *err)
{
    const ImageStore &store = *gpu.images;
    const firn_image_source &source = gpu.job.images;
    size_t pixels = delivery.pixels, total = delivery.transfers.size();
    size_t together = store.read_bytes / (pixels * sizeof(float));
    assert(together > 0);
    CUDA_TRY(cudaSetDevice(gpu.options.ordinal));
    for (size_t first, turn = 0; (first = next.fetch_add(together)) < total; turn ^= 1) {
        const Transfer *transfers = &delivery.transfers[first];
        size_t count = std::min(together, total - first);
        cudaStream_t stream = store.readers[reader].streams[turn];
        float *buffer = (float *)(store.pinned + (2 * reader + turn) * store.read_bytes);
        CUDA_TRY(cudaStreamSynchronize(stream));
        for (size_t i = 0; i < count; i++)
            FIRN_TRY(source.read(source.context, transfers[i].id, transfers[i].kept,
                                 buffer + i * pixels, err));
        for (size_t i = 0, length; i < count; i += length) {
            length = adjacent_run(transfers + i, count - i, pixels);
            if (transfers[i].destination)
                CUDA_TRY(cudaMemcpyAsync(transfers[i].destination, buffer + i * pixels,
                                         length * pixels * sizeof(float), cudaMemcpyHostToDevice,
                                         stream));
        }
    }
    for (cudaStream_t stream : store.readers[reader].streams)
        CUDA_TRY(cudaStreamSynchronize(stream));
    return FIRN_OK;
}

/* During a search the caller's own threads need the last quarter of the cores. */
static size_t searching_readers(const ImageStore &store)
{
    return (3 * store.readers.size() + 1) / 4;
}

static void send(const Gpu &gpu, Delivery &delivery, size_t reader_count)
{
    std::atomic<size_t> next(0);
    std::mutex first_failure;
    auto serve = [&](size_t reader) {
        firn_error err;
        firn_status status = read_and_send(gpu, reader, delivery, next, &err);
        std::lock_guard<std::mutex> lock(first_failure);
        if (status != FIRN_OK && delivery.status == FIRN_OK) {
            next = delivery.transfers.size();
            delivery.status = status;
            delivery.err = err;
        }
    };
    std::vector<std::thread> others;
    for (size_t i = 1; i < std::min(reader_count, delivery.transfers.size()); i++)
        others.emplace_back(serve, i);
    serve(0);
    for (std::thread &thread : others)
        thread.join();
}

static firn_status await(Delivery &delivery, firn_error *err)
{
    if (delivery.sender.joinable())
        delivery.sender.join();
    if (delivery.status != FIRN_OK)
        *err = delivery.err;
    return delivery.status;
}

/* A lasting place for one image, or NULL. It never takes memory from anything else. */
static float *cache_place(Gpu &gpu, size_t bytes)
{
    ImageStore &store = *gpu.images;
    if (store.blocks.empty() || store.last_used + bytes > store.blocks.back().bytes) {
        size_t images = std::min({CACHE_BLOCK_BYTES, store.room, gpu.budget - gpu.used}) / bytes;
        Buffer block;
        firn_error ignored;
        images = std::min(images, (size_t)gpu.job.particle_count);
        if (images == 0 || reserve(gpu, block, images * bytes, &ignored) != FIRN_OK) {
            store.room = 0;
            return nullptr;
        }
        store.blocks.push_back(block);
        store.room -= std::min(store.room, block.bytes);
        store.last_used = 0;
    }
    store.last_used += bytes;
    return (float *)(store.blocks.back().data + store.last_used - bytes);
}

/* Finds a place for each image: where it is, in the cache, or else in staging if there is one. */
static void plan_delivery(Gpu &gpu, const std::vector<int64_t> &ids, size_t pixels, float *staging,
                          Delivery &delivery)
{
    ImageStore &store = *gpu.images;
    delivery.ids = ids;
    delivery.pixels = pixels;
    delivery.addresses.clear();
    delivery.transfers.clear();
    for (int64_t id : ids) {
        float *address = store.cached[id];
        if (!address) {
            address = store.cached[id] = cache_place(gpu, pixels * sizeof(float));
            bool kept = address != nullptr;
            if (!kept)
                gpu.busy_threads = (int)searching_readers(store);
            if (!kept && staging) {
                address = staging;
                staging += pixels;
            }
            delivery.transfers.push_back({id, address, kept});
        }
        delivery.addresses.push_back(address);
    }
}

firn_status load_images(Gpu &gpu, const int64_t *ids, int count, int box_px, firn_error *err)
{
    ImageStore &store = *gpu.images;
    FIRN_TRY(await(store.ahead, err));
    Delivery delivery;
    store.in_use = true;
    plan_delivery(gpu, {ids, ids + count}, (size_t)box_px * box_px, nullptr, delivery);
    store.in_use = false;
    send(gpu, delivery, store.readers.size());
    return await(delivery, err);
}

static bool all_cached(const ImageStore &store, const std::vector<int64_t> &ids)
{
    return std::all_of(ids.begin(), ids.end(), [&](int64_t id) { return store.cached[id]; });
}

/* Plans store.ahead into the staging area that is free, and starts to send it. */
static void start_delivery(Gpu &gpu, const std::vector<int64_t> &ids, size_t pixels)
{
    ImageStore &store = *gpu.images;
    plan_delivery(gpu, ids, pixels, (float *)store.staging[store.next_staging].data, store.ahead);
    if (!store.ahead.transfers.empty())
        store.ahead.sender = std::thread([&] { send(gpu, store.ahead, searching_readers(store)); });
    gpu.work_done[FIRN_STAGE_IMAGE_WAIT].bytes +=
        (double)(store.ahead.transfers.size() * pixels * sizeof(float));
}

firn_status acquire_images(Gpu &gpu, const std::vector<int64_t> &ids,
                           const std::vector<int64_t> &upcoming, int box_px,
                           std::vector<float *> &addresses, firn_error *err)
{
    ImageStore &store = *gpu.images;
    size_t pixels = (size_t)box_px * box_px, bytes = gpu.batch_size * pixels * sizeof(float);
    FIRN_TRY(await(store.ahead, err));
    if (store.staging[1].bytes < bytes &&
        !(all_cached(store, ids) && all_cached(store, upcoming))) {
        store.ahead.ids.clear();
        for (Buffer &area : store.staging)
            FIRN_TRY(reserve(gpu, area, bytes, err));
    }
    store.in_use = true;
    if (store.ahead.ids != ids) {
        start_delivery(gpu, ids, pixels);
        FIRN_TRY(await(store.ahead, err));
    }
    addresses = store.ahead.addresses;
    store.next_staging ^= 1;
    start_delivery(gpu, upcoming, pixels);
    return FIRN_OK;
}

void done_with_images(Gpu &gpu)
{
    gpu.images->in_use = false;
}

size_t cached_image_bytes(const Gpu &gpu)
{
    size_t bytes = 0;
    for (const Buffer &block : gpu.images->blocks)
        bytes += block.bytes;
    return bytes;
}

size_t staging_bytes_missing(const Gpu &gpu)
{
    size_t area = (size_t)gpu.batch_size * gpu.job.box_px * gpu.job.box_px * sizeof(float);
    return gpu.images->staging[1].data ? 0 : 2 * area;
}

bool drop_cached_images(Gpu &gpu)
{
    if (!gpu.images || gpu.images->in_use || gpu.images->blocks.empty())
        return false;
    ImageStore &store = *gpu.images;
    if (store.ahead.sender.joinable())
        store.ahead.sender.join();
    store.ahead.ids.clear();
    Buffer &block = store.blocks.back();
    for (float *&image : store.cached)
        if ((char *)image >= block.data && (char *)image < block.data + block.bytes)
            image = nullptr;
    release(gpu, block);
    store.blocks.pop_back();
    store.last_used = store.blocks.empty() ? 0 : store.blocks.back().bytes;
    store.room = 0;
    return true;
}

void close_images(Gpu &gpu)
{
    if (!gpu.images)
        return;
    ImageStore &store = *gpu.images;
    if (store.ahead.sender.joinable())
        store.ahead.sender.join();
    for (Buffer &block : store.blocks)
        release(gpu, block);
    for (Buffer &area : store.staging)
        release(gpu, area);
    for (Reader &reader : store.readers)
        for (cudaStream_t stream : reader.streams)
            if (stream)
                cudaStreamDestroy(stream);
    cudaFreeHost(store.pinned);
    delete gpu.images;
    gpu.images = nullptr;
}

} // namespace firn
