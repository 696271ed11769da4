/* A particle's cost as a function of its defocus, and what follows from such curves.
 *
 * A change d turns the CTF into C cos(u d) + D sin(u d), where u is the same all around a ring. So
 * one pass over the pixels, which sums four products in each ring, gives the whole curve. */
#include <string.h>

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

static curve flat_curve(const firn_observer *o)
{
    double range = o->study->request->defocus.range_angstrom;
    double step = fmin(50, 0.3 / o->ring_phase_rad[o->ring_count - 1]);
    int reach = (int)fmin(ceil(range / step), MOST_REACH);
    return (curve){.reach = reach, .count = 2 * reach + 1, .step_angstrom = range / reach};
}

/* The factors of cos(u d), sin(u d), cos(2 u d) and sin(2 u d). Gives the constant term. */
static double sum_rings(const firn_micrograph *m, firn_products products, float (*rings)[4])
{
    const firn_observer *o = m->observer;
    double constant = 0;
    memset(rings, 0, (size_t)o->ring_count * sizeof *rings);
    for (int i = 0; i < o->count; i++) {
        float c = o->sine[i], d = o->cosine[i], *ring = rings[o->ring[i]];
        float a = m->cross_weight[i] * products.cross[i],
              b = m->power_weight[i] * products.power[i];
        ring[0] -= a * c;
        ring[1] -= a * d;
        ring[2] += 0.25f * b * (c * c - d * d);
        ring[3] += 0.5f * b * c * d;
        constant += 0.25f * b * (c * c + d * d);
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

static firn_status trace(const firn_micrograph *m, int64_t particle, curve *out, firn_error *err)
{
    firn_observer *o = m->observer;
    firn_products products;
    FIRN_TRY(firn_micrograph_products(m, particle, &products, err));
    firn_observer_ctf(o, &m->values[particle], true);
    float rings[FIRN_MOST_RINGS][4], factors[4][FIRN_MOST_RINGS];
    float c[FIRN_MOST_RINGS], s[FIRN_MOST_RINGS], step_c[FIRN_MOST_RINGS], step_s[FIRN_MOST_RINGS];
    double constant = sum_rings(m, products, rings);
    *out = flat_curve(o);
    for (int r = 0; r < o->ring_count; r++) {
        float angle = o->ring_phase_rad[r] * (float)out->step_angstrom;
        for (int k = 0; k < 4; k++)
            factors[k][r] = rings[r][k];
        c[r] = 1, s[r] = 0, step_c[r] = cosf(angle), step_s[r] = sinf(angle);
    }
    for (int j = 0; j <= out->reach; j++) {
        float even = 0, odd = 0, even_square = 0, odd_square = 0;
#pragma omp simd reduction(+ : even, odd, even_square, odd_square)
        for (int r = 0; r < o->ring_count; r++) {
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
    return FIRN_OK;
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

static firn_status search_together(firn_micrograph *m, firn_error *err)
{
    curve all = flat_curve(m->observer), own;
    for (int64_t p = 0; p < m->count; p++) {
        FIRN_TRY(trace(m, p, &own, err));
        for (int j = 0; j < all.count; j++)
            all.cost[j] += own.cost[j];
    }
    for (int64_t p = 0; p < m->count; p++)
        move(&m->values[p], change_at(&all, best_point(&all)));
    return FIRN_OK;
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

firn_status firn_defocus_fit_centre(const firn_micrograph *micrograph, firn_estimate centre,
                                    firn_error *err)
{
    const firn_micrograph *m = micrograph;
    curve all = flat_curve(m->observer), own;
    for (int64_t p = 0; p < m->count; p++) {
        FIRN_TRY(trace(m, p, &own, err));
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
    return FIRN_OK;
}

static firn_status trace_posterior(const firn_micrograph *m, int64_t particle, curve *out,
                                   firn_error *err)
{
    FIRN_TRY(trace(m, particle, out, err));
    for (int j = 0; j < out->count; j++)
        out->cost[j] +=
            firn_prior_cost(m, m->values[particle].of[FIRN_CTF_CHANGE] + change_at(out, j));
    return FIRN_OK;
}

firn_status firn_defocus_search(firn_micrograph *micrograph, firn_error *err)
{
    if (micrograph->observer->study->request->defocus.defocus == FIRN_CTF_BY_MICROGRAPH)
        return search_together(micrograph, err);
    for (int64_t p = 0; p < micrograph->count; p++) {
        curve own;
        FIRN_TRY(trace_posterior(micrograph, p, &own, err));
        move(&micrograph->values[p], change_at(&own, best_point(&own)));
    }
    return FIRN_OK;
}

firn_status firn_defocus_average(firn_micrograph *micrograph, firn_error *err)
{
    for (int64_t p = 0; p < micrograph->count; p++) {
        curve own;
        FIRN_TRY(trace_posterior(micrograph, p, &own, err));
        double least = own.cost[best_point(&own)], weights = 0, changes = 0;
        for (int j = 0; j < own.count; j++) {
            double weight = exp(least - own.cost[j]);
            weights += weight;
            changes += weight * change_at(&own, j);
        }
        move(&micrograph->values[p], changes / weights);
    }
    return FIRN_OK;
}

/* ---- The prior's width ---- */

static double spread_at(int index)
{
    return 25 * exp2(index / 8.0);
}

/* context has a cost for each spread. */
static firn_status weigh_spreads(void *context, firn_observer *observer, int thread, int64_t item,
                                 firn_error *err)
{
    (void)thread;
    double *costs = context;
    firn_micrograph m;
    curve own;
    firn_status status =
        firn_micrograph_open(observer, observer->study->sample.ids + item, 1, &m, err);
    if (status == FIRN_OK)
        status = trace(&m, 0, &own, err);
    for (int i = 0; status == FIRN_OK && i < SPREAD_COUNT; i++) {
        double cost = marginal_cost(&own, -m.values[0].of[FIRN_CTF_CHANGE], pow(spread_at(i), -2));
#pragma omp atomic
        costs[i] += cost;
    }
    firn_micrograph_release(&m);
    return status;
}

firn_status firn_defocus_estimate_spread(firn_study *study, double *spread_angstrom,
                                         firn_error *err)
{
    double costs[SPREAD_COUNT] = {0};
    FIRN_TRY(
        firn_study_run_sample(study, (firn_pass){.visit = weigh_spreads, .context = costs}, err));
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
