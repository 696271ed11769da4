/* Newton's method for the terms of the CTF's phase, some of each particle and some of all.
 *
 * Each particle's own unknowns are eliminated, which leaves a system in the shared ones. */
#include "base/alloc.h"
#include "methods/ctf/linear.h"
#include "methods/ctf/micrograph.h"

enum { TERMS = FIRN_CTF_TERM_COUNT };

/* The root mean square of a particle's change of phase in one step. */
#define LARGEST_STEP_RAD 0.7

/* The terms that are fitted: first each particle's own, then the shared ones. */
typedef struct {
    int own_count, count;
    int term[TERMS];
} unknowns;

/* A particle's cost to second order, by unknown. */
typedef struct {
    double pull[TERMS], matrix[TERMS][TERMS];
    double signal; /* the curvature in a phase that all pixels share */
    /* The best own step is alone[] less the sum of coupling[s][] times shared step s. */
    double alone[TERMS], coupling[TERMS][TERMS];
    firn_ctf_values start;
    double step[TERMS];
} expansion;

/* The likelier errors come first, since each term is judged by what it adds to those before it. */
static unknowns list_unknowns(const firn_ctf_defocus_request *request)
{
    const int terms[TERMS] = {FIRN_CTF_DEFOCUS, FIRN_CTF_ASTIG_COS, FIRN_CTF_ASTIG_SIN,
                              FIRN_CTF_PHASE_DEG, FIRN_CTF_CS_MM};
    const firn_ctf_scope scopes[TERMS] = {request->defocus, request->astigmatism,
                                          request->astigmatism, request->phase_shift,
                                          request->spherical_aberration};
    unknowns list = {0};
    for (int t = 0; t < TERMS; t++)
        if (scopes[t] == FIRN_CTF_BY_PARTICLE)
            list.term[list.count++] = terms[t];
    list.own_count = list.count;
    for (int t = 0; t < TERMS; t++)
        if (scopes[t] == FIRN_CTF_BY_MICROGRAPH)
            list.term[list.count++] = terms[t];
    return list;
}

/* ---- One particle ---- */

/* Single precision within a tile, and double between tiles. */
static double sum_products(const float *a, const float *b, const float *c, int count)
{
    double total = 0;
    for (int first = 0; first < count; first += FIRN_TILE) {
        int end = first + FIRN_TILE < count ? first + FIRN_TILE : count;
        float sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int i = first; i < end; i++)
            sum += a[i] * b[i] * c[i];
        total += sum;
    }
    return total;
}

/* Gives the cost. Leaves in the observer's work its slope by C, negated, and its curvature. */
static double weigh_pixels(const firn_micrograph *m, firn_products products)
{
    const firn_observer *o = m->observer;
    float *rest = o->work[0], *curvature = o->work[1];
    double cost = 0;
#pragma omp simd reduction(+ : cost)
    for (int i = 0; i < o->count; i++) {
        float a = m->cross_weight[i] * products.cross[i],
              b = m->power_weight[i] * products.power[i];
        float c = o->sine[i];
        cost += c * (0.5f * b * c - a);
        rest[i] = a - b * c;
        curvature[i] = b * o->cosine[i] * o->cosine[i];
    }
    return cost;
}

/* The matrix is the expected one, which is never negative, scaled to the curvature that this
 * particle shows in its defocus. */
static void expand(const firn_micrograph *m, const unknowns *list, expansion *e)
{
    const firn_observer *o = m->observer;
    const float *defocus = o->basis[FIRN_CTF_DEFOCUS], *phase = o->basis[FIRN_CTF_PHASE_DEG];
    float *rest = o->work[0], *curvature = o->work[1];
    for (int u = 0; u < list->count; u++)
        e->pull[u] = sum_products(rest, o->cosine, o->basis[list->term[u]], o->count);
    for (int i = 0; i < o->count; i++)
        rest[i] *= o->sine[i];
    double expected = sum_products(curvature, defocus, defocus, o->count);
    double excess = sum_products(rest, defocus, defocus, o->count);
    double factor = expected > 0 ? fmax(0.5, 1 + excess / expected) : 0;
    e->signal = factor * sum_products(curvature, phase, phase, o->count) / pow(FIRN_RAD_PER_DEG, 2);
    for (int u = 0; u < list->count; u++)
        for (int v = 0; v <= u; v++)
            e->matrix[u][v] = e->matrix[v][u] =
                factor *
                sum_products(curvature, o->basis[list->term[u]], o->basis[list->term[v]], o->count);
}

