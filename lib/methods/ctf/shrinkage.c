#include "methods/ctf/shrinkage.h"

#include <math.h>

#include "base/alloc.h"

/* Costs take the poses and the half maps as exact, so chance gains a little more than they allow.
 */
#define OVERCONFIDENCE 1.2

enum { WIDTH_COUNT = 36, SHARE_COUNT = 8, MOST_SAMPLED_UNITS = 50000 };

/* What one unit's fit says about one block. */
typedef struct {
    double depth; /* the cost at the listed values, if it were the parabola at its minimum */
    double gain;  /* the same, but no more than was gained: a side minimum is narrow, not deep */
    double precision; /* of each of the block's unknowns */
    int count;
} finding;

typedef struct {
    double share, variance; /* of the units with a true error, and of that error */
} prior;

/* ---- Units ---- */

static size_t unit_length(const firn_estimates *estimates)
{
    size_t count = (size_t)estimates->unknowns.count;
    return count > 0 ? 1 + count * (count + 2) : 0;
}

size_t firn_estimates_length(const firn_estimates *estimates)
{
    return (size_t)estimates->unit_count * unit_length(estimates);
}

firn_status firn_estimates_create(firn_blocks unknowns, int64_t unit_count, firn_estimates *out,
                                  firn_error *err)
{
    *out = (firn_estimates){unknowns, unknowns.count > 0 ? unit_count : 0, NULL};
    return FIRN_ALLOCATE(out->numbers, (int64_t)firn_estimates_length(out) + 1, err);
}

firn_estimate firn_estimate_of(const firn_estimates *estimates, int64_t unit)
{
    double *gain = estimates->numbers + (size_t)unit * unit_length(estimates);
    size_t count = (size_t)estimates->unknowns.count;
    return (firn_estimate){gain, gain + 1, .kept = gain + 1 + count,
                           .matrix = gain + 1 + 2 * count};
}

/* Until the end, `kept` holds the change in standard deviations, each unknown's beyond what those
 * before it explain. These are independent, so each block can be shrunk by itself. */
static void standardise(int count, firn_estimate unit)
{
    firn_triangle lower;
    firn_factorise(count, unit.matrix, lower);
    for (int i = 0; i < count; i++) {
        unit.kept[i] = 0;
        for (int j = i; j < count; j++)
            unit.kept[i] += lower[j][i] * unit.change[j];
    }
}

static void restore_units(int count, firn_estimate unit)
{
    firn_triangle lower;
    firn_factorise(count, unit.matrix, lower);
    firn_solve_transposed(count, lower, unit.kept);
}

static finding find(const firn_blocks *unknowns, int block, firn_estimate unit)
{
    firn_triangle lower;
    firn_factorise(unknowns->count, unit.matrix, lower);
    finding found = {0};
    for (int i = 0; i < unknowns->count; i++) {
        if (unknowns->block[i] != block || lower[i][i] == 0)
            continue;
        found.depth += unit.kept[i] * unit.kept[i] / 2 / OVERCONFIDENCE;
        found.precision += lower[i][i] * lower[i][i] / OVERCONFIDENCE;
        found.count++;
    }
    found.precision /= fmax(found.count, 1);
    found.gain = fmin(found.depth, *unit.gain / OVERCONFIDENCE);
    return found;
}

/* ---- The prior ---- */

/* The logarithm of the likelihood with a true error of that variance, over that without. */
static double evidence_of(const finding *found, double variance)
{
    double widening = 1 + variance * found->precision;
    return found->gain - found->depth / widening - found->count * log(widening) / 2;
}

/* log(1 - share + share exp(evidence)) */
static double mix(double share, double evidence)
{
    if (share == 1)
        return evidence;
    return evidence > 0 ? evidence + log(share + (1 - share) * exp(-evidence))
                        : log1p(share * expm1(evidence));
}

static prior likeliest_prior(const finding *findings, int64_t count)
{
    int64_t stride = 1 + count / MOST_SAMPLED_UNITS;
    double sharpest = 0, most = FIRN_LEAST_EVIDENCE;
    for (int64_t unit = 0; unit < count; unit++)
        sharpest = fmax(sharpest, findings[unit].precision);
    prior best = {0};
    for (int w = 0; sharpest > 0 && w < WIDTH_COUNT; w++) {
        double variance = ldexp(1, w - 3) / sharpest, sums[SHARE_COUNT] = {0};
        for (int64_t unit = 0; unit < count; unit += stride) {
            double evidence = evidence_of(&findings[unit], variance);
            for (int s = 0; s < SHARE_COUNT; s++)
                sums[s] += mix(ldexp(1, -2 * s), evidence);
        }
        for (int s = 0; s < SHARE_COUNT; s++) {
            if (sums[s] > most) {
                most = sums[s];
                best = (prior){ldexp(1, -2 * s), variance};
            }
        }
    }
    return best;
}

/* The posterior's mean, as a share of the fitted change. A variance that comes from few numbers
 * is trusted less, as in the estimator of James and Stein: one or two are not shrunk at all. */
static double share_to_keep(const finding *found, prior chosen, int64_t unit_count)
{
    if (chosen.share == 0)
        return 0;
    double evidence = evidence_of(found, chosen.variance);
    double is_real = chosen.share * exp(evidence - mix(chosen.share, evidence));
    double trust = 1 - 2 / fmax(2, chosen.share * (double)unit_count * found->count);
    return is_real * (1 - trust / (1 + chosen.variance * found->precision));
}

static void shrink_block(const firn_estimates *estimates, int block, finding *findings)
{
    const firn_blocks *unknowns = &estimates->unknowns;
    for (int64_t unit = 0; unit < estimates->unit_count; unit++)
        findings[unit] = find(unknowns, block, firn_estimate_of(estimates, unit));
    prior chosen = likeliest_prior(findings, estimates->unit_count);
    for (int64_t unit = 0; unit < estimates->unit_count; unit++) {
        double share = share_to_keep(&findings[unit], chosen, estimates->unit_count);
        for (int i = 0; i < unknowns->count; i++)
            if (unknowns->block[i] == block)
                firn_estimate_of(estimates, unit).kept[i] *= share;
    }
}

firn_status firn_estimates_shrink(const firn_estimates *estimates, firn_error *err)
{
    const firn_blocks *unknowns = &estimates->unknowns;
    finding *findings = NULL;
    FIRN_TRY(FIRN_ALLOCATE(findings, estimates->unit_count + 1, err));
    for (int64_t unit = 0; unit < estimates->unit_count; unit++)
        standardise(unknowns->count, firn_estimate_of(estimates, unit));
    bool shrunk[FIRN_MOST_UNKNOWNS] = {false};
    for (int i = 0; i < unknowns->count; i++) {
        int block = unknowns->block[i];
        if (block == FIRN_UNTESTED || shrunk[block])
            continue;
        shrink_block(estimates, block, findings);
        shrunk[block] = true;
    }
    for (int64_t unit = 0; unit < estimates->unit_count; unit++)
        restore_units(unknowns->count, firn_estimate_of(estimates, unit));
    free(findings);
    return FIRN_OK;
}
