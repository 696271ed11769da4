/* A particle's cost as a function of its defocus, and what follows from such curves.
 *
 * A change d turns the CTF into C cos(u d) + D sin(u d), where u is the same all around a ring. So
 * one pass over the pixels, which sums five products in each ring, gives the whole curve. */
#include "methods/ctf/micrograph.h"
#include "methods/ctf/pass.h"

enum { MOST_REACH = 200, MOST_POINTS = 2 * MOST_REACH + 1, SPREAD_COUNT = 50 };

/* Of the particles' signal strengths about their mean, from ice, damage and errors of pose. */
#define SCALE_DEVIATION 0.2

/* Point j is a change of (j - reach) steps. */
typedef struct {
    int reach, count;
    double step_angstrom;
    double cost[MOST_POINTS];
} curve;

static double change_at(const curve *c, int point)
{
    return (point - c->reach) * c->step_angstrom;
}

static curve flat_curve(const firn_study *study)
{
    double range = study->request->defocus.range_angstrom;
    double step = fmin(50, 0.3 / study->pixels.ring_phase_rad[study->pixels.ring_count - 1]);
    int reach = (int)fmin(ceil(range / step), MOST_REACH);
    return (curve){.reach = reach, .count = 2 * reach + 1, .step_angstrom = range / reach};
}

/* The factors of cos(u d), sin(u d), cos(2 u d) and sin(2 u d). Gives the constant term. */
static double factorise_rings(const firn_micrograph *m, int particle,
                              float (*factors)[FIRN_MOST_RINGS])
{
    const float *sums[FIRN_RING_SUM_COUNT];
    double constant = 0;
    for (int k = 0; k < FIRN_RING_SUM_COUNT; k++)
        sums[k] = firn_ring_sums_of(m, particle, k);
    for (int r = 0; r < m->study->pixels.ring_count; r++) {
        float power = sums[FIRN_RING_POWER][r], turned_power = sums[FIRN_RING_TURNED_POWER][r];
        factors[0][r] = -sums[FIRN_RING_CROSS][r];
        factors[1][r] = -sums[FIRN_RING_TURNED_CROSS][r];
        factors[2][r] = 0.25f * (power - turned_power);
        factors[3][r] = 0.5f * sums[FIRN_RING_MIXED_POWER][r];
        constant += 0.25f * (power + turned_power);
    }
    return constant;
}

/* The cost is linear s + square s^2 at a strength s of the signal, and this is its least value
 * under a prior. At poor resolution, a stronger particle would otherwise pass for a higher defocus.
 */
static double cost_at_best_scale(double linear, double square)
{
    double precision = 1 / (SCALE_DEVIATION * SCALE_DEVIATION);
    double scale = fmax(0, (precision - linear) / (precision + 2 * square));
    return (linear + square * scale) * scale + precision * (scale - 1) * (scale - 1) / 2;
}

/* About the values of the particle's ring sums. */
static void trace(const firn_micrograph *m, int particle, curve *out)
{
    const firn_group_pixels *pixels = &m->study->pixels;
    float factors[4][FIRN_MOST_RINGS];
    float c[FIRN_MOST_RINGS], s[FIRN_MOST_RINGS], step_c[FIRN_MOST_RINGS], step_s[FIRN_MOST_RINGS];
    double constant = factorise_rings(m, particle, factors);
    *out = flat_curve(m->study);
    for (int r = 0; r < pixels->ring_count; r++) {
        float angle = pixels->ring_phase_rad[r] * (float)out->step_angstrom;
        c[r] = 1, s[r] = 0, step_c[r] = cosf(angle), step_s[r] = sinf(angle);
    }
    for (int j = 0; j <= out->reach; j++) {
        float even = 0, odd = 0, even_square = 0, odd_square = 0;
#pragma omp simd reduction(+ : even, odd, even_square, odd_square)
        for (int r = 0; r < pixels->ring_count; r++) {
            float x = c[r], y = s[r];
            even += factors[0][r] * x;
            odd += factors[1][r] * y;
            even_square += factors[2][r] * (x * x - y * y);
            odd_square += factors[3][r] * 2 * x * y;
            c[r] = x * step_c[r] - y * step_s[r];
            s[r] = y * step_c[r] + x * step_s[r];
        }
        out->cost[out->reach + j] =
            cost_at_best_scale(even + odd, constant + even_square + odd_square);
        out->cost[out->reach - j] =
            cost_at_best_scale(even - odd, constant + even_square - odd_square);
    }
}

