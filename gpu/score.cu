/* Scores for orientations that particles do not share: a local pass 1, and every pass 2.
 *
 * A warp takes eight orientations of one particle. Each lane fetches two slice pixels a step and
 * multiplies them by the image, which leaves them in the very registers that the tensor cores read.
 * The other operand, the phase of each shift, is the same for all particles. A slice is stored
 * only where many particles read it, and each is fetched once for up to 64 shifts. Only where
 * shifts follow each filament are the phases computed as they are needed. */
#include "gpu/search.cuh"
#include "gpu/tensor.cuh"

namespace firn
{

constexpr int OCTET = 8, STEP_PIXELS = 8;
constexpr int TILE_SHIFTS = 16, TILES = 4;
constexpr int BLOCK_WARPS = 4;

/* Tensor cores truncate as they add, so their sums are handed on after this many steps. */
constexpr int RUN_STEPS = 32;

const uint4 *make_phases(const Plan &plan, const firn_shift *shifts, int shift_count,
                         int pixel_count, Tables &tables)
{
    size_t count = (size_t)divide_up(pixel_count, STEP_PIXELS) * shift_count * 4;
    uint4 *phases = tables.take<uint4>(count);
    if (!phases)
        return nullptr;
    const float *kx = plan.imaging.plane.kx, *ky = plan.imaging.plane.ky;
    float half_box = (float)plan.imaging.plane.box_px / 2;
    for_each(count, [=] __device__(size_t i) {
        firn_shift shift = shifts[i / 4 % shift_count];
        size_t pixel = i / 4 / shift_count * STEP_PIXELS + i % 4;
        SplitPair pairs[2];
        for (int k = 0; k < 2; k++, pixel += 4) {
            float sine, cosine;
            sincospif((kx[pixel] * shift.x + ky[pixel] * shift.y) / half_box, &sine, &cosine);
            pairs[k] = split(cosine, sine);
        }
        phases[i] = make_uint4(pairs[0].high, pairs[1].high, pairs[0].low, pairs[1].low);
    });
    return phases;
}

struct VolumeSlice {
    const float2 *origin;
    firn_slice_axes axes;
    Strides strides;

    __device__ float2 at(int, float4 pixel) const
    {
        return interpolate(origin, cell_at(axes, pixel.x, pixel.y, strides), strides);
    }
};

struct CachedSlice {
    const float2 *values;
    float sign;

    __device__ float2 at(int index, float4) const
    {
        float2 value = __ldg(values + index);
        return make_float2(value.x, sign * value.y);
    }
};

/* One particle in one pass. */
struct Operands {
    const Plan &plan;
    const float4 *pixels, *compared;
    const firn_shift *shifts;
    firn_shift axis;
    const uint4 *phases;
    int phase_count, step_count;
    float scale;

    __device__ Operands(const Plan &plan, const Chunk &chunk, int particle, bool coarse)
        : plan(plan), pixels(plan.imaging.pixels),
          compared(chunk.compared + (size_t)particle * plan.imaging.pitch),
          shifts(coarse ? plan.shifts : plan.fine_shifts), axis(chunk.particles[particle].axis),
          phases(coarse ? plan.coarse_phases : plan.fine_phases),
          phase_count(plan.shift_count * (coarse ? 1 : plan.shift_children)),
          step_count(divide_up(coarse ? plan.imaging.plane.coarse_count
                                      : plan.imaging.plane.alignment_count,
                               STEP_PIXELS)),
          scale(chunk.progress[particle].operand_scale)
    {
    }

    /* The lane's entry of the phase table. */
    template <bool TABLE> __device__ uint4 phase_pair(int step, int shift) const
    {
        const uint4 *row = phases + ((size_t)step * phase_count * 4 + threadIdx.x % 4);
        return TABLE ? __ldg(row + 4 * shift) : computed_phase_pair(step, shift);
    }

