/* Adds weighted samples to the volumes and to each particle's residual and scale sums.
 *
 * A thread keeps one pixel and runs through a segment of a particle's orientations. The shifts of
 * an orientation are first summed into one phase, which serves every sum. */
#include "gpu/search.cuh"

namespace firn
{

constexpr int THREADS = 128;
constexpr int PEAK_PIXELS = 4 * THREADS; /* of a block that inserts peaks */
static_assert(FIRN_PLANE_BLOCK % WARP == 0, "a warp is inside the padded pixel list or outside it");

/* Spreads values trilinearly. Nearby orientations put a pixel into the same cell, so a cell's
 * corners are summed in registers, and sent when the pixel leaves it. A whole warp makes each call.
 */
class Spreader
{
  public:
    __device__ explicit Spreader(const Plan &plan) : strides(plan.imaging.strides), slab(plan.slab)
    {
    }

    __device__ void add(bool wanted, float4 *origin, const Cell &cell, float2 value, float weight)
    {
        wanted = wanted && slab.holds(cell.offset);
        float4 *next = origin + (cell.offset - slab.origin);
        send(wanted && next != corner);
        if (!wanted)
            return;
        corner = next;
#pragma unroll
        for (int i = 0; i < 8; i++) {
            float share = cell.corner_weight(i);
            re[i] += share * value.x;
            im[i] += share * (cell.sign * value.y);
            weights[i] += share * weight;
        }
    }

    __device__ void send(bool leaves = true)
    {
        leaves = leaves && corner;
        if (!joins_in_adding(leaves))
            return;
#pragma unroll
        for (int i = 0; i < 8; i++) {
            /* A planar grid leaves the upper corners empty. */
            bool adds = leaves && (i < 4 || weights[i] != 0);
            add_atomically(adds ? corner + Cell{}.corner_offset(i, strides) : nullptr, re[i], im[i],
                           weights[i]);
            if (leaves)
                re[i] = im[i] = weights[i] = 0;
        }
    }