/* The middle, unless another is better. */
static int best_point(const curve *c)
{
    int best = c->reach;
    for (int j = 0; j < c->count; j++)
        if (c->cost[j] < c->cost[best])
            best = j;
    return best;
}

/* Minus the logarithm of the curve's likelihood, averaged over a normal prior on its changes. */
static double marginal_cost(const curve *c, double mean_angstrom, double precision)
{
    double least = INFINITY, sum = 0, prior_sum = 0, prior[MOST_POINTS];
    for (int j = 0; j < c->count; j++) {
        prior[j] = precision * pow(change_at(c, j) - mean_angstrom, 2) / 2;
        least = fmin(least, c->cost[j] + prior[j]);
    }
    for (int j = 0; j < c->count; j++) {
        sum += c->cost[j] + prior[j] < least + 15 ? exp(least - c->cost[j] - prior[j]) : 0;
        prior_sum += prior[j] < 15 ? exp(-prior[j]) : 0;
    }
    return least - log(sum / fmax(prior_sum, 0.5));
}

static void move(firn_ctf_values *values, double change_angstrom)
{
    values->of[FIRN_CTF_DEFOCUS] += change_angstrom;
    values->of[FIRN_CTF_CHANGE] += change_angstrom;
}

/* ---- A micrograph ---- */

static void search_together(const firn_micrograph *m)
{
    curve all = flat_curve(m->study), own;
    for (int p = 0; p < m->count; p++) {
        trace(m, p, &own);
        for (int j = 0; j < all.count; j++)
            all.cost[j] += own.cost[j];
    }
    for (int p = 0; p < m->count; p++)
        move(&m->values[p], change_at(&all, best_point(&all)));
}

/* Adds to all->cost[j] the marginal cost under a prior whose centre is all's change j. */
static void add_marginals(const curve *own, double change_angstrom, double precision, curve *all)
{
    double likelihood[MOST_POINTS] = {0}, prior[MOST_POINTS] = {0},
           least = own->cost[best_point(own)];
    int width = (int)fmin(4 / sqrt(precision) / own->step_angstrom, own->reach);
    int shift = (int)round(change_angstrom / own->step_angstrom);
    for (int j = 0; j < own->count; j++)
        likelihood[j] = exp(least - own->cost[j]);
    for (int k = -width; k <= width; k++)
        prior[k + width] = exp(-precision * pow(k * own->step_angstrom, 2) / 2);
    for (int j = 0; j < all->count; j++) {
        int first = j - shift - width, from = first < 0 ? 0 : first;
        int end = first + 2 * width < own->count ? first + 2 * width + 1 : own->count;
        double sum = 1e-6; /* one stray particle does not move a micrograph */
#pragma omp simd reduction(+ : sum)
        for (int k = from; k < end; k++)
            sum += likelihood[k] * prior[k - first];
        all->cost[j] -= log(sum);
    }
}

static void fit_centre(const firn_micrograph *m, firn_estimate centre)
{
    curve all = flat_curve(m->study), own;
    for (int p = 0; p < m->count; p++) {
        trace(m, p, &own);
        add_marginals(&own, m->values[p].of[FIRN_CTF_CHANGE], m->precision, &all);
    }
    /* The parabola through the best point and its neighbours. */
    int best = best_point(&all), middle = (int)fmax(1, fmin(best, all.count - 2));
    const double *near = all.cost + middle;
    double slope = (near[1] - near[-1]) / 2, bend = near[1] - 2 * near[0] + near[-1];
    double steps = middle == best && bend > 0 ? -slope / bend : 0;
    double change = change_at(&all, best) + steps * all.step_angstrom;
    *centre.change = change;
    *centre.gain = all.cost[all.reach] - all.cost[best] - slope * steps / 2;
    *centre.matrix = fmax(bend / pow(all.step_angstrom, 2),
                          best != all.reach ? 2 * *centre.gain / (change * change) : 0);
}