    __device__ uint4 computed_phase_pair(int step, int shift) const
    {
        int c = threadIdx.x % 4;
        SplitPair pairs[2];
#pragma unroll
        for (int i = 0; i < 2; i++) {
            float2 k = plan.shift_frequency(axis, step * STEP_PIXELS + 4 * i + c);
            float2 phase = phase_of(k.x * shifts[shift].x + k.y * shifts[shift].y);
            pairs[i] = split(phase.x, -phase.y);
        }
        return make_uint4(pairs[0].high, pairs[1].high, pairs[0].low, pairs[1].low);
    }
};

/* A lane's results: orientations 2c and 2c + 1, for shifts g, g + 8, g + 16 ... of the list. */
struct OctetSums {
    float cross[2 * TILES][2];
    float norm[2];
};

/* slice is that of orientation g. shifts names the lane's rows of the phase table. */
template <bool COARSE, bool TABLE, int TILE_COUNT, class Slice>
__device__ void sum_octet(const Operands &in, const Slice &slice, const int (&shifts)[2 * TILES],
                          OctetSums &out)
{
    int c = threadIdx.x % 4;
    float total[TILE_COUNT][4] = {}, norm = 0;
    for (int first = 0; first < in.step_count; first += RUN_STEPS) {
        float run[TILE_COUNT][4] = {}, run_norm = 0;
        for (int step = first; step < min(first + RUN_STEPS, in.step_count); step++) {
            SplitPair products[2];
#pragma unroll
            for (int k = 0; k < 2; k++) {
                int index = step * STEP_PIXELS + 4 * k + c;
                float4 pixel = __ldg(in.pixels + index), image = __ldg(in.compared + index);
                float2 value = slice.at(index, pixel);
                float match = COARSE ? pixel.z : pixel.w;
                float2 product = multiply_conjugate(make_float2(image.x, image.y),
                                                    scaled(value, match * in.scale));
                products[k] = split(product.x, product.y);
                run_norm += match * image.z * squared_modulus(value);
            }
#pragma unroll
            for (int tile = 0; tile < TILE_COUNT; tile++) {
                uint4 upper = in.phase_pair<TABLE>(step, shifts[2 * tile]);
                uint4 lower = in.phase_pair<TABLE>(step, shifts[2 * tile + 1]);
                uint4 high = make_uint4(upper.x, lower.x, upper.y, lower.y);
                uint4 low = make_uint4(upper.z, lower.z, upper.w, lower.w);
                multiply_add(low, make_uint2(products[0].high, products[1].high), run[tile]);
                multiply_add(high, make_uint2(products[0].low, products[1].low), run[tile]);
                multiply_add(high, make_uint2(products[0].high, products[1].high), run[tile]);
            }
        }
        norm += run_norm;
#pragma unroll
        for (int i = 0; i < 4 * TILE_COUNT; i++)
            total[i / 4][i % 4] += run[i / 4][i % 4];
    }
#pragma unroll
    for (int i = 0; i < 4 * TILE_COUNT; i++)
        out.cross[i / 2][i % 2] = total[i / 4][i % 4] / in.scale;
    norm += __shfl_xor_sync(ALL_LANES, norm, 1);
    norm += __shfl_xor_sync(ALL_LANES, norm, 2);
    out.norm[0] = __shfl_sync(ALL_LANES, norm, 8 * c);
    out.norm[1] = __shfl_sync(ALL_LANES, norm, 8 * c + 4);
}

/* Calls store(position, k, cross, norm) for orientation 2c + k and the lane's positions in a list
 * of count shifts, where shift_at(position) is a row of the phase table. */
template <bool COARSE, bool TABLE, class Slice, class ShiftAt, class Store>
__device__ void score_octet(const Operands &in, const Slice &slice, int count, ShiftAt shift_at,
                            Store store)
{
    int g = threadIdx.x % WARP / 4;
    for (int first = 0; first < count; first += TILES * TILE_SHIFTS) {
        int shifts[2 * TILES];
#pragma unroll
        for (int i = 0; i < 2 * TILES; i++)
            shifts[i] = shift_at(min(first + 8 * i + g, count - 1));
        OctetSums sums = {};
        int tiles = divide_up(count - first, TILE_SHIFTS);
        if (tiles == 1)
            sum_octet<COARSE, TABLE, 1>(in, slice, shifts, sums);
        else if (tiles == 2)
            sum_octet<COARSE, TABLE, 2>(in, slice, shifts, sums);
        else if (tiles == 3)
            sum_octet<COARSE, TABLE, 3>(in, slice, shifts, sums);
        else
            sum_octet<COARSE, TABLE, TILES>(in, slice, shifts, sums);
#pragma unroll
        for (int i = 0; i < 4 * TILES; i++)
            if (first + 8 * (i / 2) + g < count)
                store(first + 8 * (i / 2) + g, i % 2, sums.cross[i / 2][i % 2], sums.norm[i % 2]);
    }
}

/* One block a slice. */
static __global__ void local_slices_kernel(Plan plan)
{
    __shared__ firn_slice_axes axes;
    const Imaging &imaging = plan.imaging;
    int pair = blockIdx.x / plan.distinct_psi, pitch = plan.local_slice_pitch();
    if (threadIdx.x == 0)
        axes = plan.axes(pair % plan.direction_count, blockIdx.x % plan.distinct_psi, FIRN_PARENT);
    __syncthreads();
    VolumeSlice slice = {imaging.references[pair / plan.direction_count], axes, imaging.strides};
    for (int i = threadIdx.x; i < pitch && slice.origin; i += blockDim.x)
        plan.local_slices[(size_t)blockIdx.x * pitch + i] = slice.at(i, imaging.pixels[i]);
}

void make_local_slices(const Plan &plan)
{
    launch(local_slices_kernel, (unsigned)plan.coarse_slice_count(), BLOCK_WARPS * WARP, plan);
}

/* Blocks run through a particle's candidates before the next particle, to share its voxels. */
template <bool CACHED, bool TABLE>
static __global__ void __launch_bounds__(BLOCK_WARPS *WARP, 4)
    score_candidates(Plan plan, Chunk chunk)
{
    int index = blockIdx.y, lane = threadIdx.x % WARP, c = lane % 4;
    int first = (blockIdx.x * BLOCK_WARPS + threadIdx.x / WARP) * OCTET;
    const firn_batch_particle &particle = chunk.particles[index];
    if (first >= candidate_count(plan, particle))
        return;
    View view = candidate_view(plan, chunk, particle, first + lane / 4);
    float prior[2] = {__shfl_sync(ALL_LANES, view.prior, 8 * c),
                      __shfl_sync(ALL_LANES, view.prior, 8 * c + 4)};
    float best[2] = {-INFINITY, -INFINITY};
    size_t pitch = chunk.candidate_pitch, first_shift = (size_t)index * plan.shift_count;
    const float *shift_prior = chunk.shift_prior + plan.shift_prior_index(index, view.class_index);
    auto shift_at = [](int shift) { return shift; };
    auto store = [&](int shift, int k, float cross, float norm) {
        float score = score_of(plan, cross, norm, prior[k] + shift_prior[shift]);
        chunk.scores[(first_shift + shift) * pitch + first + 2 * c + k] = score;
        best[k] = fmaxf(best[k], score);
    };
    Operands operands(plan, chunk, index, true);
    if (CACHED) {
        CachedSlice slice = {plan.local_slices +
                                 (size_t)plan.coarse_slice_index(view) * plan.local_slice_pitch(),
                             view.psi < plan.distinct_psi ? 1.0f : -1.0f};
        score_octet<true, TABLE>(operands, slice, plan.shift_count, shift_at, store);
    } else {
        VolumeSlice slice = {plan.imaging.references[view.class_index],
                             plan.axes(particle, view, FIRN_PARENT), plan.imaging.strides};
        score_octet<true, TABLE>(operands, slice, plan.shift_count, shift_at, store);
    }
#pragma unroll
    for (int k = 0; k < 2; k++) {
        for (int distance = 4; distance < WARP; distance *= 2)
            best[k] = fmaxf(best[k], __shfl_xor_sync(ALL_LANES, best[k], distance));
        if (lane < 4)
            chunk.view_best[index * pitch + first + 2 * c + k] = best[k];
    }
}

void score_locally(const Plan &plan, const Chunk &chunk)
{
    auto with_table =
        plan.local_slices ? score_candidates<true, true> : score_candidates<false, true>;
    auto without =
        plan.local_slices ? score_candidates<true, false> : score_candidates<false, false>;
    launch(plan.coarse_phases ? with_table : without,
           dim3(divide_up(chunk.candidate_pitch, OCTET * BLOCK_WARPS), chunk.count),
           BLOCK_WARPS * WARP, plan, chunk);
}

/* In 2D an octet has more lanes than there are children, and the spare ones repeat the last. */
template <bool CACHED, bool TABLE>
static __global__ void __launch_bounds__(BLOCK_WARPS *WARP, 4)
    score_rows(Plan plan, Chunk chunk, Group group)
{
    int lane = threadIdx.x % WARP, octets = divide_up(plan.children, OCTET);
    int job = blockIdx.x * BLOCK_WARPS + threadIdx.x / WARP;
    if (job / octets >= group.row_count)
        return;
    Row row = group.rows[job / octets];
    if (plan.is_cached(row.view.class_index) != CACHED)
        return;
    int first_child = job % octets * OCTET, child = min(first_child + lane / 4, plan.children - 1);
    int split_bits = 2 * plan.grid.oversampling, count = row.sample_count << split_bits;
    const int *samples = group.sample_shifts + row.first_sample;
    const float *shift_prior =
        chunk.shift_prior + plan.shift_prior_index(row.particle, row.view.class_index);
    float *scores = group.scores + ((size_t)row.first_sample * plan.children << split_bits) +
                    (size_t)(first_child + 2 * (lane % 4)) * count;
    auto shift_at = [&](int i) {
        return (samples[i >> split_bits] << split_bits) + (i & (plan.shift_children - 1));
    };
    auto store = [&](int i, int k, float cross, float norm) {
        float prior = row.view.prior + shift_prior[samples[i >> split_bits]];
        if (first_child + 2 * (lane % 4) < plan.children)
            scores[k * count + i] = score_of(plan, cross, norm, prior);
    };
    Operands operands(plan, chunk, row.particle, false);
    if (CACHED) {
        CachedSlice slice = {plan.slices +
                                 (size_t)plan.slice_index(row.view, child) * plan.imaging.pitch,
                             row.view.psi < plan.distinct_psi ? 1.0f : -1.0f};
        score_octet<false, TABLE>(operands, slice, count, shift_at, store);
    } else {
        VolumeSlice slice = {plan.imaging.references[row.view.class_index],
                             plan.axes(chunk.particles[row.particle], row.view, child),
                             plan.imaging.strides};
        score_octet<false, TABLE>(operands, slice, count, shift_at, store);
    }
}

void score_children(const Plan &plan, const Chunk &chunk, const Group &group)
{
    if (plan.children == 1)
        return;
    size_t jobs = (size_t)group.row_count * divide_up(plan.children, OCTET);
    unsigned blocks = (unsigned)divide_up(jobs, BLOCK_WARPS);
    if (plan.cached_count > 0)
        launch(plan.fine_phases ? score_rows<true, true> : score_rows<true, false>, blocks,
               BLOCK_WARPS * WARP, plan, chunk, group);
    if (plan.cached_count < plan.active_count)
        launch(plan.fine_phases ? score_rows<false, true> : score_rows<false, false>, blocks,
               BLOCK_WARPS * WARP, plan, chunk, group);
}

} // namespace firn