  private:
    Strides strides;
    Slab slab;
    float4 *corner = nullptr;
    float re[8] = {}, im[8] = {}, weights[8] = {};
};

/* The sum over an entry's shifts of Gamma exp(-2 pi i k.t). A whole warp calls it: the lanes look
 * at 32 weights together and then take turns to announce those that survived. */
__device__ static float2 sum_phases(const Plan &plan, const Group &group, const Entry &entry,
                                    float2 turns_per_px)
{
    int split_bits = 2 * plan.grid.oversampling, count = entry.sample_count << split_bits;
    const float *weights = group.scores +
                           ((size_t)entry.first_sample * plan.children << split_bits) +
                           entry.child * count;
    float2 sum = make_float2(0, 0);
    for (int first = 0; first < count; first += WARP) {
        int i = min(first + (int)(threadIdx.x % WARP), count - 1);
        int coarse = group.sample_shifts[entry.first_sample + (i >> split_bits)];
        float own_weight = first + (int)(threadIdx.x % WARP) < count ? weights[i] : 0;
        firn_shift own = plan.fine_shifts[(coarse << split_bits) + (i & (plan.shift_children - 1))];
        for (unsigned lanes = __ballot_sync(ALL_LANES, own_weight > 0); lanes; lanes &= lanes - 1) {
            int lane = __ffs(lanes) - 1;
            float weight = __shfl_sync(ALL_LANES, own_weight, lane);
            float2 phase = phase_of(turns_per_px.x * __shfl_sync(ALL_LANES, own.x, lane) +
                                    turns_per_px.y * __shfl_sync(ALL_LANES, own.y, lane));
            sum.x += weight * phase.x;
            sum.y += weight * phase.y;
        }
    }
    return sum;
}

/* Sums of Gamma Re(X_t conj V) and of Gamma |V|^2. */
struct Agreement {
    float cross, power;
};

__device__ static void report_agreement(const Plan &plan, const Chunk &chunk, int particle,
                                        int pixel, Agreement all, Agreement for_scale)
{
    const firn_plane &plane = plan.imaging.plane;
    float predict = chunk.compared[(size_t)particle * plan.imaging.pitch + pixel].w;
    float p = predict * chunk.particles[particle].scale;
    if (pixel < plane.predicted_count)
        atomicAdd(&chunk.residuals[(size_t)particle * (plane.box_px / 2 + 1) + plane.shell[pixel]],
                  p * (p * all.power - 2 * all.cross));
    float cross = warp_reduce(predict * for_scale.cross);
    float power = warp_reduce(predict * predict * for_scale.power);
    if (threadIdx.x % WARP == 0 && power > 0) {
        atomicAdd(&chunk.posteriors[particle].scale_cross, cross);
        atomicAdd(&chunk.posteriors[particle].scale_power, power);
    }
}

/* Takes the entries of the cached classes, or of the others. */
template <bool CACHED>
static __global__ void __launch_bounds__(THREADS)
    accumulate_kernel(Plan plan, Chunk chunk, Group group, int first_segment)
{
    const Imaging &imaging = plan.imaging;
    const firn_plane &plane = imaging.plane;
    int pixel = blockIdx.x * THREADS + threadIdx.x;
    if (pixel >= imaging.pitch)
        return;
    Segment segment = group.segments[first_segment + blockIdx.y];
    size_t at = (size_t)segment.particle * imaging.pitch + pixel;
    float2 masked = chunk.masked[at];
    float4 inserted = chunk.inserted[at], position = imaging.pixels[pixel];
    float2 turns_per_px = plan.shift_frequency(chunk.particles[segment.particle].axis, pixel);
    const bool *in_scale = plan.scale_shells + plane.shell[pixel];
    bool predicted = pixel<plane.predicted_count, inserts = plane.insert[pixel]> 0;

    Agreement all = {}, for_scale = {};
    Spreader spreader(plan);
    for (int i = 0; i < segment.entry_count; i++) {
        const Entry &entry = group.entries[segment.first_entry + i];
        if (plan.is_cached(entry.class_index) != CACHED)
            continue;
        float sign = entry.slice < 0 ? -1.0f : 1.0f;
        size_t cached =
            (size_t)(entry.slice < 0 ? ~entry.slice : entry.slice) * imaging.pitch + pixel;
        Cell cell = {};
        float2 slice;
        if (CACHED) {
            slice = __ldg(plan.slices + cached);
            slice.y *= sign;
        } else {
            cell = cell_at(entry.axes, position.x, position.y, imaging.strides);
            slice = interpolate(imaging.references[entry.class_index], cell, imaging.strides);
        }
        float2 phase = sum_phases(plan, group, entry, turns_per_px);
        if (predicted) {
            Agreement own = {multiply_conjugate(multiply(masked, phase), slice).x,
                             entry.weight * squared_modulus(slice)};
            all = {all.cross + own.cross, all.power + own.power};
            if (in_scale[entry.class_index * (plane.box_px / 2 + 1)])
                for_scale = {for_scale.cross + own.cross, for_scale.power + own.power};
        }
        float2 data = multiply(make_float2(inserted.x, inserted.y), phase);
        if (plan.insert_residual && predicted) {
            data.x -= entry.weight * inserted.z * slice.x;
            data.y -= entry.weight * inserted.z * slice.y;
        }
        if (CACHED)
            add_atomically(inserts ? plan.slice_sums + cached : nullptr, data.x, sign * data.y,
                           entry.weight * inserted.z);
        else
            spreader.add(inserts, plan.sums[entry.class_index], cell, data,
                         entry.weight * inserted.z);
    }
    spreader.send();
    report_agreement(plan, chunk, segment.particle, pixel, all, for_scale);
}

void accumulate(const Plan &plan, const Chunk &chunk, const Group &group, int segment_count)
{
    constexpr int MOST_BLOCKS = 65535;
    for (int first = 0; first < segment_count; first += MOST_BLOCKS) {
        dim3 grid(divide_up(plan.imaging.pitch, THREADS),
                  std::min(MOST_BLOCKS, segment_count - first));
        if (plan.cached_count > 0)
            launch(accumulate_kernel<true>, grid, THREADS, plan, chunk, group, first);
        if (plan.cached_count < plan.active_count)
            launch(accumulate_kernel<false>, grid, THREADS, plan, chunk, group, first);
    }
}

/* Blocks run through a particle's pixels, and a thread through its sigma points. */
static __global__ void __launch_bounds__(THREADS) accumulate_peaks_kernel(Plan plan, Chunk chunk)
{
    __shared__ firn_sigma_point points[FIRN_PEAK_COUNT * FIRN_SIGMA_POINT_COUNT];
    __shared__ int point_count;
    const Imaging &imaging = plan.imaging;
    const firn_plane &plane = imaging.plane;
    int particle = blockIdx.y;
    if (!chunk.posteriors[particle].off_grid)
        return;
    if (threadIdx.x == 0)
        point_count = 0;
    __syncthreads();
    if (threadIdx.x < FIRN_PEAK_COUNT * FIRN_SIGMA_POINT_COUNT) {
        const firn_peak *peak =
            &chunk.peaks[particle * FIRN_PEAK_COUNT + threadIdx.x / FIRN_SIGMA_POINT_COUNT];
        int index = threadIdx.x % FIRN_SIGMA_POINT_COUNT;
        if (index < firn_peak_point_count(&plane, peak))
            points[atomicAdd(&point_count, 1)] = firn_peak_point(&plan.peaks, &plane, peak, index);
    }
    __syncthreads();

    int end = min(imaging.pitch, (int)(blockIdx.x + 1) * PEAK_PIXELS);
    for (int pixel = blockIdx.x * PEAK_PIXELS + threadIdx.x; pixel < end; pixel += THREADS) {
        size_t at = (size_t)particle * imaging.pitch + pixel;
        float2 masked = chunk.masked[at];
        float4 inserted = chunk.inserted[at], position = imaging.pixels[pixel];
        float2 turns_per_px = plan.shift_frequency(chunk.particles[particle].axis, pixel);
        float squared = plane.kx[pixel] * plane.kx[pixel] + plane.ky[pixel] * plane.ky[pixel];
        Agreement all = {};
        Spreader spreader(plan);
        for (int i = 0; i < point_count; i++) {
            const firn_sigma_point &point = points[i];
            firn_shift t = point.frame.shift;
            Cell cell =
                cell_at(firn_frame_axes(&point.frame), position.x, position.y, imaging.strides);
            float2 slice = interpolate(imaging.references[0], cell, imaging.strides);
            float2 phase = scaled(phase_of(turns_per_px.x * t.x + turns_per_px.y * t.y),
                                  point.weight * expf(point.damping * squared));
            all.cross += multiply_conjugate(multiply(masked, phase), slice).x;
            all.power += point.weight * squared_modulus(slice);
            spreader.add(plane.insert[pixel] > 0, plan.sums[0], cell,
                         multiply(make_float2(inserted.x, inserted.y), phase),
                         point.weight * inserted.z);
        }
        spreader.send();
        bool in_scale = pixel < plane.predicted_count && plan.scale_shells[plane.shell[pixel]];
        report_agreement(plan, chunk, particle, pixel, all, in_scale ? all : Agreement{});
    }
}

void accumulate_peaks(const Plan &plan, const Chunk &chunk)
{
    launch(accumulate_peaks_kernel, dim3(divide_up(plan.imaging.pitch, PEAK_PIXELS), chunk.count),
           THREADS, plan, chunk);
}

/* The cached slices of one coarse orientation, which a block works on. */
struct Family {
    int class_index;
    size_t first_slice;
    const firn_slice_axes *axes; /* of the children */

