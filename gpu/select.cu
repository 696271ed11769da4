/* From scores to significant samples, and from fine scores to weights. One block a particle. */
#include "gpu/significance.cuh"

namespace firn
{

constexpr int THREADS = 512;

/* One particle's coarse scores. */
struct CoarseScores : ScoreRows {
    int shift_count;

    __device__ CoarseScores(const Plan &plan, const Chunk &chunk, int particle)
        : ScoreRows(plan, chunk, particle), shift_count(plan.shift_count)
    {
    }

    /* The thread's share of the views that have a sample which the selection keeps. */
    template <class Body> __device__ void each_view(const Selection &selection, Body body) const
    {
        for (int first = 4 * threadIdx.x; first < view_count; first += 4 * THREADS) {
            float4 best = *(const float4 *)(view_best + first);
            unsigned kept = selection.keeps(best.x) | selection.keeps(best.y) << 1 |
                            selection.keeps(best.z) << 2 | selection.keeps(best.w) << 3;
            for (; kept; kept &= kept - 1)
                body(first + __ffs(kept) - 1);
        }
    }

    /* Calls body(shift, score) for a view. Loads go four together, since their latency rules. */
    template <class Body> __device__ void each_shift(int view, Body body) const
    {
        for (int first = 0; first < shift_count; first += 4) {
            float values[4];
#pragma unroll
            for (int i = 0; i < 4; i++)
                values[i] =
                    first + i < shift_count ? scores[(first + i) * pitch + view] : -INFINITY;
#pragma unroll
            for (int i = 0; i < 4; i++)
                body(first + i, values[i]);
        }
    }

    __device__ int kept_shifts(const Selection &selection, int view) const
    {
        int count = 0;
        each_shift(view, [&](int, float score) { count += selection.keeps(score); });
        return count;
    }
};

static __global__ void __launch_bounds__(THREADS) select_coarse_kernel(Plan plan, Chunk chunk)
{
    int particle = blockIdx.x;
    CoarseScores coarse(plan, chunk, particle);
    float best = -INFINITY;
    for (int first = 4 * threadIdx.x; first < coarse.view_count; first += 4 * THREADS) {
        float4 four = *(const float4 *)(coarse.view_best + first);
        best = fmaxf(fmaxf(best, fmaxf(four.x, four.y)), fmaxf(four.z, four.w));
    }
    Selection selection = select_significant(
        block_reduce(best, Largest()), plan.imaging.plane.correlation, plan.adaptive_fraction,
        plan.max_significant, [&](const Selection &bound, auto body) {
            coarse.each_view(bound, [&](int view) {
                coarse.each_shift(view, [&](int, float score) { body(score); });
            });
        });

    int rows = 0, samples = 0;
    coarse.each_view(selection, [&](int view) {
        rows++;
        samples += coarse.kept_shifts(selection, view);
    });
    rows = block_reduce(rows);
    samples = block_reduce(samples);
    if (threadIdx.x == 0) {
        chunk.progress[particle].coarse = selection;
        chunk.extents[particle] = {rows, samples, 0, 0};
    }
}

void select_coarse(const Plan &plan, const Chunk &chunk)
{
    launch(select_coarse_kernel, chunk.count, THREADS, plan, chunk);
}

static __global__ void __launch_bounds__(THREADS) list_kernel(Plan plan, Chunk chunk, Group group)
{
    __shared__ int next_row, next_sample;
    int particle = group.first_particle + blockIdx.x;
    if (chunk.posteriors[particle].off_grid)
        return;
    if (threadIdx.x == 0) {
        next_row = chunk.extents[particle].first_row;
        next_sample = chunk.extents[particle].first_sample;
    }
    __syncthreads();
    CoarseScores coarse(plan, chunk, particle);
    Selection selection = chunk.progress[particle].coarse;
    coarse.each_view(selection, [&](int view) {
        int count = coarse.kept_shifts(selection, view), sample = atomicAdd(&next_sample, count);
        group.rows[atomicAdd(&next_row, 1)] = {scored_view(plan, chunk, particle, view), particle,
                                               sample, count};
        coarse.each_shift(view, [&](int shift, float score) {
            if (!selection.keeps(score))
                return;
            if (plan.children == 1) /* there is no pass 2 */
                group.scores[sample] = score;
            group.sample_shifts[sample++] = shift;
        });
    });
}

void list_significant(const Plan &plan, const Chunk &chunk, const Group &group)
{
    launch(list_kernel, group.particle_count, THREADS, plan, chunk, group);
}

/* Calls body(index, score) for the thread's share of count scores. */
template <class Body> __device__ void each_score(const float *scores, long long count, Body body)
{
    for (long long first = threadIdx.x; first < count; first += 4 * THREADS) {
        float values[4];
#pragma unroll
        for (int i = 0; i < 4; i++)
            values[i] = first + i * THREADS < count ? scores[first + i * THREADS] : -INFINITY;
#pragma unroll
        for (int i = 0; i < 4; i++)
            body(first + i * THREADS, values[i]);
    }
}

/* The selection of pass 2, and the index of the best score. */
__device__ static Selection select_fine(const Plan &plan, const Progress &progress,
                                        const float *scores, long long count, long long *best_index)
{
    float own_best = -INFINITY;
    long long own_index = -1;
    each_score(scores, count, [&](long long index, float score) {
        if (score > own_best) {
            own_best = score;
            own_index = index;
        }
    });
    float best = block_reduce(own_best, Largest());
    *best_index = block_reduce(own_best == best ? own_index : -1, Largest());
    if (plan.children == 1)
        return progress.coarse;
    return select_significant(best, plan.imaging.plane.correlation, plan.adaptive_fraction, 0,
                              [&](const Selection &, auto body) {
                                  each_score(scores, count,
                                             [&](long long, float score) { body(score); });
                              });
}

/* Sums of Gamma times 1, t and the squares of its components. */
struct Moments {
    float weight, x, y, x_squared, y_squared;