static void add_prior(const firn_micrograph *m, const unknowns *list, double change_angstrom,
                      expansion *e)
{
    for (int u = 0; u < list->own_count; u++) {
        if (list->term[u] == FIRN_CTF_DEFOCUS) {
            e->pull[u] -= m->precision * (change_angstrom - m->centre_angstrom);
            e->matrix[u][u] += m->precision;
        }
    }
}

/* One particle's cost at some values and, unless e is NULL, its derivatives. */
static double evaluate_particle(const firn_micrograph *m, const unknowns *list,
                                firn_products products, const firn_ctf_values *values, expansion *e)
{
    double change_angstrom = values->of[FIRN_CTF_CHANGE];
    firn_observer_ctf(m->observer, values, true);
    double cost = weigh_pixels(m, products) + firn_prior_cost(m, change_angstrom);
    if (e) {
        expand(m, list, e);
        add_prior(m, list, change_angstrom, e);
    }
    return cost;
}

static firn_status evaluate(const firn_micrograph *m, const unknowns *list, double *cost,
                            expansion *expansions, firn_error *err)
{
    *cost = 0;
    for (int64_t p = 0; p < m->count; p++) {
        firn_products products;
        FIRN_TRY(firn_micrograph_products(m, p, &products, err));
        *cost += evaluate_particle(m, list, products, &m->values[p], &expansions[p]);
    }
    return FIRN_OK;
}

/* ---- The step ---- */

/* Adds what is left of a particle to the shared system, and gives the gain of its own step. */
static double eliminate(const unknowns *list, expansion *e, double *matrix, double *pull)
{
    int own = list->own_count, shared = list->count - own;
    double block[TERMS * TERMS];
    for (int u = 0; u < own * own; u++)
        block[u] = e->matrix[u / own][u % own];
    double gain = firn_solve_normal(own, block, e->pull, e->alone);
    for (int s = 0; s < shared; s++) {
        const double *row = e->matrix[own + s];
        firn_solve_normal(own, block, row, e->coupling[s]);
        pull[s] += e->pull[own + s];
        for (int u = 0; u < own; u++)
            pull[s] -= row[u] * e->alone[u];
        for (int t = 0; t <= s; t++) {
            matrix[s * shared + t] += row[own + t];
            for (int u = 0; u < own; u++)
                matrix[s * shared + t] -= row[u] * e->coupling[t][u];
        }
    }
    return gain;
}

static void plan_own_step(const unknowns *list, const double *shared_step, expansion *e)
{
    int own = list->own_count;
    double squares = 0;
    for (int u = 0; u < own * own; u++)
        squares += e->alone[u / own] * e->matrix[u / own][u % own] * e->alone[u % own];
    double share = squares > 0 ? fmin(1, LARGEST_STEP_RAD * sqrt(e->signal / squares)) : 0;
    for (int u = 0; u < list->count; u++) {
        e->step[u] = u < own ? share * e->alone[u] : shared_step[u - own];
        for (int s = 0; u < own && s < list->count - own; s++)
            e->step[u] -= e->coupling[s][u] * shared_step[s];
    }
}

/* Says whether the step promises enough to be worth taking. */
static bool plan_step(const firn_micrograph *m, const unknowns *list, expansion *expansions)
{
    double matrix[TERMS * TERMS] = {0}, pull[TERMS] = {0}, step[TERMS], own_gain = 0;
    for (int64_t p = 0; p < m->count; p++)
        own_gain += eliminate(list, &expansions[p], matrix, pull);
    double gain = firn_solve_normal(list->count - list->own_count, matrix, pull, step);
    for (int64_t p = 0; p < m->count; p++) {
        expansions[p].start = m->values[p];
        plan_own_step(list, step, &expansions[p]);
    }
    return gain > 0.005 || own_gain > 0.002 * (double)m->count;
}

static void take_step(firn_micrograph *m, const unknowns *list, const expansion *expansions,
                      double share)
{
    for (int64_t p = 0; p < m->count; p++) {
        m->values[p] = expansions[p].start;
        for (int u = 0; u < list->count; u++) {
            m->values[p].of[list->term[u]] += share * expansions[p].step[u];
            if (list->term[u] == FIRN_CTF_DEFOCUS)
                m->values[p].of[FIRN_CTF_CHANGE] += share * expansions[p].step[u];
        }
    }
}

