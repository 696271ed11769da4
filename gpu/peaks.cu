/* Finds the peaks of posteriors between the points of the grid; see backend/peak_math.h. */
#include "gpu/search.cuh"

#include <climits>
#include <cstring>

#include "backend/peak_terms.h"

namespace firn
{

constexpr int THREADS = 256;

/* ---- Seeds ---- */

/* Orders the views by their scores, and equal ones by their numbers. Every key is positive. */
__device__ static long long view_key(float score, int view)
{
    int bits;
    memcpy(&bits, &score, sizeof bits);
    unsigned ordered = bits < 0 ? ~(unsigned)bits : (unsigned)bits | 0x80000000U;
    return (long long)ordered << 31 | (0x7fffffff - view);
}

__device__ static int view_of(long long key)
{
    return 0x7fffffff - (int)(key & 0x7fffffff);
}

/* The greatest key below `bound` among the views first, first + step and so on; 0 for none. */
__device__ static long long next_key(const float *view_best, int first, int step, int count,
                                     long long bound)
{
    long long best = 0;
#pragma unroll 4
    for (int view = first; view < count; view += step) {
        float score = view_best[view];
        long long key = view_key(score, view);
        best = score > -INFINITY && key < bound && key > best ? key : best;
    }
    return best;
}

__device__ static firn_seed seed_at(const Plan &plan, const Chunk &chunk, int particle, int number)
{
    ScoreRows rows(plan, chunk, particle);
    int shift = 0;
    float best = -INFINITY;
    for (int s = 0; s < plan.shift_count; s++) {
        float score = rows.scores[s * rows.pitch + number];
        shift = score > best ? s : shift;
        best = fmaxf(best, score);
    }
    View view = scored_view(plan, chunk, particle, number);
    firn_slice_axes axes = plan.axes(chunk.particles[particle], view, FIRN_PARENT);
    return firn_seed_at(axes.x, axes.y, plan.shifts[shift], view.direction, view.prior);
}

/* One block a particle. Each thread knows the best of its views that are left. When that one is
 * taken, the whole block looks for that thread's next. */
static __global__ void __launch_bounds__(THREADS) start_kernel(Plan plan, Chunk chunk)
{
    __shared__ firn_seed seeds[FIRN_SEED_COUNT];
    ScoreRows rows(plan, chunk, blockIdx.x);
    int particle = blockIdx.x, count = rows.view_count;
    const float *view_best = rows.view_best;
    long long own = next_key(view_best, threadIdx.x, THREADS, count, LLONG_MAX);
    int seed_count = 0, own_seed = -1;
    for (; seed_count < FIRN_SEED_COUNT; seed_count++) {
        long long best = block_reduce(own, Largest());
        if (best == 0)
            break;
        int owner = view_of(best) % THREADS;
        own_seed = (int)threadIdx.x == seed_count ? view_of(best) : own_seed;
        long long next = block_reduce(
            next_key(view_best, owner + threadIdx.x * THREADS, THREADS * THREADS, count, best),
            Largest());
        own = (int)threadIdx.x == owner ? next : own;
    }
    if (own_seed >= 0)
        seeds[threadIdx.x] = seed_at(plan, chunk, particle, own_seed);
    __syncthreads();
    if (threadIdx.x == 0)
        firn_peaks_start(&plan.peaks, &chunk.particles[particle], seeds, seed_count,
                         chunk.peaks + particle * FIRN_PEAK_COUNT);
}

/* ---- Climbing ---- */

/* The thread's share of the sums over the first `count` pixels. */
__device__ static void measure(const Plan &plan, const Chunk &chunk, int particle,
                               firn_peak_frame frame, int count, float *sums)
{
    const Imaging &imaging = plan.imaging;
    const float4 *compared = chunk.compared + (size_t)particle * imaging.pitch;
    const float2 *reference = imaging.references[0];
    firn_shift axis = chunk.particles[particle].axis;
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
        float4 position = imaging.pixels[i], operand = compared[i];
        float2 turns_per_px = plan.shift_frequency(axis, i);
        float2 phase = phase_of(turns_per_px.x * frame.shift.x + turns_per_px.y * frame.shift.y);
        float2 image = multiply(make_float2(operand.x, operand.y), scaled(phase, position.w));
        firn_peak_pixel pixel;
        pixel.qx = position.x;
        pixel.qy = position.y;
        pixel.fx = (float)(2 * FIRN_PI) * turns_per_px.x;
        pixel.fy = (float)(2 * FIRN_PI) * turns_per_px.y;
        pixel.image = {image.x, image.y};
        pixel.weight = 2 * operand.z * position.w;
        read_slopes(reference,
                    cell_at(firn_frame_axes(&frame), position.x, position.y, imaging.strides),
                    imaging.strides, pixel);
        firn_peak_add_pixel(&frame, &pixel, sums);
    }
}

