/* Tilt stacks against references: approximate scores, exact ones, and their derivatives. */
#include "backend/tilt_screen_math.h"
#include "base/clock.h"
#include "gpu/tilts/search.cuh"

namespace firn
{

/* ---- The screen ---- */

static void turn_reference(const TiltSearch &search, int class_index, int first, int count)
{
    const float2 *const *references = search.plan.imaging.references;
    const firn_turn *orientations = search.orientations + first;
    const float4 *ball = search.ball;
    float *panel = search.panel, padding = search.plan.padding;
    size_t width = search.panel_width;
    Strides strides = search.plan.imaging.strides;
    for_each((size_t)count * search.setup.screen.voxel_count, [=] __device__(size_t i) {
        size_t voxel = i / count, lane = i % count;
        const firn_turn &a = orientations[lane];
        float4 n = ball[voxel];
        float at[3];
        for (int k = 0; k < 3; k++)
            at[k] = padding * (n.x * a.m[0][k] + n.y * a.m[1][k] + n.z * a.m[2][k]);
        float2 value =
            interpolate(references[class_index], cell_at(at[0], at[1], at[2], strides), strides);
        panel[2 * voxel * width + lane] = value.x;
        panel[(2 * voxel + 1) * width + lane] = value.y;
    });
}

/* A thread takes one orientation. Neighbouring blocks have different particles, and share the
 * panel's lines in the cache. */
static __global__ void __launch_bounds__(TILT_THREADS)
    screen_panel(const firn_tilt_screen *screen, const firn_sum *merged, int merged_voxels,
                 const float *panel, int width, int count, const float *shift_priors, float *peaks,
                 int pitch)
{
    int lane = blockIdx.y * TILT_THREADS + threadIdx.x;
    const float *priors = shift_priors + blockIdx.x * FIRN_SCREEN_SHIFTS;
    if (lane >= count || priors[FIRN_SCREEN_SHIFTS / 2] != priors[FIRN_SCREEN_SHIFTS / 2])
        return;
    float crosses[FIRN_SCREEN_SHIFTS], best = -INFINITY;
    float power = firn_screen_sums(screen, merged + (size_t)blockIdx.x * merged_voxels,
                                   panel + lane, width, crosses);
    for (int i = 0; i < FIRN_SCREEN_SHIFTS; i++)
        best = fmaxf(best, crosses[i] * screen->gain + priors[i]);
    peaks[(size_t)blockIdx.x * pitch + lane] = firn_tilt_score(screen->correlation, best, power);
}

firn_status screen_tilts(TiltSearch &search, TiltLane &lane, int class_index,
                         const float *shift_priors, float *peaks, firn_error *err)
{
    Gpu &gpu = *search.gpu;
    double clock = firn_clock_seconds();
    int total = search.setup.orientation_count;
    Tables tables(gpu, gpu.batch_tables, err);
    const float *priors = tables.upload(shift_priors, (size_t)lane.count * FIRN_SCREEN_SHIFTS);
    float *own = tables.take<float>((size_t)lane.count * total);
    FIRN_TRY(tables.status);
    CUDA_TRY(clear(own, (size_t)lane.count * total));
    for (int first = 0; first < total; first += search.panel_width) {
        int count = std::min(search.panel_width, total - first);
        turn_reference(search, class_index, first, count);
        launch(screen_panel, dim3(lane.count, divide_up(count, TILT_THREADS)), TILT_THREADS,
               search.screen, (const firn_sum *)lane.merged, search.plan.merged_voxels,
               (const float *)search.panel, search.panel_width, count, priors, own + first, total);
    }
    CUDA_TRY(to_host(peaks, (const float *)own, (size_t)lane.count * total));
    gpu.work_done[FIRN_STAGE_COARSE].pixels_fetched +=
        (double)total * search.setup.screen.voxel_count;
    return end_stage(gpu, FIRN_STAGE_COARSE, &clock, err);
}

/* ---- Exact scores ---- */

/* A piece has up to so many orientations and shifts. A thread takes one of the first, and every
 * COLUMN_STRIDE-th of the second. */
constexpr int ROWS = 8, COLUMN_STRIDE = TILT_THREADS / ROWS, COLUMNS_EACH = 6,
              COLUMNS = COLUMNS_EACH * COLUMN_STRIDE;

struct Piece {
    firn_tilt_block block;
    int pitch; /* of its scores */
};

/* Strips of WARP pixels go through shared memory. */
static __global__ void __launch_bounds__(TILT_THREADS)
    score_pieces(TiltPlan plan, TiltLane lane, const Piece *pieces, const firn_turn *orientations,
                 const firn_shift3 *shifts, int pixel_count, float *scores)
{
    __shared__ float2 slices[ROWS][WARP + 1], shifted[COLUMNS][WARP + 1];
    __shared__ float weights[WARP];
    __shared__ firn_slice_axes axes[ROWS];
    __shared__ firn_shift own_shifts[COLUMNS];
    const Imaging &imaging = plan.imaging;
    const firn_tilt_block block = pieces[blockIdx.x].block;
    const firn_tilt_particle particle = lane.particles[block.particle];
    if ((int)blockIdx.y >= particle.image_count)
        return;
    int image = particle.first_image + blockIdx.y, thread = threadIdx.x;
    const firn_turn *projection = &lane.images[image].projection;
    if (thread < block.orientation_count)
        axes[thread] = firn_tilt_axes(projection, &orientations[block.first_orientation + thread]);
    if (thread < block.shift_count)
        own_shifts[thread] = firn_tilt_shift(projection, shifts[block.first_shift + thread]);

    int row = thread % ROWS, column = thread / ROWS, place = thread % WARP;
    bool has_scores = row < block.orientation_count && column < block.shift_count;
    float crosses[COLUMNS_EACH] = {}, power = 0;
    for (int i = place; i < round_up(pixel_count, WARP); i += WARP) {
        float4 operand = i < pixel_count ? operand_at(plan, lane, image, particle.scale, i)
                                         : make_float4(0, 0, 0, 0);
        float4 pixel = imaging.pixels[i];
        __syncthreads();
        for (int r = thread / WARP; r < block.orientation_count; r += TILT_THREADS / WARP)
            slices[r][place] =
                interpolate(imaging.references[block.class_index],
                            cell_at(axes[r], pixel.x, pixel.y, imaging.strides), imaging.strides);
        for (int t = thread / WARP; t < block.shift_count; t += TILT_THREADS / WARP)
            shifted[t][place] = multiply(make_float2(operand.x, operand.y),
                                         shift_phase(imaging.plane, i, own_shifts[t]));
        if (thread < WARP)
            weights[place] = operand.z;
        __syncthreads();
        for (int k = 0; k < WARP && has_scores; k++) {
            float2 slice = slices[row][k];
            power += weights[k] * squared_modulus(slice);
#pragma unroll
            for (int j = 0; j < COLUMNS_EACH; j++)
                if (column + j * COLUMN_STRIDE < block.shift_count)
                    crosses[j] +=
                        multiply_conjugate(shifted[column + j * COLUMN_STRIDE][k], slice).x;
        }
    }
    float *own = scores + block.first_score + (size_t)row * pieces[blockIdx.x].pitch + column;
#pragma unroll
    for (int j = 0; j < COLUMNS_EACH; j++)
        if (has_scores && column + j * COLUMN_STRIDE < block.shift_count)
            atomicAdd(own + j * COLUMN_STRIDE,
                      firn_tilt_score(imaging.plane.correlation, crosses[j], power));
}

static std::vector<Piece> cut_into_pieces(const firn_tilt_scoring &scoring)
{
    std::vector<Piece> pieces;
    for (const firn_tilt_block *b = scoring.blocks; b < scoring.blocks + scoring.block_count; b++)
        for (int row = 0; row < b->orientation_count; row += ROWS)
            for (int column = 0; column < b->shift_count; column += COLUMNS)
                pieces.push_back(
                    {{b->particle, b->class_index, b->first_orientation + row,
                      std::min(ROWS, b->orientation_count - row), b->first_shift + column,
                      std::min(COLUMNS, b->shift_count - column),
                      b->first_score + (int64_t)row * b->shift_count + column},
                     b->shift_count});
    return pieces;
}

firn_status score_tilts(TiltSearch &search, TiltLane &lane, const firn_tilt_scoring *scoring,
                        float *scores, firn_error *err)
{
    Gpu &gpu = *search.gpu;
    const firn_plane &plane = search.plan.imaging.plane;
    firn_stage stage = scoring->coarse ? FIRN_STAGE_COARSE : FIRN_STAGE_FINE;
    int pixel_count = scoring->coarse ? plane.coarse_count : plane.alignment_count;
    double clock = firn_clock_seconds(), pixels = (double)pixel_count * search.setup.most_images;
    std::vector<Piece> listed = cut_into_pieces(*scoring);
    Tables tables(gpu, gpu.batch_tables, err);
    const Piece *pieces = tables.upload(listed);
    const firn_turn *orientations =
        tables.upload(scoring->orientations, scoring->orientation_count);
    const firn_shift3 *shifts = tables.upload(scoring->shifts, scoring->shift_count);
    float *own = tables.take<float>(scoring->score_count);
    FIRN_TRY(tables.status);
    CUDA_TRY(clear(own, scoring->score_count));
    launch(score_pieces, dim3((unsigned)listed.size(), search.setup.most_images), TILT_THREADS,
           search.plan, lane, pieces, orientations, shifts, pixel_count, own);
    CUDA_TRY(to_host(scores, (const float *)own, scoring->score_count));
    gpu.work_done[stage].pixels_fetched += pixels * scoring->orientation_count;
    gpu.work_done[stage].products += 2 * pixels * (double)scoring->score_count;
    return end_stage(gpu, stage, &clock, err);
}

/* ---- Derivatives ---- */

/* A block is one warp. */
static __global__ void __launch_bounds__(WARP)
    measure_poses(TiltPlan plan, TiltLane lane, const firn_tilt_pose *poses, int pixel_count,
                  float *sums)
{
    static_assert(FIRN_TILT_SUM_COUNT <= WARP, "a lane adds each sum");
    __shared__ float totals[FIRN_PEAK_SUM_COUNT];
    const Imaging &imaging = plan.imaging;
    const firn_tilt_pose pose = poses[blockIdx.x];
    const firn_tilt_particle particle = lane.particles[pose.particle];
    if ((int)blockIdx.y >= particle.image_count)
        return;
    int image = particle.first_image + blockIdx.y;
    const firn_turn *projection = &lane.images[image].projection;
    const firn_peak_frame frame = firn_tilt_image_frame(projection, &pose);
    float own[FIRN_PEAK_SUM_COUNT] = {},
          radians = (float)(2 * FIRN_PI) / (float)imaging.plane.box_px;
    for (int i = threadIdx.x; i < pixel_count; i += WARP) {
        float4 operand = operand_at(plan, lane, image, particle.scale, i);
        float2 moved =
            multiply(make_float2(operand.x, operand.y), shift_phase(imaging.plane, i, frame.shift));
        firn_peak_pixel pixel;
        pixel.qx = imaging.pixels[i].x;
        pixel.qy = imaging.pixels[i].y;
        pixel.fx = radians * imaging.plane.kx[i];
        pixel.fy = radians * imaging.plane.ky[i];
        pixel.image = {moved.x, moved.y};
        pixel.weight = operand.z;
        read_slopes(imaging.references[pose.class_index],
                    cell_at(firn_frame_axes(&frame), pixel.qx, pixel.qy, imaging.strides),
                    imaging.strides, pixel);
        firn_peak_add_pixel(&frame, &pixel, own);
    }
#pragma unroll
    for (int i = 0; i < FIRN_PEAK_SUM_COUNT; i++) {
        float total = warp_reduce(own[i]);
        if (threadIdx.x == 0)
            totals[i] = total;
    }
    __syncthreads();
    if (threadIdx.x < FIRN_TILT_SUM_COUNT)
        atomicAdd(&sums[blockIdx.x * FIRN_TILT_SUM_COUNT + threadIdx.x],
                  firn_tilt_sum(projection, totals, threadIdx.x));
}

firn_status measure_tilts(TiltSearch &search, TiltLane &lane, const firn_tilt_pose *poses,
                          int count, int pixel_count, float *sums, firn_error *err)
{
    Gpu &gpu = *search.gpu;
    double clock = firn_clock_seconds();
    size_t length = (size_t)count * FIRN_TILT_SUM_COUNT;
    Tables tables(gpu, gpu.batch_tables, err);
    const firn_tilt_pose *own_poses = tables.upload(poses, count);
    float *own = tables.take<float>(length);
    FIRN_TRY(tables.status);
    CUDA_TRY(clear(own, length));
    launch(measure_poses, dim3(count, search.setup.most_images), WARP, search.plan, lane, own_poses,
           pixel_count, own);
    CUDA_TRY(to_host(sums, (const float *)own, length));
    gpu.work_done[FIRN_STAGE_FINE].pixels_fetched +=
        (double)count * search.setup.most_images * pixel_count;
    return end_stage(gpu, FIRN_STAGE_FINE, &clock, err);
}

} // namespace firn