static void trace_posterior(const firn_micrograph *m, int particle, curve *out)
{
    trace(m, particle, out);
    for (int j = 0; j < out->count; j++)
        out->cost[j] +=
            firn_prior_cost(m, m->values[particle].of[FIRN_CTF_CHANGE] + change_at(out, j));
}

static void search_each(const firn_micrograph *m)
{
    for (int p = 0; p < m->count; p++) {
        curve own;
        trace_posterior(m, p, &own);
        move(&m->values[p], change_at(&own, best_point(&own)));
    }
}

static void average_each(const firn_micrograph *m)
{
    for (int p = 0; p < m->count; p++) {
        curve own;
        trace_posterior(m, p, &own);
        double least = own.cost[best_point(&own)], weights = 0, changes = 0;
        for (int j = 0; j < own.count; j++) {
            double weight = exp(least - own.cost[j]);
            weights += weight;
            changes += weight * change_at(&own, j);
        }
        move(&m->values[p], changes / weights);
    }
}

/* ---- A batch ---- */

firn_status firn_defocus_fit_centres(firn_micrograph_batch *batch, const firn_estimates *centres,
                                     firn_error *err)
{
    FIRN_TRY(firn_batch_sum(batch, FIRN_RING_SUMS, batch->values, err));
#pragma omp parallel for schedule(dynamic)
    for (int m = 0; m < batch->micrograph_count; m++)
        fit_centre(&batch->micrographs[m], firn_estimate_of(centres, batch->micrographs[m].number));
    return FIRN_OK;
}

static firn_status move_defoci(firn_micrograph_batch *batch,
                               void (*move_micrograph)(const firn_micrograph *), firn_error *err)
{
    FIRN_TRY(firn_batch_sum(batch, FIRN_RING_SUMS, batch->values, err));
#pragma omp parallel for schedule(dynamic)
    for (int m = 0; m < batch->micrograph_count; m++)
        move_micrograph(&batch->micrographs[m]);
    return FIRN_OK;
}

firn_status firn_defocus_search(firn_micrograph_batch *batch, firn_error *err)
{
    bool together = batch->study->request->defocus.defocus == FIRN_CTF_BY_MICROGRAPH;
    return move_defoci(batch, together ? search_together : search_each, err);
}

firn_status firn_defocus_average(firn_micrograph_batch *batch, firn_error *err)
{
    return move_defoci(batch, average_each, err);
}

/* ---- The prior's width ---- */

static double spread_at(int index)
{
    return 25 * exp2(index / 8.0);
}

/* context has a cost for each spread, and each particle stands alone. */
static firn_status weigh_spreads(void *context, firn_micrograph_batch *batch, firn_error *err)
{
    double *costs = context;
    FIRN_TRY(firn_batch_sum(batch, FIRN_RING_SUMS, batch->values, err));
#pragma omp parallel for reduction(+ : costs[:SPREAD_COUNT])
    for (int p = 0; p < batch->count; p++) {
        curve own;
        trace(&batch->micrographs[p], 0, &own);
        for (int i = 0; i < SPREAD_COUNT; i++)
            costs[i] +=
                marginal_cost(&own, -batch->values[p].of[FIRN_CTF_CHANGE], pow(spread_at(i), -2));
    }
    return FIRN_OK;
}

firn_status firn_defocus_estimate_spread(firn_study *study, double *spread_angstrom,
                                         firn_error *err)
{
    double costs[SPREAD_COUNT] = {0};
    firn_batch_task task = {study, &study->sample, .fit = weigh_spreads, .context = costs};
    FIRN_TRY(firn_study_run_sample(study, (firn_pass){.visit = firn_batch_visit, .context = &task},
                                   err));
    study->input->team->sum(study->input->team, costs, SPREAD_COUNT);
    /* The narrowest that fits about as well as the best, for data that say little; and the
     * narrowest of all unless there is evidence against it. */
    double least = INFINITY;
    for (int i = 0; i < SPREAD_COUNT; i++)
        least = fmin(least, costs[i]);
    int chosen = 0;
    while (costs[0] > least + FIRN_LEAST_EVIDENCE && costs[chosen] > least + 1)
        chosen++;
    *spread_angstrom = spread_at(chosen);
    return FIRN_OK;
}
