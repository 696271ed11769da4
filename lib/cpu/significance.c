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

void firn_selector_carve(const firn_kernels *kernels, int capacity, firn_carver *carver,
                         firn_selector *selector)
{
    selector->kernels = kernels;
    selector->capacity = capacity;
    FIRN_CARVE(carver, selector->depths, capacity + FIRN_MOST_LANES);
    FIRN_CARVE(carver, selector->weights, capacity + FIRN_MOST_LANES);
}

static void bin_list(firn_selector *selector)
{
    uint32_t first = selector->first_step;
    for (int i = 0, shift = selector->bin_shift; i < selector->count; i++) {
        uint32_t bin = (step_of(selector->depths[i]) - first) >> shift;
        selector->bin_weight[bin] += selector->weights[i];
        selector->bin_count[bin]++;
    }
}

bool firn_selector_wants(const firn_selector *selector, float highest)
{
    return selector->best - highest + FIRN_DEPTH_OF_BEST < depth_of(selector->end_step);
}

void firn_selector_add(firn_selector *selector, const float *scores, int64_t count)
{
    int longest = selector->capacity / 2;
    for (int64_t first = 0; first < count; first += longest) {
        int length = (int)firn_least(count - first, longest);
        if (selector->count + length > selector->capacity) {
            bin_list(selector);
            selector->count = 0;
            selector->spilled = true;
        }
        selector->count += selector->kernels->weigh(
            scores + first, length, selector->best, depth_of(selector->first_step),
            depth_of(selector->end_step), selector->depths + selector->count,
            selector->weights + selector->count);
    }
}

static void narrow_list(firn_selector *selector)
{
    uint32_t first = selector->first_step, width = selector->end_step - first;
    int kept = 0;
    for (int i = 0, count = selector->count; i < count; i++) {
        if (step_of(selector->depths[i]) - first < width) {
            selector->depths[kept] = selector->depths[i];
            selector->weights[kept++] = selector->weights[i];
        }
    }
    selector->count = kept;
}

static void make_histogram(firn_selector *selector, firn_sweep *sweep, void *context)
{
    memset(selector->bin_weight, 0, sizeof selector->bin_weight);
    memset(selector->bin_count, 0, sizeof selector->bin_count);
    if (selector->spilled) {
        selector->spilled = false;
        selector->count = 0;
        sweep(context, selector);
    } else {
        narrow_list(selector);
    }
    bin_list(selector);
}

/* The first bin with which the run is complete, or else the last that holds anything. */
static int find_last_bin(const firn_selector *selector, double target, int64_t cap, tally *before)
{
    int last = FIRN_SELECTOR_BINS - 1, bin = 0;
    while (last > 0 && selector->bin_count[last] == 0)
        last--;
    for (; bin < last; bin++) {
        tally through = {before->weight + selector->bin_weight[bin],
                         before->count + selector->bin_count[bin]};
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

firn_selection firn_selector_select(firn_selector *selector, firn_significance rule, float best,
                                    firn_sweep *sweep, void *context)
{
    if (!isfinite(best))
        return firn_select_best(best);
    selector->best = best;
    selector->first_step = step_of(FIRN_DEPTH_OF_BEST);
    selector->end_step = step_of(FIRN_DEPTH_OF_BEST + FIRN_NEGLIGIBLE_LOG_WEIGHT);
    selector->spilled = true;

    int64_t cap = rule.cap > 0 ? rule.cap : INT64_MAX;
    double total = 0;
    tally before = {0, 0};
    int bin = 0;
    for (size_t level = 0; level < sizeof bin_shifts / sizeof *bin_shifts; level++) {
        selector->bin_shift = bin_shifts[level];
        make_histogram(selector, sweep, context);
        for (int i = 0; i < FIRN_SELECTOR_BINS && level == 0; i++)
            total += selector->bin_weight[i];
        bin = find_last_bin(selector, rule.fraction * total, cap, &before);
        selector->first_step += (uint32_t)bin << selector->bin_shift;
        selector->end_step = selector->first_step + (1U << selector->bin_shift);
    }

    /* The last bin holds equal scores. All are significant, but the run may end among them. */
    double ties = (double)selector->bin_count[bin];
    double needed =
        floor((rule.fraction * total - before.weight) * ties / selector->bin_weight[bin]);
    int64_t length = before.count + (int64_t)fmin(needed + 1, ties);
    return (firn_selection){best, depth_of(selector->first_step), total, firn_least(length, cap)};
}