/* One block a peak, for all its steps at one level. */
static __global__ void __launch_bounds__(THREADS, 2)
    climb_kernel(Plan plan, Chunk chunk, int level, int pixel_count, double *pixels_fetched)
{
    __shared__ float partial[THREADS / WARP][FIRN_PEAK_SUM_COUNT];
    __shared__ firn_peak peak;
    __shared__ bool again;
    int particle = blockIdx.x / FIRN_PEAK_COUNT, warp = threadIdx.x / WARP;
    if (!firn_peak_is_live(&chunk.peaks[blockIdx.x]))
        return;
    if (threadIdx.x == 0)
        peak = chunk.peaks[blockIdx.x];
    __syncthreads();
    int measurement_count = 0;
    do {
        float sums[FIRN_PEAK_SUM_COUNT] = {};
        measure(plan, chunk, particle, peak.frame, pixel_count, sums);
        measurement_count++;
#pragma unroll
        for (int i = 0; i < FIRN_PEAK_SUM_COUNT; i++) {
            float sum = warp_reduce(sums[i]);
            if (threadIdx.x % WARP == 0)
                partial[warp][i] = sum;
        }
        __syncthreads();
        if (threadIdx.x < FIRN_PEAK_SUM_COUNT)
            for (unsigned other = 1; other < blockDim.x / WARP; other++)
                partial[0][threadIdx.x] += partial[other][threadIdx.x];
        __syncthreads();
        if (threadIdx.x == 0)
            again = firn_peak_advance(
                &plan.peaks, &chunk.particles[particle].start, blockIdx.x % FIRN_PEAK_COUNT == 0,
                level == plan.imaging.plane.level_count - 1, partial[0], &peak);
        __syncthreads();
    } while (again);
    if (threadIdx.x == 0) {
        chunk.peaks[blockIdx.x] = peak;
        atomicAdd(pixels_fetched, (double)measurement_count * pixel_count);
    }
}

/* ---- All steps ---- */

struct PeakWork {
    double pixels_fetched, pixels_scattered;
};

static void thin(const Plan &plan, const Chunk &chunk, int level)
{
    firn_peak_rule rule = plan.peaks;
    firn_plane plane = plan.imaging.plane;
    firn_peak *peaks = chunk.peaks;
    for_each(chunk.count, [=] __device__(size_t particle) {
        firn_peaks_thin(&rule, &plane, level, peaks + particle * FIRN_PEAK_COUNT);
    });
}

static void conclude(const Plan &plan, const Chunk &chunk, PeakWork *work)
{
    for_each(chunk.count, [=] __device__(size_t particle) {
        firn_peak *peaks = chunk.peaks + particle * FIRN_PEAK_COUNT;
        firn_posterior &posterior = chunk.posteriors[particle];
        bool has_grid = candidate_count(plan, chunk.particles[particle]) > 0;
        if (!firn_peaks_conclude(&plan.peaks, has_grid, peaks, &posterior))
            return;
        posterior.log_evidence -= chunk.progress[particle].constant;
        if (has_grid)
            posterior.significant_count = chunk.progress[particle].coarse.run_length;
        chunk.extents[particle] = {};
        int point_count = 0;
        for (int i = 0; i < FIRN_PEAK_COUNT; i++) {
            point_count += firn_peak_point_count(&plan.imaging.plane, &peaks[i]);
            if (peaks[i].weight > 0)
                atomicAdd(&plan.direction_weights[peaks[i].direction], (double)peaks[i].weight);
        }
        atomicAdd(&work->pixels_scattered, (double)point_count * plan.imaging.plane.count);
    });
}

firn_status search_off_grid(Gpu &gpu, const Chunk &chunk, double *clock, firn_error *err)
{
    constexpr int PIXELS_PER_THREAD = 32;
    const Plan &plan = gpu.search->plan;
    const firn_plane &plane = plan.imaging.plane;
    PeakWork *counted = (PeakWork *)gpu.bounce.data, work;
    CUDA_TRY(clear(counted, 1));
    launch(start_kernel, chunk.count, THREADS, plan, chunk);
    FIRN_TRY(end_stage(gpu, FIRN_STAGE_COARSE, clock, err));

    for (int level = 0; level < plane.level_count; level++) {
        int pixel_count = plane.level_ends[level];
        int threads = std::min(THREADS, round_up(divide_up(pixel_count, PIXELS_PER_THREAD), WARP));
        launch(climb_kernel, chunk.count * FIRN_PEAK_COUNT, threads, plan, chunk, level,
               pixel_count, &counted->pixels_fetched);
        thin(plan, chunk, level);
    }
    conclude(plan, chunk, counted);
    CUDA_TRY(to_host(&work, counted, 1));
    gpu.work_done[FIRN_STAGE_FINE].pixels_fetched += work.pixels_fetched;
    FIRN_TRY(end_stage(gpu, FIRN_STAGE_FINE, clock, err));

    accumulate_peaks(plan, chunk);
    gpu.work_done[FIRN_STAGE_BACKPROJECT].pixels_fetched += work.pixels_scattered;
    gpu.work_done[FIRN_STAGE_BACKPROJECT].pixels_scattered += work.pixels_scattered;
    return end_stage(gpu, FIRN_STAGE_BACKPROJECT, clock, err);
}

} // namespace firn
