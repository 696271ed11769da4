/* Opening and closing a search among tilt stacks, and the turns of its lanes. */
#include <memory>

#include "gpu/handles.cuh"
#include "gpu/images.cuh"
#include "gpu/plans.cuh"
#include "gpu/tilts/search.cuh"

namespace firn
{

constexpr int MOST_LANES = 12, LARGEST_LANE = 64;
constexpr size_t LARGEST_PINNED_BYTES = 512 << 20, PANEL_BYTES = 256 << 20;
constexpr int64_t IMAGES_PER_SUM = 1 << 16;

template <class Work> static firn_status in_turn(TiltSearch &search, Work work, firn_error *err)
{
    std::lock_guard<std::mutex> lock(search.turn);
    CUDA_TRY(cudaSetDevice(search.gpu->options.ordinal));
    try {
        FIRN_TRY(work());
    } catch (const std::exception &failure) {
        return firn_fail(err, FIRN_NO_MEMORY, "the host ran out of memory: %s", failure.what());
    }
    return checked(finish(), "a kernel", err);
}

template <auto operation, class... Arguments>
static firn_status lane_entry(firn_tilt_search *handle, int lane, Arguments... arguments)
{
    TiltSearch &search = *static_cast<TiltSearch *>(handle);
    return in_turn(
        search, [&] { return operation(search, search.lanes[lane], arguments...); },
        std::get<sizeof...(Arguments) - 1>(std::make_tuple(arguments...)));
}

static firn_status read_and_prepare(firn_tilt_search *handle, int lane,
                                    const firn_tilt_particle *particles, int count,
                                    const firn_tilt_image *images, firn_error *err)
{
    TiltSearch &search = *static_cast<TiltSearch *>(handle);
    const Gpu &gpu = *search.gpu;
    const firn_image_source &source = search.setup.stacks;
    char *raw = (char *)gpu.pinned_tilts + lane * search.lane_bytes;
    for (const firn_tilt_particle *particle = particles; particle < particles + count; particle++) {
        void *to =
            raw + particle->first_image * raw_image_bytes(gpu, search.plan.imaging.plane.box_px);
        FIRN_TRY(source.read_float16
                     ? source.read_float16(source.context, particle->id, false, (uint16_t *)to, err)
                     : source.read(source.context, particle->id, false, (float *)to, err));
    }
    return lane_entry<prepare_tilts>(handle, lane, particles, count, images, (const char *)raw,
                                     err);
}

static firn_status expect_images(firn_tilt_search *handle, int count, firn_error *err)
{
    TiltSearch &search = *static_cast<TiltSearch *>(handle);
    const firn_search &request = *search.setup.search;
    auto keep_sums_precise = [&] {
        for (int c = 0; c < request.imaging.class_count; c++) {
            if (!request.class_active[c])
                continue;
            Sums &sums = unwrap(request.sums[c]);
            if (sums.inserted >= IMAGES_PER_SUM || (search.gpu->paths.small && sums.inserted > 0))
                FIRN_TRY(restart_sums(*search.gpu, sums, err));
            sums.inserted += count;
        }
        return FIRN_OK;
    };
    return in_turn(search, keep_sums_precise, err);
}

static firn_status close_tilts(firn_tilt_search *handle, bool, firn_error *)
{
    TiltSearch *search = static_cast<TiltSearch *>(handle);
    end_holds(*search->gpu);
    delete search;
    return FIRN_OK;
}

/* ---- Opening ---- */

static firn_status make_plan(TiltSearch &search, Tables &tables, firn_error *err)
{
    Gpu &gpu = *search.gpu;
    const firn_search &request = *search.setup.search;
    const firn_tilt_screen &screen = search.setup.screen;
    Imaging imaging;
    FIRN_TRY(upload_imaging(gpu, request.imaging, request.class_active, tables, &imaging, err));
    std::vector<float4 *> sums(request.imaging.class_count);
    for (size_t c = 0; c < sums.size(); c++) {
        if (!request.class_active[c])
            continue;
        FIRN_TRY(need_sums(gpu, unwrap(request.sums[c]), err));
        sums[c] = origin_of<float4>(unwrap(request.sums[c]).buffer.data, gpu.grid);
    }
    search.plan = {
        imaging,
        request.mask_radius_px,
        request.mask_edge_px,
        request.zero_mask,
        request.insert_residual,
        tables.upload(sums),
        tables.upload(request.scale_shells, sums.size() * (imaging.plane.box_px / 2 + 1)),
        screen.radius,
        (int)firn_volume_voxels(screen.grid),
        screen.grid,
        (float)gpu.grid.padding};
    return tables.status;
}

static firn_status plan_screen(TiltSearch &search, Tables &tables, firn_error *err)
{
    const firn_tilt_screen &screen = search.setup.screen;
    std::vector<float4> ball;
    for (int x = 0; x <= screen.radius; x++)
        for (int y = -screen.radius; y <= screen.radius; y++)
            for (int height = firn_ball_height(screen.radius, x, y), z = -height; z <= height; z++)
                ball.push_back(make_float4((float)x, (float)y, (float)z, 0));
    search.ball = tables.upload(ball);
    search.screen = tables.upload(&screen, 1);
    search.orientations = tables.upload(search.setup.orientations, search.setup.orientation_count);
    FIRN_TRY(tables.status);
    size_t each = ball.size() * sizeof(float2),
           room = std::min(PANEL_BYTES, search.gpu->work_limit / 2);
    search.panel_width = round_up(
        (int)std::clamp<size_t>(room / each, 1, search.setup.orientation_count), TILT_THREADS);
    FIRN_TRY(reserve(*search.gpu, search.gpu->fine, each * search.panel_width, err));
    search.panel = (float *)search.gpu->fine.data;
    return FIRN_OK;
}

static void cut_lane(const TiltSearch &search, size_t size, Carver &carver, TiltLane &lane)
{
    size_t images = size * search.setup.most_images;
    lane.particles = carver.take<firn_tilt_particle>(size);
    lane.images = carver.take<firn_tilt_image>(images);
    lane.model = carver.take<float4>(images * search.plan.imaging.pitch);
    lane.inserted = carver.take<float4>(images * search.plan.imaging.pitch);
    lane.gains = carver.take<float>(images);
    lane.totals =
        carver.take<float>(size * firn_tilt_total_count(search.plan.imaging.plane.box_px));
    lane.merged = carver.take<firn_sum>(size * search.plan.merged_voxels);
}

static firn_status make_lanes(TiltSearch &search, firn_error *err)
{
    Gpu &gpu = *search.gpu;
    size_t box = search.plan.imaging.plane.box_px;
    size_t raw_bytes = search.setup.most_images * raw_image_bytes(gpu, (int)box);
    Carver one;
    TiltLane measured = {};
    cut_lane(search, 1, one, measured);
    size_t room = std::min(gpu.work_limit / one.used, LARGEST_PINNED_BYTES / raw_bytes);
    room = std::clamp<size_t>(room, 1, gpu.batch_size);
    search.lane_count =
        (int)std::clamp<size_t>(room / 8, 1, std::min(search.setup.thread_count, MOST_LANES));
    search.lane_size = (int)std::min<size_t>(room / search.lane_count, LARGEST_LANE);
    search.lane_bytes = search.lane_size * raw_bytes;
    search.lanes.resize(search.lane_count);
    auto cut_lanes = [&](Carver &carver) {
        for (TiltLane &lane : search.lanes)
            cut_lane(search, search.lane_size, carver, lane);
    };
    auto cut_work = [&](Carver &carver) {
        size_t images = 2 * (size_t)image_batch((int)box);
        search.raw = carver.take<char>(search.lane_bytes);
        search.real_images = carver.take<float>(images * box * box);
        search.spectra = carver.take<float2>(images * box * (box / 2 + 1));
    };
    FIRN_TRY(carve(gpu, gpu.cache, 0, cut_lanes, err));
    FIRN_TRY(carve(gpu, gpu.work, 0, cut_work, err));
    if (gpu.pinned_tilt_bytes >= search.lane_count * search.lane_bytes)
        return FIRN_OK;
    cudaFreeHost(gpu.pinned_tilts);
    gpu.pinned_tilts = nullptr;
    gpu.pinned_tilt_bytes = 0;
    CUDA_TRY(cudaMallocHost(&gpu.pinned_tilts, search.lane_count * search.lane_bytes));
    gpu.pinned_tilt_bytes = search.lane_count * search.lane_bytes;
    return FIRN_OK;
}

static firn_status open_search(Gpu &gpu, const firn_tilt_setup *setup, firn_tilt_search **out,
                               firn_error *err)
{
    static const firn_tilt_operations operations = {close_tilts,
                                                    expect_images,
                                                    read_and_prepare,
                                                    lane_entry<screen_tilts>,
                                                    lane_entry<score_tilts>,
                                                    lane_entry<measure_tilts>,
                                                    lane_entry<insert_tilts>};
    if (gpu.in_slabs)
        return firn_fail(
            err, FIRN_NO_MEMORY,
            "tilt stacks need the whole of their sums on the GPU, which has no room for them; "
            "use --pad 1, fewer classes or a smaller box, or leave out --gpu");
    auto search = std::make_unique<TiltSearch>();
    search->operations = &operations;
    search->gpu = &gpu;
    search->setup = *setup;
    Tables tables(gpu, gpu.search_tables, err);
    FIRN_TRY(make_plan(*search, tables, err));
    if (setup->screen.radius > 0)
        FIRN_TRY(plan_screen(*search, tables, err));
    FIRN_TRY(make_lanes(*search, err));
    CUDA_TRY(finish());
    *out = search.release();
    return FIRN_OK;
}

firn_status open_tilts(firn_device *device, const firn_tilt_setup *setup, firn_tilt_search **out,
                       firn_error *err)
{
    Gpu &gpu = *static_cast<Gpu *>(device);
    firn_status status;
    *out = nullptr;
    CUDA_TRY(cudaSetDevice(gpu.options.ordinal));
    try {
        status = open_search(gpu, setup, out, err);
    } catch (const std::exception &failure) {
        status = firn_fail(err, FIRN_NO_MEMORY, "the host ran out of memory: %s", failure.what());
    }
    if (status != FIRN_OK)
        end_holds(gpu);
    return status;
}

} // namespace firn
