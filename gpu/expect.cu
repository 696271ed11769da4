/* Takes a batch through the steps of search.cuh, in pieces that fit the buffers. */
#include <utility>

#include "base/clock.h"
#include "gpu/handles.cuh"
#include "gpu/search.cuh"

namespace firn
{

/* After this many particles the single-precision sums start afresh. Where images first go to 2D
 * sums, each of those gets only its share of them. */
constexpr int64_t PARTICLES_PER_SUM = 1 << 16, PARTICLES_PER_2D_SUMS = 1 << 20;

/* A screened chunk has room for the scores of so many tiles a particle. */
constexpr int USUAL_TILES = 128;

static void cut_group(const Plan &plan, Carver &carver, Group &group)
{
    size_t entries = (size_t)group.row_count * plan.children;
    group.rows = carver.take<Row>(group.row_count);
    group.sample_shifts = carver.take<int>(group.sample_count);
    group.scores =
        carver.take<float>((size_t)group.sample_count * plan.children * plan.shift_children);
    group.entries = carver.take<Entry>(entries);
    group.segments = carver.take<Segment>(entries / Segment::LONGEST + group.particle_count);
    group.totals = carver.take<GroupTotals>(1);
}

/* As many particles from first on as fit, and at least one. Fills in their places. */
static Group next_group(const Plan &plan, size_t bytes, int first, std::vector<Extent> &extents)
{
    Group group = {};
    group.first_particle = first;
    for (size_t i = first; i < extents.size(); i++) {
        Group larger = group;
        larger.particle_count++;
        larger.row_count += extents[i].row_count;
        larger.sample_count += extents[i].sample_count;
        Carver measure;
        cut_group(plan, measure, larger);
        if (measure.used > bytes && group.particle_count > 0)
            break;
        extents[i].first_row = group.row_count;
        extents[i].first_sample = group.sample_count;
        group = larger;
    }
    return group;
}

static void count_group_work(Gpu &gpu, const Group &group)
{
    const Plan &plan = gpu.search->plan;
    const firn_plane &plane = plan.imaging.plane;
    firn_work &fine = gpu.work_done[FIRN_STAGE_FINE];
    double scores = (double)group.sample_count * plan.children * plan.shift_children;
    double read =
        plan.children > 1 ? (double)group.row_count * plan.children * plane.alignment_count : 0;
    fine.products += plan.children > 1 ? 3 * 2 * scores * plane.alignment_count : 0;
    fine.bytes += 6 * scores * sizeof(float);
    if (plan.cached_count == plan.active_count)
        fine.bytes += read * sizeof(float2);
    else
        fine.pixels_fetched += read;
}

static firn_status finish_group(Gpu &gpu, const Chunk &chunk, Group group, double *clock,
                                firn_error *err)
{
    const Plan &plan = gpu.search->plan;
    auto layout = [&](Carver &carver) { cut_group(plan, carver, group); };
    FIRN_TRY(carve(gpu, gpu.fine, gpu.work_limit, layout, err));
    CUDA_TRY(clear(group.totals, 1));
    list_significant(plan, chunk, group);
    score_children(plan, chunk, group);
    weigh_children(plan, chunk, group);
    GroupTotals totals;
    CUDA_TRY(to_host(&totals, group.totals, 1));
    FIRN_TRY(end_stage(gpu, FIRN_STAGE_FINE, clock, err));

    accumulate(plan, chunk, group, totals.segment_count);
    count_group_work(gpu, group);
    return end_stage(gpu, FIRN_STAGE_BACKPROJECT, clock, err);
}

static void cut_chunk(const Search &search, Carver &carver, Chunk &chunk)
{
    const Plan &plan = search.plan;
    size_t pixels = (size_t)chunk.count * plan.imaging.pitch;
    size_t views = (size_t)chunk.count * chunk.candidate_pitch;
    if (search.screen.columns) {
        int tiles = plan.column_pitch / TILE_COLUMNS;
        chunk.most_tiles =
            std::max(tiles, chunk.count * std::min(divide_up(tiles, 2), USUAL_TILES));
        views = (size_t)chunk.most_tiles * TILE_CANDIDATES;
    }
    chunk.progress = carver.take<Progress>(chunk.count);
    chunk.extents = carver.take<Extent>(chunk.count);
    chunk.compared = carver.take<float4>(pixels);
    chunk.inserted = carver.take<float4>(pixels);
    chunk.masked = carver.take<float2>(pixels);
    if (plan.peaks.enabled)
        chunk.peaks = carver.take<firn_peak>((size_t)chunk.count * FIRN_PEAK_COUNT);
    Carver preparation = carver;
    cut_preparation(plan, preparation, chunk);
    chunk.scores = carver.take<float>(views * plan.shift_count);
    chunk.view_best = carver.take<float>(views);
    if (plan.pairs)
        cut_global_pass(search, carver, chunk);
    carver.used = std::max(carver.used, preparation.used);
}

/* The chunk of a piece that starts at first: an even share of those that it takes. */
static Chunk next_chunk(const Gpu &gpu, const Chunk &piece, int first)
{
    const Plan &plan = gpu.search->plan;
    Chunk chunk = piece;
    int left = piece.count - first;
    for (int parts = 1;; parts++) {
        chunk.count = divide_up(left, parts);
        Carver measure;
        cut_chunk(*gpu.search, measure, chunk);
        if (measure.used <= gpu.work_limit || chunk.count <= (gpu.paths.small ? 3 : 1))
            break;
    }
    chunk.particles += first;
    chunk.images += first;
    chunk.host_images += first;
    chunk.shift_prior += plan.shift_prior_index(first, 0);
    chunk.posteriors += first;
    chunk.residuals += (size_t)first * (plan.imaging.plane.box_px / 2 + 1);
    return chunk;
}

/* Takes a chunk from its coarse scores to the sums. */
static firn_status finish_scored(Gpu &gpu, const Chunk &chunk, double *clock, firn_error *err)
{
    const Plan &plan = gpu.search->plan;
    select_coarse(plan, chunk);
    if (plan.peaks.enabled)
        FIRN_TRY(search_off_grid(gpu, chunk, clock, err));
    std::vector<Extent> extents(chunk.count);
    CUDA_TRY(to_host(extents.data(), chunk.extents, extents.size()));
    FIRN_TRY(end_stage(gpu, FIRN_STAGE_COARSE, clock, err));

    for (int first = 0; first < chunk.count;) {
        Group group = next_group(plan, gpu.work_limit, first, extents);
        CUDA_TRY(to_device(chunk.extents + first, &extents[first], group.particle_count));
        if (group.row_count > 0 || !plan.peaks.enabled)
            FIRN_TRY(finish_group(gpu, chunk, group, clock, err));
        first += group.particle_count;
    }
    return FIRN_OK;
}

/* The particles of a screened chunk from first on. They have all its room for scores. */
static Chunk rest_of(const Search &search, Chunk chunk, size_t first)
{
    const Plan &plan = search.plan;
    skip_screened(search, first, chunk);
    chunk.count -= (int)first;
    chunk.particles += first;
    chunk.shift_prior += plan.shift_prior_index(first, 0);
    chunk.posteriors += first;
    chunk.residuals += first * (plan.imaging.plane.box_px / 2 + 1);
    chunk.progress += first;
    chunk.extents += first;
    chunk.compared += first * plan.imaging.pitch;
    chunk.inserted += first * plan.imaging.pitch;
    chunk.masked += first * plan.imaging.pitch;
    return chunk;
}

/* Goes on with as many particles at a time as have room for the scores of their tiles. */
static firn_status finish_screened(Gpu &gpu, const Chunk &chunk, double *clock, firn_error *err)
{
    screen_chunk(gpu, chunk);
    std::vector<Listing> listings(chunk.count);
    CUDA_TRY(to_host(listings.data(), chunk.listings, listings.size()));
    for (int first = 0, end = 0; first < chunk.count; first = end) {
        int tiles = 0;
        for (; end < chunk.count && tiles + listings[end].tile_count <= chunk.most_tiles; end++) {
            listings[end].first_tile = tiles;
            tiles += listings[end].tile_count;
        }
        Chunk part = rest_of(*gpu.search, chunk, first);
        part.count = end - first;
        CUDA_TRY(to_device(part.listings, &listings[first], part.count));
        score_listed(gpu, part, tiles);
        FIRN_TRY(finish_scored(gpu, part, clock, err));
    }
    return FIRN_OK;
}

static firn_status finish_chunk(Gpu &gpu, Chunk chunk, double *clock, firn_error *err)
{
    const Plan &plan = gpu.search->plan;
    auto layout = [&](Carver &carver) { cut_chunk(*gpu.search, carver, chunk); };
    FIRN_TRY(carve(gpu, gpu.work, gpu.work_limit, layout, err));
    FIRN_TRY(prepare_images(gpu, chunk, err));
    FIRN_TRY(end_stage(gpu, FIRN_STAGE_PREPARE, clock, err));

    if (chunk.listings)
        return finish_screened(gpu, chunk, clock, err);
    if (plan.pairs)
        score_globally(gpu, chunk);
    else
        score_locally(plan, chunk);
    return finish_scored(gpu, chunk, clock, err);
}

/* The most candidates of any particle. Counts the work of pass 1 that depends on them. */
static int count_candidates(Gpu &gpu, const firn_batch_particle *particles, int count)
{
    const Plan &plan = gpu.search->plan;
    firn_work &work = gpu.work_done[FIRN_STAGE_COARSE];
    int most = 0;
    for (int i = 0; i < count; i++) {
        int views = candidate_count(plan, particles[i]);
        double pixels = plan.pairs ? 0 : (double)views * plan.imaging.plane.coarse_count;
        most = std::max(most, views);
        work.pixels_fetched += plan.local_slices ? 0 : pixels;
        work.bytes += plan.local_slices ? pixels * sizeof(float2) : 0;
        work.products += 3 * 2 * pixels * plan.shift_count;
        work.bytes += plan.pairs ? 0 : (double)views * (plan.shift_count + 5) * sizeof(float);
    }
    return most;
}

static std::vector<int64_t> image_ids(const firn_search &search,
                                      const firn_batch_particle *particles, int count)
{
    std::vector<int64_t> ids;
    for (int i = 0; i < count; i++)
        ids.push_back(particles[i].id);
    for (int i = 0; i < count && search.separate_insertion; i++)
        ids.push_back(particles[i].inserted_id);
    return ids;
}

/* A piece is a batch of no more images than can be on their way to the device at once. */
static firn_status expect_piece(Gpu &gpu, const firn_batch &batch, firn_posterior *posteriors,
                                float *residuals, firn_error *err)
{
    const Plan &plan = gpu.search->plan;
    size_t count = batch.count, shell_count = plan.imaging.plane.box_px / 2 + 1;
    double clock = firn_clock_seconds();
    /* Both are reserved now, while cached images can still give way to them. */
    FIRN_TRY(reserve(gpu, gpu.work, gpu.work_limit, err));
    FIRN_TRY(reserve(gpu, gpu.fine, gpu.work_limit, err));
    Tables tables(gpu, gpu.batch_tables, err);
    Chunk piece = {};
    piece.count = batch.count;
    piece.particles = tables.upload(batch.particles, count);
    piece.shift_prior = tables.upload(batch.shift_prior, plan.shift_prior_index(count, 0));
    piece.candidates = tables.upload(batch.candidates, batch.candidate_count);
    piece.posteriors = tables.take<firn_posterior>(count);
    piece.residuals = tables.take<float>(count * shell_count);
    piece.candidate_pitch = count_candidates(gpu, batch.particles, batch.count);
    ParticleImage *on_device = tables.take<ParticleImage>(count);
    piece.images = on_device;
    FIRN_TRY(tables.status);
    CUDA_TRY(clear(piece.posteriors, count));
    FIRN_TRY(end_stage(gpu, FIRN_STAGE_PREPARE, &clock, err));

    std::vector<ParticleImage> images;
    FIRN_TRY(acquire_images(gpu, batch, images, err));
    piece.host_images = images.data();
    CUDA_TRY(to_device(on_device, images.data(), count));
    FIRN_TRY(end_stage(gpu, FIRN_STAGE_IMAGE_WAIT, &clock, err));

    for (int first = 0; first < piece.count;) {
        Chunk chunk = next_chunk(gpu, piece, first);
        FIRN_TRY(finish_chunk(gpu, chunk, &clock, err));
        first += chunk.count;
    }
    done_with_images(gpu);
    CUDA_TRY(to_host(posteriors, piece.posteriors, count));
    CUDA_TRY(to_host(residuals, piece.residuals, count * shell_count));
    return end_stage(gpu, FIRN_STAGE_BACKPROJECT, &clock, err);
}

static firn_status keep_sums_precise(Gpu &gpu, int particle_count, firn_error *err)
{
    const firn_search &search = *gpu.search->request;
    const Plan &plan = gpu.search->plan;
    int64_t most =
        plan.cached_count == plan.active_count ? PARTICLES_PER_2D_SUMS : PARTICLES_PER_SUM;
    bool spread = false;
    for (int c = 0; c < search.imaging.class_count; c++) {
        if (!search.class_active[c])
            continue;
        Sums &sums = unwrap(search.sums[c]);
        sums.inserted += particle_count;
        if (sums.inserted < most && !gpu.paths.small)
            continue;
        if (!std::exchange(spread, true))
            FIRN_TRY(spread_slice_sums(gpu, err));
        FIRN_TRY(gpu.in_slabs ? send_slab(gpu, sums, plan.slab, err)
                              : restart_sums(gpu, sums, err));
        sums.inserted = 0;
    }
    return FIRN_OK;
}

static firn_status expect_batch(Gpu &gpu, const firn_batch *batch, firn_posterior *posteriors,
                                float *residuals, firn_error *err)
{
    const Plan &plan = gpu.search->plan;
    const firn_search &search = *gpu.search->request;
    int most = gpu.batch_size / (search.separate_insertion ? 2 : 1);
    for (int first = 0; first < batch->count; first += most) {
        firn_batch piece = *batch;
        piece.count = std::min(most, batch->count - first);
        piece.particles += first;
        piece.shift_prior += plan.shift_prior_index(first, 0);
        std::vector<int64_t> following =
            image_ids(search, piece.particles + piece.count,
                      std::min(most, batch->count - first - piece.count));
        if (!following.empty()) {
            piece.upcoming = following.data();
            piece.upcoming_count = (int)following.size();
        }
        piece.upcoming_count = std::min(piece.upcoming_count, gpu.batch_size);
        FIRN_TRY(expect_piece(gpu, piece, posteriors + first,
                              residuals + (size_t)first * (plan.imaging.plane.box_px / 2 + 1),
                              err));
        FIRN_TRY(keep_sums_precise(gpu, piece.count, err));
    }
    return FIRN_OK;
}

/* ---- Slabs ---- */

firn_status expect(Gpu &gpu, const firn_batch *batch, firn_posterior *posteriors, float *residuals,
                   firn_error *err)
{
    const Plan &plan = gpu.search->plan;
    if (!is_last_slab(gpu, plan.slab))
        gpu.search->batches.push_back(
            {{batch->particles, batch->particles + batch->count},
             {batch->shift_prior, batch->shift_prior + plan.shift_prior_index(batch->count, 0)},
             {batch->candidates, batch->candidates + batch->candidate_count},
             {batch->upcoming, batch->upcoming + batch->upcoming_count}});
    return expect_batch(gpu, batch, posteriors, residuals, err);
}

static firn_status search_again(Gpu &gpu, const KeptBatch &kept, firn_error *err)
{
    firn_batch batch = {(int)kept.particles.size(), kept.particles.data(),
                        kept.shift_prior.data(),    (int64_t)kept.candidates.size(),
                        kept.candidates.data(),     (int)kept.upcoming.size(),
                        kept.upcoming.data()};
    std::vector<firn_posterior> posteriors(batch.count);
    std::vector<float> residuals((size_t)batch.count *
                                 (gpu.search->plan.imaging.plane.box_px / 2 + 1));
    return expect_batch(gpu, &batch, posteriors.data(), residuals.data(), err);
}

firn_status finish_slabs(Gpu &gpu, firn_error *err)
{
    const firn_search &search = *gpu.search->request;
    Slab &slab = gpu.search->plan.slab;
    for (;;) {
        double clock = firn_clock_seconds();
        FIRN_TRY(spread_slice_sums(gpu, err));
        for (int c = 0; c < search.imaging.class_count; c++)
            if (search.class_active[c])
                FIRN_TRY(send_slab(gpu, unwrap(search.sums[c]), slab, err));
        FIRN_TRY(end_stage(gpu, FIRN_STAGE_BACKPROJECT, &clock, err));
        if (is_last_slab(gpu, slab))
            return FIRN_OK;
        slab = next_slab(gpu, slab);
        for (const KeptBatch &batch : gpu.search->batches)
            FIRN_TRY(search_again(gpu, batch, err));
    }
}

} // namespace firn