    __device__ explicit Family(const Plan &plan)
    {
        __shared__ firn_slice_axes shared_axes[64];
        int pair = blockIdx.x / plan.distinct_psi;
        for (int child = threadIdx.x; child < plan.children; child += THREADS)
            shared_axes[child] =
                plan.axes(pair % plan.direction_count, blockIdx.x % plan.distinct_psi, child);
        __syncthreads();
        class_index = plan.cached_classes[pair / plan.direction_count];
        first_slice = (size_t)blockIdx.x * plan.children;
        axes = shared_axes;
    }
};

static unsigned family_count(const Plan &plan)
{
    return (unsigned)(plan.cached_count * plan.direction_count * plan.distinct_psi);
}

static __global__ void __launch_bounds__(THREADS) make_fine_slices_kernel(Plan plan)
{
    const Imaging &imaging = plan.imaging;
    Family family(plan);
    const float2 *reference = imaging.references[family.class_index];
    for (int pixel = threadIdx.x; pixel < imaging.pitch && reference; pixel += THREADS) {
        float4 position = imaging.pixels[pixel];
        for (int child = 0; child < plan.children; child++)
            plan.slices[(family.first_slice + child) * imaging.pitch + pixel] = interpolate(
                reference, cell_at(family.axes[child], position.x, position.y, imaging.strides),
                imaging.strides);
    }
}

void make_fine_slices(const Plan &plan)
{
    launch(make_fine_slices_kernel, family_count(plan), THREADS, plan);
}

/* Empties the 2D sums that are in use into the volumes, and counts them. */
static __global__ void __launch_bounds__(THREADS) spread_kernel(Plan plan, int *spread_count)
{
    const Imaging &imaging = plan.imaging;
    Family family(plan);
    bool *used = plan.slice_used + family.first_slice;
    for (int pixel = threadIdx.x; pixel < imaging.pitch; pixel += THREADS) {
        float4 position = imaging.pixels[pixel];
        Spreader spreader(plan);
        for (int child = 0; child < plan.children; child++) {
            if (!used[child])
                continue;
            float4 &sum = plan.slice_sums[(family.first_slice + child) * imaging.pitch + pixel];
            spreader.add(imaging.plane.insert[pixel] > 0, plan.sums[family.class_index],
                         cell_at(family.axes[child], position.x, position.y, imaging.strides),
                         make_float2(sum.x, sum.y), sum.z);
            sum = make_float4(0, 0, 0, 0);
        }
        spreader.send();
    }
    __syncthreads();
    for (int child = threadIdx.x; child < plan.children; child += THREADS) {
        if (used[child])
            atomicAdd(spread_count, 1);
        used[child] = false;
    }
}

firn_status spread_slice_sums(Gpu &gpu, firn_error *err)
{
    const Plan &plan = gpu.search->plan;
    if (!plan.slices)
        return FIRN_OK;
    int *counter = (int *)gpu.bounce.data, count;
    CUDA_TRY(clear(counter, 1));
    launch(spread_kernel, family_count(plan), THREADS, plan, counter);
    CUDA_TRY(to_host(&count, counter, 1));
    gpu.work_done[FIRN_STAGE_BACKPROJECT].pixels_scattered +=
        (double)count * plan.imaging.plane.count;
    return FIRN_OK;
}

} // namespace firn
