#include "methods/tilts/samples.h"

#include <math.h>
#include <stdlib.h>

static float log_weight(const firn_tilt_sample *sample)
{
    return sample->score + sample->boost;
}

static int by_view(const void *left, const void *right)
{
    const firn_tilt_sample *a = left, *b = right;
    return a->view != b->view     ? a->view - b->view
           : a->child != b->child ? a->child - b->child
                                  : a->shift - b->shift;
}

static int by_weight(const void *left, const void *right)
{
    float a = log_weight(left), b = log_weight(right);
    return a != b ? (a < b) - (a > b) : by_view(left, right);
}

void firn_samples_sort_by_view(firn_tilt_sample *samples, int64_t count)
{
    qsort(samples, (size_t)count, sizeof *samples, by_view);
}

int64_t firn_samples_select(firn_tilt_sample *samples, int64_t count, double fraction, int cap,
                            double *log_total)
{
    qsort(samples, (size_t)count, sizeof *samples, by_weight);
    float best = log_weight(samples);
    double total = 0, run = 0;
    for (int64_t i = 0; i < count; i++)
        total += expf(log_weight(&samples[i]) - best);
    *log_total = best + log(total);
    int64_t length = 0;
    while (length < count && run <= fraction * total && (cap == 0 || length < cap))
        run += expf(log_weight(&samples[length++]) - best);
    return length;
}

int64_t firn_samples_thin(firn_tilt_sample *samples, int64_t count, int most, float temperature,
                          double uniform)
{
    if (count <= most)
        return count;
    float best = -INFINITY;
    for (int64_t i = 0; i < count; i++)
        best = fmaxf(best, log_weight(&samples[i]));
    /* The chance of a sample is its weight over that at the cut, up to 1. Those add up to `most`.
     */
    float cut = INFINITY;
    for (int certain = -1;;) {
        int now = 0;
        double rest = 0;
        for (int64_t i = 0; i < count; i++) {
            float height = (log_weight(&samples[i]) - best) / temperature;
            now += height >= cut;
            rest += height >= cut ? 0 : expf(height);
        }
        if (now <= certain || now >= most || rest == 0)
            break;
        certain = now;
        cut = (float)log(rest / (most - certain));
    }
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++) {
        float log_chance = fminf((log_weight(&samples[i]) - best) / temperature - cut, 0);
        uniform += expf(log_chance);
        if (uniform < 1)
            continue;
        uniform -= 1;
        samples[kept] = samples[i];
        samples[kept++].boost -= log_chance;
    }
    return kept;
}
