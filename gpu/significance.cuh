/* The significance rule, without sorting: a histogram of the scores finds the bin in which the
 * leading run ends, and a second one resolves that bin. Weights are summed as integers, so the
 * result does not depend on the order of the threads. */
#ifndef FIRN_GPU_SIGNIFICANCE_CUH
#define FIRN_GPU_SIGNIFICANCE_CUH

#include "gpu/search.cuh"

namespace firn
{

constexpr int BIN_BITS = 11, BIN_COUNT = 1 << BIN_BITS;

/* The weight of the best sample. 2^29 such samples still fit the sum. */
constexpr float UNIT_WEIGHT = 1ULL << 35;

struct Tally {
    unsigned long long weight;
    unsigned count;
};

struct Histogram {
    unsigned long long weight[BIN_COUNT];
    unsigned count[BIN_COUNT];
    Tally before; /* all that is heavier than the last bin found */
    int bin;
    unsigned long long total;
};

/* One warp finds the first bin with which the run is complete, or else the last bin. */
__device__ inline void find_last_bin(Histogram &h, bool first_level, double fraction, unsigned cap)
{
    constexpr int SHARE = BIN_COUNT / WARP;
    int lane = threadIdx.x;
    Tally own = {0, 0};
    for (int i = 0; i < SHARE; i++) {
        int bin = lane * SHARE + (i + lane) % SHARE; /* staggered over the banks */
        own.weight += h.weight[bin];
        own.count += h.count[bin];
    }
    Tally through = own;
    for (int distance = 1; distance < WARP; distance *= 2) {
        Tally left = {__shfl_up_sync(ALL_LANES, through.weight, distance),
                      __shfl_up_sync(ALL_LANES, through.count, distance)};
        if (lane >= distance)
            through = {through.weight + left.weight, through.count + left.count};
    }
    unsigned long long sum = __shfl_sync(ALL_LANES, through.weight, WARP - 1);
    unsigned long long total = first_level ? sum : h.total;
    Tally run = first_level ? Tally{0, 0} : h.before;
    auto enough = (unsigned long long)(fraction * (double)total);
    auto complete = [&](unsigned long long weight, unsigned count) {
        return run.weight + weight > enough || run.count + count >= cap;
    };
    unsigned reached = __ballot_sync(ALL_LANES, complete(through.weight, through.count));
    __syncwarp();
    if (lane != (reached ? __ffs(reached) - 1 : WARP - 1))
        return;
    run = {run.weight + through.weight - own.weight, run.count + through.count - own.count};
    int bin = lane * SHARE;
    for (; bin < (lane + 1) * SHARE - 1 && !complete(h.weight[bin], h.count[bin]); bin++)
        run = {run.weight + h.weight[bin], run.count + h.count[bin]};
    h.before = run;
    h.bin = bin;
    h.total = total;
}

/* Called by a whole block. visit(selection, body) calls body(score) for the thread's share of the
 * samples, and may leave out those that the selection does not keep. cap is 0 for none. */
template <class Visit>
__device__ Selection select_significant(float best, bool only_best, double fraction, int cap,
                                        Visit visit)
{
    __shared__ Histogram h;
    if (only_best)
        return {best, true, 0, 1, 1};
    Selection selection = {best, false, BIN_COUNT * BIN_COUNT - 1, 0, 0};
    unsigned limit = cap > 0 ? cap : 0x7fffffff, first_step = 0;
    for (int shift = BIN_BITS; shift >= 0; shift -= BIN_BITS) {
        __syncthreads();
        for (int bin = threadIdx.x; bin < BIN_COUNT; bin += blockDim.x) {
            h.weight[bin] = 0;
            h.count[bin] = 0;
        }
        __syncthreads();
        visit(selection, [&](float score) {
            unsigned step = selection.step(score);
            if (step < first_step || step > selection.last_step)
                return;
            unsigned bin = (step - first_step) >> shift;
            atomicAdd(&h.weight[bin],
                      (unsigned long long)(expf(score - best) * UNIT_WEIGHT + 0.5f));
            atomicAdd(&h.count[bin], 1U);
        });
        __syncthreads();
        if (threadIdx.x < WARP)
            find_last_bin(h, shift > 0, fraction, limit);
        __syncthreads();
        first_step += h.bin << shift;
        selection.last_step = first_step + (1 << shift) - 1;
    }
    selection.run_length = (int)min(h.before.count + h.count[h.bin], limit);
    selection.total = (double)h.total / UNIT_WEIGHT;
    return selection;
}

} // namespace firn

#endif
