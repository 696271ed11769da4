/* What a search sets up before its first batch, and completes after its last. */
#include "gpu/search.cuh"

#include <memory>

#include "base/clock.h"
#include "gpu/handles.cuh"
#include "gpu/images.cuh"

namespace firn
{

/* Columns come in whole blocks of the global pass. */
constexpr int COLUMN_BLOCK = 128;

/* A particle reads tens to thousands of fine slices; with more than this many for each particle,
 * making them all would not pay. */
constexpr int MOST_SLICES_PER_PARTICLE = 64, LEAST_USES_OF_A_SLICE = 3;
/* A particle reads some tens to hundreds of each class's coarse slices in a local search. */
constexpr int MOST_LOCAL_SLICES_PER_PARTICLE = 16;
constexpr size_t MOST_CACHE_BYTES = (size_t)24 << 30;

static std::vector<ClassDirection> searched_pairs(const firn_search &search)
{
    std::vector<ClassDirection> pairs;
    const float *prior = search.direction_prior;
    for (int c = 0; c < search.imaging.class_count; c++)
        for (int d = 0; d < search.direction_count; d++, prior++)
            if (search.class_active[c] && *prior > -INFINITY)
                pairs.push_back({c, d, *prior});
    return pairs;
}

static void describe_grid(const firn_search &search, Tables &tables, Plan &plan)
{
    plan.grid.set(search.grid);
    plan.class_count = search.imaging.class_count;
    plan.direction_count = search.direction_count;
    plan.shift_count = search.shift_count;
    plan.children = firn_orientation_children(&search.grid);
    plan.shift_children = 1 << (2 * search.grid.oversampling);
    plan.distinct_psi = search.grid.psi_count / (search.grid.psi_count % 2 == 0 ? 2 : 1);
    plan.direction_pixel = tables.upload(search.direction_pixel, search.direction_count);
    plan.shifts = tables.upload(search.shifts, search.shift_count);
    plan.fine_shifts = tables.upload(search.fine_shifts, plan.shift_count * plan.shift_children);

    const firn_plane &plane = plan.imaging.plane;
    if (plan.children > 1 && !search.shifts_in_filament_frame)
        plan.fine_phases =
            make_phases(plan, plan.fine_shifts, plan.shift_count * plan.shift_children,
                        plane.alignment_count, tables);
    if (!search.direction_prior) {
        if (!search.shifts_in_filament_frame)
            plan.coarse_phases =
                make_phases(plan, plan.shifts, plan.shift_count, plane.coarse_count, tables);
        return;
    }
    std::vector<ClassDirection> pairs = searched_pairs(search);
    if (pairs.empty())
        pairs.push_back({0, 0, -INFINITY});
    plan.pairs = tables.upload(pairs);
    plan.column_count = (int)pairs.size() * plan.distinct_psi;
    plan.column_pitch = round_up(plan.column_count, COLUMN_BLOCK);
}

static firn_status describe_classes(Gpu &gpu, const firn_search &search, Tables &tables, Plan &plan,
                                    firn_error *err)
{
    std::vector<int> active;
    std::vector<float4 *> sums(plan.class_count);
    plan.slab = first_slab(gpu, search);
    for (int c = 0; c < plan.class_count; c++) {
        if (!search.class_active[c])
            continue;
        Sums &target = unwrap(search.sums[c]);
        FIRN_TRY(need_slab(gpu, target, plan.slab, &sums[c], err));
        active.push_back(c);
    }
    size_t pair_count = (size_t)plan.class_count * plan.direction_count;
    plan.sums = tables.upload(sums);
    plan.active_classes = tables.upload(active);
    plan.active_count = (int)active.size();
    plan.scale_shells = tables.upload(search.scale_shells, (size_t)plan.class_count *
                                                               (plan.imaging.plane.box_px / 2 + 1));
    if (search.class_prior)
        plan.class_prior = tables.upload(search.class_prior, plan.class_count);
    if (search.class_shift_sums)
        plan.class_shift_sums = tables.upload(std::vector<double>(2 * plan.class_count));
    plan.entry_counts = tables.upload(std::vector<double>(plan.class_count));
    plan.direction_weights = tables.take<double>(pair_count);
    FIRN_TRY(tables.status);
    CUDA_TRY(clear(plan.direction_weights, pair_count));
    return FIRN_OK;
}

static firn_status describe_subtraction(Gpu &gpu, const firn_subtraction &request, Tables &tables,
                                        Subtraction *out, firn_error *err)
{
    if (request.count == 0)
        return FIRN_OK;
    std::vector<const float2 *> references;
    for (int k = 0; k < request.count; k++) {
        Reference &reference = unwrap(request.references[k]);
        FIRN_TRY(need_reference(gpu, reference, err));
        references.push_back(origin_of<float2>(reference.buffer.data, gpu.grid));
    }
    *out = {request.count, tables.upload(references),
            tables.upload(request.places, (size_t)request.particle_count * request.count),
            request.from_inserted};
    return tables.status;
}

/* What gpu.cache can have without pushing out anything but raw images, or the transforms to come.
 */
static size_t cache_room(const Gpu &gpu)
{
    size_t taken = gpu.used - gpu.cache.bytes - cached_raw_bytes(gpu) + gpu.budget / 64;
    for (const Buffer *buffer : {&gpu.work, &gpu.fine})
        taken += gpu.work_limit - std::min(gpu.work_limit, buffer->bytes);
    taken += staging_bytes_missing(gpu);
    size_t room = gpu.budget - std::min(gpu.budget, taken);
    size_t spare = room - std::min(room, entry_bytes_missing(gpu));
    return std::min(MOST_CACHE_BYTES, std::max(spare, std::min(room, least_slice_bytes(gpu))));
}

/* The classes whose fine slices are worth keeping, of which most_classes have room. If that is not
 * all, it is those that the last search added to most, such as a class of empty images. */
static std::vector<int> classes_to_cache(const Gpu &gpu, const Search &search, size_t most_classes)
{
    const Plan &plan = search.plan;
    std::vector<int> classes;
    if (plan.imaging.plane.correlation || plan.peaks.enabled || gpu.paths.uncached)
        return classes;
    for (int c = 0; c < plan.class_count; c++)
        if (search.request->class_active[c])
            classes.push_back(c);
    size_t most_slices = (size_t)MOST_SLICES_PER_PARTICLE * search.request->particle_count;
    if (gpu.paths.page)
        most_classes = std::min<size_t>(most_classes, 1);
    if (classes.size() <= most_classes &&
        (gpu.paths.cached || classes.size() * plan.slices_per_class() <= most_slices))
        return classes;
    auto uses = [&](int c) { return unwrap(search.request->sums[c]).entry_count; };
    std::sort(classes.begin(), classes.end(), [&](int a, int b) { return uses(a) > uses(b); });
    double least = gpu.paths.page ? 0 : LEAST_USES_OF_A_SLICE * (double)plan.slices_per_class();
    while (!classes.empty() && (classes.size() > most_classes || uses(classes.back()) < least))
        classes.pop_back();
    return classes;
}

/* A global search keeps its coarse slices and, as far as they fit and pay, its fine ones. */
static firn_status make_caches(Gpu &gpu, Search &search, Tables &tables, firn_error *err)
{
    Plan &plan = search.plan;
    size_t room = gpu.paths.small ? 0 : cache_room(gpu), slice_count = 0, pixels = 0;
    size_t slice_bytes = plan.imaging.pitch * (sizeof(float2) + sizeof(float4));
    std::vector<int> classes;
    auto layout = [&](Carver &carver) {
        cut_coarse_slices(plan, room, carver, search.coarse);
        cut_screen(search, room, carver);
        classes = classes_to_cache(gpu, search,
                                   (room - std::min(room, carver.used)) / slice_bytes /
                                       plan.slices_per_class());
        slice_count = classes.size() * plan.slices_per_class();
        pixels = slice_count * plan.imaging.pitch;
        if (slice_count > 0) {
            plan.slices = carver.take<float2>(pixels);
            plan.slice_sums = carver.take<float4>(pixels);
            plan.slice_used = carver.take<bool>(slice_count);
        }
    };
    /* A search holds all of the buffer, so the room of slices that no longer fit is given back. */
    Carver measure;
    layout(measure);
    if (gpu.cache.bytes > measure.used + least_slice_bytes(gpu))
        release(gpu, gpu.cache);
    FIRN_TRY(carve(gpu, gpu.cache, 0, layout, err));
    search.cache_place.assign(plan.class_count, -1);
    for (int c : classes)
        search.cache_place[c] = plan.cached_count++;
    if (!plan.slices)
        return FIRN_OK;
    plan.cached_classes = tables.upload(classes);
    plan.cache_place = tables.upload(search.cache_place);
    FIRN_TRY(tables.status);
    CUDA_TRY(clear(plan.slice_sums, pixels));
    CUDA_TRY(clear(plan.slice_used, slice_count));
    make_fine_slices(plan);
    gpu.work_done[FIRN_STAGE_FINE].pixels_fetched += (double)pixels;
    return FIRN_OK;
}

/* Where peaks replace pass 2, few particles of a local search have a pass 1. */
static firn_status keep_local_slices(Gpu &gpu, Search &search, firn_error *err)
{
    Plan &plan = search.plan;
    size_t pixels = plan.coarse_slice_count() * plan.local_slice_pitch();
    size_t most = (size_t)MOST_LOCAL_SLICES_PER_PARTICLE * search.request->particle_count;
    bool pays = !plan.own_orientations && !plan.grid_follows_particle && !plan.peaks.enabled &&
                !gpu.paths.uncached &&
                (gpu.paths.cached || plan.coarse_slice_count() <= most * plan.active_count);
    if (!pays || gpu.paths.small || pixels * sizeof(float2) > cache_room(gpu))
        return FIRN_OK;
    FIRN_TRY(reserve(gpu, gpu.cache, pixels * sizeof(float2), err));
    plan.local_slices = (float2 *)gpu.cache.data;
    make_local_slices(plan);
    gpu.work_done[FIRN_STAGE_COARSE].pixels_fetched += (double)pixels;
    return FIRN_OK;
}

/* Sends away all references and sums but the search's own, as a full device would. */
static firn_status page_out_others(Gpu &gpu, firn_error *err)
{
    for (Reference &reference : gpu.references) {
        if (!reference.buffer.held) {
            release(gpu, reference.buffer);
            reference.ready = false;
        }
    }
    for (Sums &sums : gpu.sums) {
        if (!sums.buffer.held) {
            FIRN_TRY(park_sums(gpu, sums, err));
            release(gpu, sums.buffer);
        }
    }
    drop_raw_images(gpu);
    drop_entries(gpu);
    return FIRN_OK;
}

firn_status begin_search(Gpu &gpu, const firn_search *request, firn_error *err)
{
    double clock = firn_clock_seconds();
    auto search = std::make_unique<Search>();
    search->request = request;
    Plan &plan = search->plan;
    plan.mask_radius_px = request->mask_radius_px;
    plan.mask_edge_px = request->mask_edge_px;
    plan.tube_radius_px = request->tube_radius_px;
    plan.zero_mask = request->zero_mask;
    plan.insert_residual = request->insert_residual;
    plan.own_orientations = request->own_orientations;
    plan.grid_follows_particle = request->grid_follows_particle;
    plan.shifts_in_filament_frame = request->shifts_in_filament_frame;
    plan.shift_prior_by_class = request->shift_prior_by_class;
    plan.seed = request->seed;
    plan.adaptive_fraction = request->adaptive_fraction;
    plan.max_significant = request->max_significant;
    plan.peaks = request->peaks;

    Tables tables(gpu, gpu.search_tables, err);
    FIRN_TRY(
        upload_imaging(gpu, request->imaging, request->class_active, tables, &plan.imaging, err));
    FIRN_TRY(describe_subtraction(gpu, request->subtraction, tables, &plan.subtraction, err));
    describe_grid(*request, tables, plan);
    FIRN_TRY(tables.status);
    FIRN_TRY(describe_classes(gpu, *request, tables, plan, err));
    FIRN_TRY(choose_entries(gpu, *request, tables, &plan.entries, err));
    if (gpu.paths.page)
        FIRN_TRY(page_out_others(gpu, err));
    FIRN_TRY(plan.pairs ? fit_screen(gpu, *search, tables, err)
                        : keep_local_slices(gpu, *search, err));
    FIRN_TRY(end_stage(gpu, FIRN_STAGE_COARSE, &clock, err));
    if (plan.pairs)
        FIRN_TRY(make_caches(gpu, *search, tables, err));
    FIRN_TRY(end_stage(gpu, FIRN_STAGE_FINE, &clock, err));
    if (search->screen.columns)
        FIRN_TRY(make_screen(gpu, *search, err));
    FIRN_TRY(end_stage(gpu, FIRN_STAGE_COARSE, &clock, err));
    gpu.search = search.release();
    return FIRN_OK;
}

static firn_status add_to_host(double *totals, const double *sums, size_t count, firn_error *err)
{
    std::vector<double> values(count);
    CUDA_TRY(to_host(values.data(), sums, count));
    for (size_t i = 0; i < count; i++)
        totals[i] += values[i];
    return FIRN_OK;
}

static firn_status count_entries(Gpu &gpu, const Search &search, firn_error *err)
{
    const Plan &plan = search.plan;
    firn_work &work = gpu.work_done[FIRN_STAGE_BACKPROJECT];
    std::vector<double> counts(plan.class_count);
    CUDA_TRY(to_host(counts.data(), plan.entry_counts, counts.size()));
    for (int c = 0; c < plan.class_count; c++) {
        if (!search.request->class_active[c])
            continue;
        unwrap(search.request->sums[c]).entry_count = counts[c];
        double pixels = counts[c] * plan.imaging.plane.count;
        if (plan.slices && search.cache_place[c] >= 0) {
            work.bytes += pixels * (sizeof(float2) + 2 * sizeof(float4));
        } else {
            work.pixels_fetched += pixels;
            work.pixels_scattered += pixels;
        }
    }
    return FIRN_OK;
}

static firn_status complete_search(Gpu &gpu, double *direction_weights, firn_error *err)
{
    double clock = firn_clock_seconds();
    FIRN_TRY(spread_slice_sums(gpu, err));
    const Search *search = gpu.search;
    const Plan &plan = search->plan;
    size_t classes = plan.class_count;
    FIRN_TRY(count_entries(gpu, *search, err));
    FIRN_TRY(add_to_host(direction_weights, plan.direction_weights, classes * plan.direction_count,
                         err));
    if (plan.class_shift_sums)
        FIRN_TRY(add_to_host(search->request->class_shift_sums, plan.class_shift_sums, 2 * classes,
                             err));
    FIRN_TRY(end_stage(gpu, FIRN_STAGE_BACKPROJECT, &clock, err));
    return gpu.in_slabs ? finish_slabs(gpu, err) : FIRN_OK;
}

firn_status end_search(Gpu &gpu, double *direction_weights, firn_error *err)
{
    firn_status status = complete_search(gpu, direction_weights, err);
    delete gpu.search;
    gpu.search = nullptr;
    return status;
}

} // namespace firn
