#include "cpu/significance.h"

#include <string.h>

#include "volume/image_math.h"

/* The 2^23 depths below twice FIRN_DEPTH_OF_BEST are resolved by bins of these sizes. */
static const int bin_shifts[] = {15, 7, 0};

/* The samples that are heavier than those which still matter. */
typedef struct {
    double weight;
    int64_t count;
} tally;

static uint32_t step_of(float depth)
{
    uint32_t step;
    memcpy(&step, &depth, sizeof step);
    return step;
}

static float depth_of(uint32_t step)
{
    float depth;
    memcpy(&depth, &step, sizeof depth);
    return depth;
}

void firn_sieve_carve(const firn_kernels *kernels, int capacity, firn_carver *carver,
                      firn_sieve *sieve)
{
    sieve->kernels = kernels;
    sieve->capacity = capacity;
    FIRN_CARVE(carver, sieve->depths, capacity + FIRN_MOST_LANES);
    FIRN_CARVE(carver, sieve->weights, capacity + FIRN_MOST_LANES);
}

static void bin_list(firn_sieve *sieve)
{
    uint32_t first = sieve->first_step;
    for (int i = 0, shift = sieve->bin_shift; i < sieve->count; i++) {
        uint32_t bin = (step_of(sieve->depths[i]) - first) >> shift;
        sieve->bin_weight[bin] += sieve->weights[i];
        sieve->bin_count[bin]++;
    }
}

bool firn_sieve_wants(const firn_sieve *sieve, float highest)
{
    return sieve->best - highest + FIRN_DEPTH_OF_BEST < depth_of(sieve->end_step);
}

void firn_sieve_add(firn_sieve *sieve, const float *scores, int64_t count)
{
    int longest = sieve->capacity / 2;
    for (int64_t first = 0; first < count; first += longest) {
        int length = (int)firn_least(count - first, longest);
        if (sieve->count + length > sieve->capacity) {
            bin_list(sieve);
            sieve->count = 0;
            sieve->spilled = true;
        }
        sieve->count += sieve->kernels->weigh(
            scores + first, length, sieve->best, depth_of(sieve->first_step),
            depth_of(sieve->end_step), sieve->depths + sieve->count, sieve->weights + sieve->count);
    }
}

static void narrow_list(firn_sieve *sieve)
{
    uint32_t first = sieve->first_step, width = sieve->end_step - first;
    int kept = 0;
    for (int i = 0, count = sieve->count; i < count; i++) {
        if (step_of(sieve->depths[i]) - first < width) {
            sieve->depths[kept] = sieve->depths[i];
            sieve->weights[kept++] = sieve->weights[i];
        }
    }
    sieve->count = kept;
}

static void make_histogram(firn_sieve *sieve, firn_sweep *sweep, void *context)
{
    memset(sieve->bin_weight, 0, sizeof sieve->bin_weight);
    memset(sieve->bin_count, 0, sizeof sieve->bin_count);
    if (sieve->spilled) {
        sieve->spilled = false;
        sieve->count = 0;
        sweep(context, sieve);
    } else {
        narrow_list(sieve);
    }
    bin_list(sieve);
}

/* The first bin with which the run is complete, or else the last that holds anything. */
static int find_last_bin(const firn_sieve *sieve, double target, int64_t cap, tally *before)
{
    int last = FIRN_SIEVE_BINS - 1, bin = 0;
    while (last > 0 && sieve->bin_count[last] == 0)
        last--;
    for (; bin < last; bin++) {
        tally through = {before->weight + sieve->bin_weight[bin],
                         before->count + sieve->bin_count[bin]};
        if (through.weight > target || through.count >= cap)
            break;
        *before = through;
    }
    return bin;
}

firn_selection firn_select_best(float best)
{
    return isfinite(best) ? (firn_selection){best, FIRN_DEPTH_OF_BEST, 1, 1}
                          : (firn_selection){NAN, 0, 0, 0};
}

firn_selection firn_sieve_select(firn_sieve *sieve, firn_significance rule, float best,
                                 firn_sweep *sweep, void *context)
{
    if (!isfinite(best))
        return firn_select_best(best);
    sieve->best = best;
    sieve->first_step = step_of(FIRN_DEPTH_OF_BEST);
    sieve->end_step = step_of(FIRN_DEPTH_OF_BEST + FIRN_NEGLIGIBLE_LOG_WEIGHT);
    sieve->spilled = true;

    int64_t cap = rule.cap > 0 ? rule.cap : INT64_MAX;
    double total = 0;
    tally before = {0, 0};
    int bin = 0;
    for (size_t level = 0; level < sizeof bin_shifts / sizeof *bin_shifts; level++) {
        sieve->bin_shift = bin_shifts[level];
        make_histogram(sieve, sweep, context);
        for (int i = 0; i < FIRN_SIEVE_BINS && level == 0; i++)
            total += sieve->bin_weight[i];
        bin = find_last_bin(sieve, rule.fraction * total, cap, &before);
        sieve->first_step += (uint32_t)bin << sieve->bin_shift;
        sieve->end_step = sieve->first_step + (1U << sieve->bin_shift);
    }

    /* The last bin holds equal scores. All are significant, but the run may end among them. */
    double ties = (double)sieve->bin_count[bin];
    double needed = floor((rule.fraction * total - before.weight) * ties / sieve->bin_weight[bin]);
    int64_t length = before.count + (int64_t)fmin(needed + 1, ties);
    return (firn_selection){best, depth_of(sieve->first_step), total, firn_least(length, cap)};
}
