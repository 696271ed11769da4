#include "gpu/image_cache.cuh"

#include "gpu/images.cuh"

namespace firn
{

constexpr size_t BLOCK_BYTES = 256 << 20;

/* How far a mask may lie from its proper place, as a share of its radius. A mask is usually a tenth
 * wider than the particle, and the search itself moves the particle within it. */
constexpr float MASK_SLACK = 0.04f;

/* The entries of the images that share a box and a mask. */
struct Series {
    int box_px;
    float mask_radius_px, mask_edge_px, tube_radius_px;
    int radius = 0;
    size_t entry_bytes = 0;
    std::vector<int> place_of_source;
    std::vector<Buffer> blocks;
    size_t last_used = 0; /* of the last block */
};

struct Record {
    CachedPixel *entry; /* NULL for none */
    const Series *series;
    int32_t shift_x, shift_y;
    firn_shift axis;
    int64_t last_use; /* the call of find_entries */
};

struct ImageCache {
    std::vector<Record> records; /* by id, once a search uses them */
    std::list<Series> series;
    size_t bytes = 0;
    int64_t particle_count = 0, use_count = 0;
    bool in_use = false;

    /* Of the search. current is NULL if it does without the cache. */
    Series *current = nullptr;
    bool reads = false, writes = false;
    float slack_px = 0;
};

void open_cache(Gpu &gpu)
{
    gpu.image_cache = new ImageCache();
}

void expect_cached_particles(Gpu &gpu, int count)
{
    gpu.image_cache->particle_count += count;
}

/* ---- Memory ---- */

/* What the cache may take: all but the volumes, the work buffers and a search's slices. */
static size_t most_bytes(const Gpu &gpu)
{
    size_t slices = std::max(gpu.cache.held ? gpu.cache.bytes : 0, least_slice_bytes(gpu));
    return gpu.budget - std::min(gpu.budget, unhindered_bytes(gpu, gpu.grid) + slices);
}

size_t entry_bytes_missing(const Gpu &gpu)
{
    const ImageCache &cache = *gpu.image_cache;
    if (!cache.writes)
        return 0;
    size_t wanted = std::min(most_bytes(gpu), cache.particle_count * cache.current->entry_bytes);
    return wanted - std::min(wanted, cache.bytes);
}

/* Forgets the entries in the series' blocks from `first` on, and frees those. */
static void drop_blocks(Gpu &gpu, Series &series, size_t first)
{
    ImageCache &cache = *gpu.image_cache;
    auto dropped = series.blocks.begin() + (ptrdiff_t)first;
    for (Record &record : cache.records) {
        auto holds = [&](const Buffer &block) { return block.contains(record.entry); };
        if (record.series == &series &&
            (first == 0 || std::any_of(dropped, series.blocks.end(), holds)))
            record = {};
    }
    for (; series.blocks.size() > first; series.blocks.pop_back()) {
        cache.bytes -= series.blocks.back().bytes;
        release(gpu, series.blocks.back());
    }
    series.last_used = series.blocks.empty() ? 0 : series.blocks.back().bytes;
}

bool drop_entries(Gpu &gpu)
{
    if (!gpu.image_cache || gpu.image_cache->in_use)
        return false;
    for (Series &series : gpu.image_cache->series) {
        if (!series.blocks.empty()) {
            drop_blocks(gpu, series, series.blocks.size() - 1);
            return true;
        }
    }
    return false;
}

void close_cache(Gpu &gpu)
{
    if (!gpu.image_cache)
        return;
    for (Series &series : gpu.image_cache->series)
        for (Buffer &block : series.blocks)
            release(gpu, block);
    delete gpu.image_cache;
    gpu.image_cache = nullptr;
}

static bool add_block(Gpu &gpu, Series &series)
{
    ImageCache &cache = *gpu.image_cache;
    size_t room = most_bytes(gpu) - std::min(most_bytes(gpu), cache.bytes);
    size_t count = std::min(std::min(BLOCK_BYTES, room) / series.entry_bytes,
                            gpu.paths.small ? 2 : (size_t)cache.particle_count);
    size_t bytes = count * series.entry_bytes;
    Buffer block;
    if (bytes == 0 || !reserve_spare(gpu, block, bytes))
        return false;
    series.blocks.push_back(block);
    series.last_used = 0;
    cache.bytes += bytes;
    return true;
}

static CachedPixel *new_entry(Gpu &gpu, Series &series)
{
    bool full =
        series.blocks.empty() || series.last_used + series.entry_bytes > series.blocks.back().bytes;
    if (full && !add_block(gpu, series))
        return nullptr;
    series.last_used += series.entry_bytes;
    return (CachedPixel *)(series.blocks.back().data + series.last_used - series.entry_bytes);
}

/* ---- A search's entries ---- */

static Series &series_of(ImageCache &cache, const firn_search &search)
{
    int box = search.imaging.plane->box_px;
    for (Series &series : cache.series)
        if (series.box_px == box && series.mask_radius_px == search.mask_radius_px &&
            series.mask_edge_px == search.mask_edge_px &&
            series.tube_radius_px == search.tube_radius_px)
            return series;
    Series &series = cache.series.emplace_back();
    series.box_px = box;
    series.mask_radius_px = search.mask_radius_px;
    series.mask_edge_px = search.mask_edge_px;
    series.tube_radius_px = search.tube_radius_px;
    return series;
}

/* A refinement is sure to reach its largest size, and few classifications go beyond half of
 * Nyquist. Where not all particles would fit, the room to grow shrinks. */
static int choose_radius(const Gpu &gpu, int box, int needed)
{
    double bytes_each = (double)most_bytes(gpu) / (double)gpu.image_cache->particle_count;
    int fitting = (int)sqrt(bytes_each / sizeof(CachedPixel) / (FIRN_PI / 2)) - 2;
    int sure = (int)((int64_t)gpu.job.largest_size * box / gpu.job.box_px / 2);
    int wanted = std::max({sure, box / 4, 3 * needed / 2});
    return std::min(std::max(std::min(wanted, fitting), 9 * needed / 8), box / 2);
}

static void lay_out(Series &series, int radius)
{
    int box = series.box_px, width = box / 2 + 1, count = 0;
    series.radius = radius;
    series.place_of_source.resize((size_t)box * width);
    for (int source = 0; source < box * width; source++) {
        int shell = firn_half_disc_shell(source % width, firn_frequency(source / width, box), box);
        series.place_of_source[source] = shell >= 0 && shell <= radius ? count++ : -1;
    }
    series.entry_bytes = round_up(count * sizeof(CachedPixel) + width * sizeof(float), 32);
}

firn_status choose_entries(Gpu &gpu, const firn_search &search, Tables &tables, EntryLayout *layout,
                           firn_error *)
{
    ImageCache &cache = *gpu.image_cache;
    const firn_plane &plane = *search.imaging.plane;
    cache.current = nullptr;
    cache.reads = cache.writes = false;
    while (cache.bytes > most_bytes(gpu) && drop_entries(gpu)) /* the volumes have grown */
        continue;
    /* A fill of noise changes with the model, and does not follow the image's intensity. */
    if (!search.zero_mask || search.separate_insertion || gpu.paths.fresh)
        return FIRN_OK;
    Series &series = series_of(cache, search);
    cache.particle_count = std::max({cache.particle_count, search.particle_count, (int64_t)1});
    if (series.radius < plane.radius) {
        drop_blocks(gpu, series, 0);
        if (!search.images_recur)
            return FIRN_OK;
        lay_out(series, choose_radius(gpu, plane.box_px, plane.radius));
    }
    cache.records.resize(gpu.job.particle_count);
    cache.current = &series;
    cache.reads = !plane.correlation; /* whose norm takes in the corners of the rectangle */
    cache.writes = search.images_recur;
    float narrowest = series.tube_radius_px > 0
                          ? std::min(series.tube_radius_px, series.mask_radius_px)
                          : series.mask_radius_px;
    cache.slack_px = search.exhaustive ? 0 : MASK_SLACK * narrowest;

    std::vector<int> places(round_up(plane.count, FIRN_PLANE_BLOCK));
    for (int i = 0; i < plane.count; i++)
        places[i] = series.place_of_source[plane.source[i]];
    const std::vector<int> &all = series.place_of_source;
    *layout = {*std::max_element(all.begin(), all.end()) + 1, tables.upload(all),
               tables.upload(places)};
    return tables.status;
}

/* The most by which any part of the mask's edge has moved over the image. */
static float mask_travel_px(const Record &record, const firn_batch_particle &particle)
{
    float travel = hypotf((float)(particle.shift_x - record.shift_x),
                          (float)(particle.shift_y - record.shift_y));
    if (record.series->tube_radius_px <= 0)
        return travel;
    firn_shift turn = firn_filament_frame(record.axis, particle.axis.x, -particle.axis.y);
    return travel + record.series->mask_radius_px * fabsf(turn.y);
}

static ParticleImage find_entry(Gpu &gpu, const firn_batch_particle &particle, bool *has_room)
{
    ImageCache &cache = *gpu.image_cache;
    ParticleImage image = {};
    image.fresh = true;
    if (!cache.current)
        return image;
    Record &record = cache.records[particle.id];
    if (record.last_use == cache.use_count) /* twice in one batch */
        return image;
    bool known = record.series == cache.current;
    if (known && cache.reads && mask_travel_px(record, particle) <= cache.slack_px) {
        record.last_use = cache.use_count;
        image.fresh = false;
        image.entry = record.entry;
        image.moved = {(float)(particle.shift_x - record.shift_x),
                       (float)(particle.shift_y - record.shift_y)};
    } else if (cache.writes && (known || *has_room)) {
        image.entry = known ? record.entry : new_entry(gpu, *cache.current);
        if (image.entry)
            record = {image.entry,      cache.current, particle.shift_x,
                      particle.shift_y, particle.axis, cache.use_count};
        else
            *has_room = false;
    }
    return image;
}

void find_entries(Gpu &gpu, const firn_batch_particle *particles, int count, ParticleImage *images)
{
    gpu.image_cache->in_use = true;
    gpu.image_cache->use_count++;
    bool has_room = true;
    for (int i = 0; i < count; i++)
        images[i] = find_entry(gpu, particles[i], &has_room);
}

void done_with_entries(Gpu &gpu)
{
    gpu.image_cache->in_use = false;
}

bool lacks_entry(const Gpu &gpu, int64_t id)
{
    const ImageCache &cache = *gpu.image_cache;
    return !cache.reads || cache.records[id].series != cache.current;
}

} // namespace firn