    __device__ void add(const Moments &other)
    {
        weight += other.weight;
        x += other.x;
        y += other.y;
        x_squared += other.x_squared;
        y_squared += other.y_squared;
    }
};

/* Turns the scores of one fine orientation into weights. best is the position of the particle's
 * heaviest sample among them, which may lie outside. */
__device__ static Moments weigh_orientation(const Plan &plan, const Group &group, const Row &row,
                                            int child, const Selection &selection, float *scores,
                                            long long best, firn_posterior &posterior)
{
    int split_bits = 2 * plan.grid.oversampling;
    float normaliser = (float)(1 / selection.total);
    Moments sums = {};
    for (int i = 0; i < row.sample_count << split_bits; i++) {
        float score = scores[i];
        bool survives = selection.only_best ? i == best : selection.keeps(score);
        float weight = survives ? expf(score - selection.best) * normaliser : 0;
        scores[i] = weight;
        if (!survives)
            continue;
        int shift = (group.sample_shifts[row.first_sample + (i >> split_bits)] << split_bits) +
                    (i & (plan.shift_children - 1));
        firn_shift t = plan.fine_shifts[shift];
        sums.add({weight, weight * t.x, weight * t.y, weight * t.x * t.x, weight * t.y * t.y});
        if (i == best) {
            posterior.class_index = row.view.class_index;
            posterior.direction = row.view.direction;
            posterior.psi = row.view.psi;
            posterior.child = child;
            posterior.fine_shift = shift;
            posterior.best_weight = weight;
        }
    }
    return sums;
}

__device__ static Entry entry_for(const Plan &plan, const firn_batch_particle &particle,
                                  const Row &row, int child, float weight)
{
    Entry entry = {{}, row.view.class_index, 0, row.first_sample, row.sample_count, child, weight};
    atomicAdd(&plan.entry_counts[row.view.class_index], 1.0);
    if (!plan.is_cached(row.view.class_index)) {
        entry.axes = plan.axes(particle, row.view, child);
        return entry;
    }
    int slice = plan.slice_index(row.view, child);
    plan.slice_used[slice] = true;
    entry.slice = row.view.psi < plan.distinct_psi ? slice : ~slice;
    return entry;
}

__device__ static void add_class_shift(const Plan &plan, const firn_batch_particle &particle,
                                       int class_index, const Moments &sums)
{
    firn_shift t = {sums.x, sums.y};
    if (plan.shifts_in_filament_frame)
        t = firn_image_frame(particle.axis, t.x, t.y);
    double *total = plan.class_shift_sums + 2 * class_index;
    atomicAdd(total, (double)sums.weight * particle.shift_x + t.x);
    atomicAdd(total + 1, (double)sums.weight * particle.shift_y + t.y);
}

/* Ends a particle's block: its totals, and the segments of its entries. */
__device__ static void report(const Plan &plan, const Chunk &chunk, const Group &group,
                              int particle, const Selection &selection, Moments own,
                              const int &entry_count)
{
    Moments sums = {block_reduce(own.weight), block_reduce(own.x), block_reduce(own.y),
                    block_reduce(own.x_squared), block_reduce(own.y_squared)};
    const firn_plane &plane = plan.imaging.plane;
    for (int shell = threadIdx.x; shell <= plane.radius; shell += THREADS)
        chunk.residuals[(size_t)particle * (plane.box_px / 2 + 1) + shell] *= sums.weight;
    if (threadIdx.x > 0)
        return;

    const Progress &progress = chunk.progress[particle];
    firn_posterior &posterior = chunk.posteriors[particle];
    posterior.significant_count = progress.coarse.run_length;
    posterior.total_weight = sums.weight;
    posterior.shift_x = sums.x;
    posterior.shift_y = sums.y;
    posterior.shift_squared = sums.x_squared + sums.y_squared;
    posterior.shift_y_squared = sums.y_squared;
    posterior.log_evidence =
        firn_log_evidence(plane.correlation, selection.best, selection.total, progress.constant);
    if (entry_count == 0) /* no score was finite */
        posterior.log_evidence = NAN;

    int first_entry = chunk.extents[particle].first_row * plan.children;
    int segment = atomicAdd(&group.totals->segment_count, divide_up(entry_count, Segment::LONGEST));
    for (int first = 0; first < entry_count; first += Segment::LONGEST)
        group.segments[segment++] = {particle, first_entry + first,
                                     min(Segment::LONGEST, entry_count - first)};
}

static __global__ void __launch_bounds__(THREADS) weigh_kernel(Plan plan, Chunk chunk, Group group)
{
    __shared__ int entry_count;
    if (threadIdx.x == 0)
        entry_count = 0;
    int particle = group.first_particle + blockIdx.x;
    if (chunk.posteriors[particle].off_grid)
        return;
    Extent extent = chunk.extents[particle];
    long long family = plan.children * plan.shift_children, best_index;
    float *scores = group.scores + extent.first_sample * family;
    Selection selection = select_fine(plan, chunk.progress[particle], scores,
                                      extent.sample_count * family, &best_index);

    Moments own = {};
    for (int i = threadIdx.x; i < extent.row_count * plan.children; i += THREADS) {
        Row row = group.rows[extent.first_row + i / plan.children];
        int child = i % plan.children;
        long long first = (row.first_sample - extent.first_sample) * family +
                          child * row.sample_count * plan.shift_children;
        Moments sums = weigh_orientation(plan, group, row, child, selection, scores + first,
                                         best_index - first, chunk.posteriors[particle]);
        if (sums.weight == 0)
            continue;
        own.add(sums);
        if (plan.class_shift_sums)
            add_class_shift(plan, chunk.particles[particle], row.view.class_index, sums);
        size_t pair = (size_t)row.view.class_index * plan.direction_count + row.view.direction;
        atomicAdd(&plan.direction_weights[pair], (double)sums.weight);
        group.entries[extent.first_row * plan.children + atomicAdd(&entry_count, 1)] =
            entry_for(plan, chunk.particles[particle], row, child, sums.weight);
    }
    report(plan, chunk, group, particle, selection, own, entry_count);
}

void weigh_children(const Plan &plan, const Chunk &chunk, const Group &group)
{
    launch(weigh_kernel, group.particle_count, THREADS, plan, chunk, group);
}

} // namespace firn