static firn_status descend(firn_micrograph *m, expansion *expansions, firn_error *err)
{
    const firn_ctf_defocus_request *request = &m->observer->study->request->defocus;
    unknowns list = m->defoci_alone ? (unknowns){1, 1, {FIRN_CTF_DEFOCUS}} : list_unknowns(request);
    double cost = 0;
    FIRN_TRY(evaluate(m, &list, &cost, expansions, err));
    for (int n = 0; n < request->iteration_limit && plan_step(m, &list, expansions); n++) {
        double new_cost = INFINITY;
        for (int halvings = 0; halvings < 6 && !(new_cost < cost); halvings++) {
            take_step(m, &list, expansions, ldexp(1, -halvings));
            FIRN_TRY(evaluate(m, &list, &new_cost, expansions, err));
        }
        if (!(new_cost < cost)) {
            take_step(m, &list, expansions, 0);
            break;
        }
        cost = new_cost;
    }
    return FIRN_OK;
}

firn_status firn_phases_descend(firn_micrograph *micrograph, firn_error *err)
{
    expansion *expansions = NULL;
    FIRN_TRY(FIRN_ALLOCATE(expansions, micrograph->count, err));
    firn_status status = descend(micrograph, expansions, err);
    free(expansions);
    return status;
}

/* ---- What a descent has found ---- */

/* The shared unknowns or the own ones, as a list of their own. */
static unknowns part_of(const firn_ctf_defocus_request *request, bool own)
{
    unknowns list = list_unknowns(request), part = {0};
    for (int u = 0; u < list.count; u++)
        if ((u < list.own_count) == own)
            part.term[part.count++] = list.term[u];
    return part;
}

firn_blocks firn_phases_blocks(const firn_ctf_defocus_request *request, bool own)
{
    unknowns part = part_of(request, own);
    firn_blocks blocks = {0};
    for (int u = 0; u < part.count; u++) {
        int term = part.term[u] == FIRN_CTF_ASTIG_SIN ? FIRN_CTF_ASTIG_COS : part.term[u];
        blocks.block[u] = own && term == FIRN_CTF_DEFOCUS ? FIRN_UNTESTED : term;
        if (blocks.block[u] != FIRN_UNTESTED)
            blocks.count = part.count;
    }
    return blocks;
}

void firn_phases_set(const firn_ctf_defocus_request *request, bool own,
                     const firn_ctf_values *listed, const double *change, firn_ctf_values *values)
{
    unknowns part = part_of(request, own);
    for (int u = 0; u < part.count; u++) {
        values->of[part.term[u]] = listed->of[part.term[u]] + change[u];
        if (part.term[u] == FIRN_CTF_DEFOCUS)
            values->of[FIRN_CTF_CHANGE] = listed->of[FIRN_CTF_CHANGE] + change[u];
    }
}

/* Notes a particle's change in the shared terms or in its own, and adds what that has gained. */
static void record_change(const firn_micrograph *m, int64_t particle, firn_products products,
                          double cost, bool own, firn_estimate estimate)
{
    const firn_study *study = m->observer->study;
    const firn_ctf_values *listed = &study->values[m->ids[particle]];
    firn_ctf_values without = m->values[particle];
    unknowns part = part_of(&study->request->defocus, own);
    for (int u = 0; u < part.count; u++) {
        int term = part.term[u];
        estimate.change[u] = without.of[term] - listed->of[term];
        if (!own || term != FIRN_CTF_DEFOCUS)
            without.of[term] = listed->of[term];
    }
    *estimate.gain += evaluate_particle(m, NULL, products, &without, NULL) - cost;
}

firn_status firn_phases_record(firn_micrograph *micrograph, int64_t number,
                               const firn_estimates *shared, const firn_estimates *own,
                               firn_error *err)
{
    const firn_micrograph *m = micrograph;
    unknowns list = list_unknowns(&m->observer->study->request->defocus);
    for (int64_t p = 0; p < m->count && shared->unit_count + own->unit_count > 0; p++) {
        firn_products products;
        expansion e = {0};
        FIRN_TRY(firn_micrograph_products(m, p, &products, err));
        double cost = evaluate_particle(m, &list, products, &m->values[p], &e);
        if (shared->unit_count > 0) {
            double pull[TERMS] = {0};
            firn_estimate estimate = firn_estimate_of(shared, number);
            eliminate(&list, &e, estimate.matrix, pull);
            record_change(m, p, products, cost, false, estimate);
        }
        if (own->unit_count > 0) {
            firn_estimate estimate = firn_estimate_of(own, m->ids[p]);
            for (int u = 0; u < list.own_count * list.own_count; u++)
                estimate.matrix[u] = e.matrix[u / list.own_count][u % list.own_count];
            record_change(m, p, products, cost, true, estimate);
        }
    }
    return FIRN_OK;
}
