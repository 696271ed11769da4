#include "gpu/images.cuh"

#include <atomic>
#include <cassert>
#include <mutex>
#include <thread>
#include <unordered_map>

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
    char *destination;
    const char *buffer; /* that the destination lies in */
    bool kept;
};

struct Delivery {
    std::vector<Transfer> transfers;
    size_t image_bytes = 0;
    std::thread sender;
    firn_status status = FIRN_OK;
    firn_error err;
};

/* Holds the images of one batch that have no lasting place. */
struct Staging {
    Buffer buffer;
    std::unordered_map<int64_t, char *> places;
    size_t used = 0;

    void empty()
    {
        places.clear();
        used = 0;
    }
};

struct ImageStore {
    std::vector<char *> cached; /* by id; NULL if not on the device */
    std::deque<Buffer> blocks;
    size_t room = 0;      /* bytes that new blocks may take */
    size_t last_used = 0; /* of the last block */
    bool in_use = false;

    Staging staging[2];
    int next_staging = 0;
    Delivery ahead; /* to that one */

    std::vector<Reader> readers;
    char *pinned = nullptr;
    size_t read_bytes = 0;
};

firn_status open_raw_images(Gpu &gpu, size_t cache_bytes, firn_error *err)
{
    ImageStore &store = *(gpu.images = new ImageStore());
    size_t image_bytes = raw_image_bytes(gpu, gpu.job.box_px);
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

/* How many transfers from the first on have destinations that follow each other. Buffers may
 * follow each other too, but one copy must not span two. */
static size_t adjacent_run(const Transfer *transfers, size_t count, size_t bytes)
{
    size_t length = 1;
    while (length < count && transfers[length].buffer == transfers[0].buffer &&
           transfers[length].destination == transfers[0].destination + length * bytes)
        length++;
    return length;
}

static firn_status read_image(const firn_image_source &source, Transfer transfer, char *image,
                              firn_error *err)
{
    if (source.read_float16)
        return source.read_float16(source.context, transfer.id, transfer.kept, (uint16_t *)image,
                                   err);
    return source.read(source.context, transfer.id, transfer.kept, (float *)image, err);
}

/* One reader's share: it takes the next few transfers until none is left. */
static firn_status read_and_send(const Gpu &gpu, size_t reader, const Delivery &delivery,
                                 std::atomic<size_t> &next, firn_error *err)
{
    const ImageStore &store = *gpu.images;
    size_t bytes = delivery.image_bytes, total = delivery.transfers.size();
    size_t together = store.read_bytes / bytes;
    assert(together > 0);
    CUDA_TRY(cudaSetDevice(gpu.options.ordinal));
    for (size_t first, turn = 0; (first = next.fetch_add(together)) < total; turn ^= 1) {
        const Transfer *transfers = &delivery.transfers[first];
        size_t count = std::min(together, total - first);
        cudaStream_t stream = store.readers[reader].streams[turn];
        char *buffer = store.pinned + (2 * reader + turn) * store.read_bytes;
        CUDA_TRY(cudaStreamSynchronize(stream));
        for (size_t i = 0; i < count; i++)
            FIRN_TRY(read_image(gpu.job.images, transfers[i], buffer + i * bytes, err));
        for (size_t i = 0, length; i < count; i += length) {
            length = adjacent_run(transfers + i, count - i, bytes);
            if (transfers[i].destination)
                CUDA_TRY(cudaMemcpyAsync(transfers[i].destination, buffer + i * bytes,
                                         length * bytes, cudaMemcpyHostToDevice, stream));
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
    size_t together = gpu.images->read_bytes / delivery.image_bytes;
    for (size_t i = 1; i < reader_count && i * together < delivery.transfers.size(); i++)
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
static char *cache_place(Gpu &gpu, size_t bytes)
{
    ImageStore &store = *gpu.images;
    if (store.blocks.empty() || store.last_used + bytes > store.blocks.back().bytes) {
        size_t images = std::min({CACHE_BLOCK_BYTES, store.room, gpu.budget - gpu.used}) / bytes;
        Buffer block;
        firn_error ignored;
        images = std::min(images, gpu.paths.small ? 2 : (size_t)gpu.job.particle_count);
        if (images == 0 || reserve(gpu, block, images * bytes, &ignored) != FIRN_OK) {
            store.room = 0;
            return nullptr;
        }
        store.blocks.push_back(block);
        store.room -= std::min(store.room, block.bytes);
        store.last_used = 0;
    }
    store.last_used += bytes;
    return store.blocks.back().data + store.last_used - bytes;
}

static char *place_of(const ImageStore &store, const Staging *staging, int64_t id)
{
    if (store.cached[id] || !staging)
        return store.cached[id];
    auto staged = staging->places.find(id);
    return staged == staging->places.end() ? nullptr : staged->second;
}

static size_t count_absent(const ImageStore &store, const Staging *staging,
                           const std::vector<int64_t> &ids)
{
    return std::count_if(ids.begin(), ids.end(),
                         [&](int64_t id) { return !place_of(store, staging, id); });
}

/* Finds a place for each image that has none: in the cache, or else in staging if there is one. */
static void plan_delivery(Gpu &gpu, const std::vector<int64_t> &ids, size_t bytes, Staging *staging,
                          Delivery &delivery)
{
    ImageStore &store = *gpu.images;
    delivery.image_bytes = bytes;
    delivery.transfers.clear();
    for (int64_t id : ids) {
        if (place_of(store, staging, id))
            continue;
        char *address = store.cached[id] = cache_place(gpu, bytes);
        bool kept = address != nullptr;
        const char *buffer = kept ? store.blocks.back().data : nullptr;
        if (!kept && staging) {
            buffer = staging->buffer.data;
            address = staging->places[id] = staging->buffer.data + staging->used;
            staging->used += bytes;
        }
        delivery.transfers.push_back({id, address, buffer, kept});
    }
    if (staging)
        gpu.work_done[FIRN_STAGE_IMAGE_WAIT].bytes += (double)(delivery.transfers.size() * bytes);
}

static firn_status deliver_now(Gpu &gpu, const std::vector<int64_t> &ids, size_t bytes,
                               Staging *staging, firn_error *err)
{
    Delivery delivery;
    plan_delivery(gpu, ids, bytes, staging, delivery);
    if (!delivery.transfers.empty())
        send(gpu, delivery, staging ? searching_readers(*gpu.images) : gpu.images->readers.size());
    return await(delivery, err);
}

firn_status load_raw_images(Gpu &gpu, const int64_t *ids, int count, int box_px, firn_error *err)
{
    ImageStore &store = *gpu.images;
    FIRN_TRY(await(store.ahead, err));
    store.in_use = true;
    firn_status status =
        deliver_now(gpu, {ids, ids + count}, raw_image_bytes(gpu, box_px), nullptr, err);
    store.in_use = false;
    return status;
}

firn_status acquire_raw_images(Gpu &gpu, const std::vector<int64_t> &ids,
                               const std::vector<int64_t> &upcoming, int box_px,
                               std::vector<const void *> &addresses, firn_error *err)
{
    ImageStore &store = *gpu.images;
    size_t bytes = raw_image_bytes(gpu, box_px);
    FIRN_TRY(await(store.ahead, err));
    if (store.staging[1].buffer.bytes < gpu.batch_size * bytes &&
        count_absent(store, nullptr, ids) + count_absent(store, nullptr, upcoming) > 0) {
        for (Staging &area : store.staging) {
            area.empty();
            FIRN_TRY(reserve(gpu, area.buffer, gpu.batch_size * bytes, err));
        }
    }
    store.in_use = true;
    Staging &now = store.staging[store.next_staging];
    if (now.used + count_absent(store, &now, ids) * bytes > now.buffer.bytes)
        now.empty(); /* other images were announced */
    FIRN_TRY(deliver_now(gpu, ids, bytes, &now, err));
    for (int64_t id : ids)
        addresses.push_back(place_of(store, &now, id));

    Staging &next = store.staging[store.next_staging ^= 1];
    next.empty();
    plan_delivery(gpu, upcoming, bytes, &next, store.ahead);
    if (!store.ahead.transfers.empty())
        store.ahead.sender = std::thread([&] { send(gpu, store.ahead, searching_readers(store)); });
    gpu.busy_threads = now.used + next.used > 0 ? (int)searching_readers(store) : 0;
    return FIRN_OK;
}

void done_with_raw_images(Gpu &gpu)
{
    gpu.images->in_use = false;
}

size_t cached_raw_bytes(const Gpu &gpu)
{
    size_t bytes = 0;
    for (const Buffer &block : gpu.images->blocks)
        bytes += block.bytes;
    return bytes;
}

size_t &raw_room_bytes(Gpu &gpu)
{
    return gpu.images->room;
}

size_t staging_bytes_missing(const Gpu &gpu)
{
    return gpu.images->staging[1].buffer.data ? 0 : staging_bytes(gpu);
}

/* The oldest go first, since a search has come to them first and may have their transforms. */
bool drop_raw_images(Gpu &gpu)
{
    if (!gpu.images || gpu.images->in_use || gpu.images->blocks.empty())
        return false;
    ImageStore &store = *gpu.images;
    if (store.ahead.sender.joinable())
        store.ahead.sender.join();
    for (char *&image : store.cached)
        if (store.blocks.front().contains(image))
            image = nullptr;
    release(gpu, store.blocks.front());
    store.blocks.pop_front();
    store.room = 0;
    return true;
}

void close_raw_images(Gpu &gpu)
{
    if (!gpu.images)
        return;
    ImageStore &store = *gpu.images;
    if (store.ahead.sender.joinable())
        store.ahead.sender.join();
    for (Buffer &block : store.blocks)
        release(gpu, block);
    for (Staging &area : store.staging)
        release(gpu, area.buffer);
    for (Reader &reader : store.readers)
        for (cudaStream_t stream : reader.streams)
            if (stream)
                cudaStreamDestroy(stream);
    cudaFreeHost(store.pinned);
    delete gpu.images;
    gpu.images = nullptr;
}

} // namespace firn
