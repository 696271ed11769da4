/* The significance rule, without sorting and in bounded memory.
 *
 * A histogram of the scores finds the bin in which the leading run ends, and finer ones resolve
 * that bin down to 4e-6. Scores are asked for once, unless too many of them matter to be held. */
#ifndef FIRN_CPU_SIGNIFICANCE_H
#define FIRN_CPU_SIGNIFICANCE_H

#include "cpu/setup/setup.h"

enum { FIRN_SELECTOR_BINS = 256 };

typedef struct {
    const firn_kernels *kernels;
    int capacity, count;
    float *depths, *weights;
    bool spilled; /* the list lacks scores that are in the histogram */

    float best;
    uint32_t first_step, end_step; /* the depths that still matter, as their bits */
    int bin_shift;
    double bin_weight[FIRN_SELECTOR_BINS];
    int64_t bin_count[FIRN_SELECTOR_BINS];
} firn_selector;

typedef struct {
    double fraction; /* the run must exceed this share of the total */
    int64_t cap;     /* on its length; 0 for none */
} firn_significance;

/* Gives all of a particle's scores to firn_selector_add, the same ones on every call. */
typedef void firn_sweep(void *context, firn_selector *selector);

void firn_selector_carve(const firn_kernels *kernels, int capacity, firn_carver *carver,
                         firn_selector *selector);

/* best is the highest of the scores. If it is not finite, nothing is selected. */
firn_selection firn_selector_select(firn_selector *selector, firn_significance rule, float best,
                                    firn_sweep *sweep, void *context);

/* Selects the scores that equal the best. */
firn_selection firn_select_best(float best);

/* For a sweep: whether scores of at most this value can still matter. */
bool firn_selector_wants(const firn_selector *selector, float highest);

void firn_selector_add(firn_selector *selector, const float *scores, int64_t count);

#endif
