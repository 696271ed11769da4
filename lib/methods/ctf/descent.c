/* Newton's method for the terms of the CTF's phase, some of each particle and some of all.
 *
 * Each particle's own unknowns are eliminated, which leaves a system in the shared ones. */
#include "base/alloc.h"
#include "methods/ctf/micrograph.h"
#include "methods/linear.h"

enum { TERMS = FIRN_CTF_TERM_COUNT, MOST_HALVINGS = 6 };

_Static_assert((int)TERMS == FIRN_PHASE_TERM_COUNT, "a value has the place of its term");

/* The root mean square of a particle's change of phase in one step. */
#define LARGEST_STEP_RAD 0.7

/* The terms that are fitted: first each particle's own, then the shared ones. */
typedef struct {
    int own_count, count;
    int term[TERMS];
    double unit[TERMS]; /* by term: its size for one unit of the particle's value */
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

/* With their units for the group that the study is focused on. */
static unknowns unknowns_of(const firn_study *study, bool defoci_alone)
{
    unknowns list = defoci_alone ? (unknowns){1, 1, .term = {FIRN_CTF_DEFOCUS}}
                                 : list_unknowns(&study->request->defocus);
    double voltage_kv = study->pixels.optics->voltage_kv;
    list.unit[FIRN_CTF_PHASE_DEG] = FIRN_RAD_PER_DEG;
    for (int t = FIRN_CTF_DEFOCUS; t <= FIRN_CTF_ASTIG_SIN; t++)
        list.unit[t] = FIRN_PI * firn_wavelength_angstrom(voltage_kv);
    list.unit[FIRN_CTF_CS_MM] = firn_ctf_quartic(voltage_kv, 1);
    return list;
}

/* The matrix is the expected one, which is never negative, scaled to the curvature that this
 * particle shows in its defocus. */
static void expand(const double *sums, const unknowns *list, expansion *e)
{
    double expected = sums[firn_phase_matrix_sum(FIRN_CTF_DEFOCUS, FIRN_CTF_DEFOCUS)];
    double factor = expected > 0 ? fmax(0.5, 1 + sums[FIRN_PHASE_EXCESS] / expected) : 0;
    e->signal = factor * sums[firn_phase_matrix_sum(FIRN_CTF_PHASE_DEG, FIRN_CTF_PHASE_DEG)];
    for (int u = 0; u < list->count; u++) {
        int t = list->term[u];
        e->pull[u] = list->unit[t] * sums[FIRN_PHASE_PULL + t];
        for (int v = 0; v <= u; v++) {
            int s = list->term[v];
            double sum = sums[s < t ? firn_phase_matrix_sum(t, s) : firn_phase_matrix_sum(s, t)];
            e->matrix[u][v] = e->matrix[v][u] = factor * list->unit[t] * list->unit[s] * sum;
        }
    }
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

/* Gives a particle's cost and fills in its derivatives, from phase sums at its present values. */
static double evaluate(const firn_micrograph *m, const unknowns *list, int particle, expansion *e)
{
    double change_angstrom = m->values[particle].of[FIRN_CTF_CHANGE];
    expand(m->phase_sums[particle].of, list, e);
    add_prior(m, list, change_angstrom, e);
    return m->phase_sums[particle].of[FIRN_PHASE_COST] + firn_prior_cost(m, change_angstrom);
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
    for (int p = 0; p < m->count; p++)
        own_gain += eliminate(list, &expansions[p], matrix, pull);
    double gain = firn_solve_normal(list->count - list->own_count, matrix, pull, step);
    for (int p = 0; p < m->count; p++) {
        expansions[p].start = m->values[p];
        plan_own_step(list, step, &expansions[p]);
    }
    return gain > 0.005 || own_gain > 0.002 * (double)m->count;
}

static void take_step(const firn_micrograph *m, const unknowns *list, const expansion *expansions,
                      double share)
{
    for (int p = 0; p < m->count; p++) {
        m->values[p] = expansions[p].start;
        for (int u = 0; u < list->count; u++) {
            m->values[p].of[list->term[u]] += share * expansions[p].step[u];
            if (list->term[u] == FIRN_CTF_DEFOCUS)
                m->values[p].of[FIRN_CTF_CHANGE] += share * expansions[p].step[u];
        }
    }
}

/* Where a micrograph stands. */
typedef struct {
    bool started, ended;
    int steps, halvings;
    double cost; /* at the start of the step that is being tried */
} descent;

/* Judges the present values, and moves on to the next ones to try. */
static void advance(const firn_micrograph *m, const unknowns *list, expansion *expansions,
                    descent *d)
{
    double cost = 0;
    for (int p = 0; p < m->count; p++)
        cost += evaluate(m, list, p, &expansions[p]);
    if (d->started && !(cost < d->cost)) {
        d->ended = ++d->halvings == MOST_HALVINGS;
        take_step(m, list, expansions, d->ended ? 0 : ldexp(1, -d->halvings));
        return;
    }
    *d = (descent){.started = true, .steps = d->steps + d->started, .cost = cost};
    d->ended =
        d->steps >= m->study->request->defocus.iteration_limit || !plan_step(m, list, expansions);
    if (!d->ended)
        take_step(m, list, expansions, 1);
}

static firn_status descend(firn_micrograph_batch *batch, const unknowns *list,
                           expansion *expansions, descent *descents, firn_error *err)
{
    for (int going = 1; going > 0;) {
        FIRN_TRY(firn_batch_sum(batch, FIRN_PHASE_SUMS, batch->values, err));
        going = 0;
#pragma omp parallel for schedule(dynamic) reduction(+ : going)
        for (int i = 0; i < batch->micrograph_count; i++) {
            const firn_micrograph *m = &batch->micrographs[i];
            if (!descents[i].ended)
                advance(m, list, expansions + m->first, &descents[i]);
            going += !descents[i].ended;
        }
    }
    return FIRN_OK;
}

firn_status firn_phases_descend(firn_micrograph_batch *batch, bool defoci_alone, firn_error *err)
{
    unknowns list = unknowns_of(batch->study, defoci_alone);
    expansion *expansions = NULL;
    descent *descents = NULL;
    FIRN_TRY(FIRN_ALLOCATE(expansions, batch->count, err));
    firn_status status = FIRN_ALLOCATE(descents, batch->micrograph_count, err);
    if (status == FIRN_OK)
        status = descend(batch, &list, expansions, descents, err);
    free(descents);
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

static firn_estimate estimate_for(const firn_estimates *estimates, bool own,
                                  const firn_micrograph *m, int particle)
{
    return firn_estimate_of(estimates, own ? m->ids[particle] : m->number);
}

/* Notes the curvatures, and takes the present costs from the gains. */
static void record_minimum(const firn_micrograph *m, const unknowns *list,
                           const firn_estimates *shared, const firn_estimates *own)
{
    for (int p = 0; p < m->count; p++) {
        expansion e = {0};
        evaluate(m, list, p, &e);
        if (shared->unit_count > 0) {
            double pull[TERMS] = {0};
            firn_estimate estimate = estimate_for(shared, false, m, p);
            eliminate(list, &e, estimate.matrix, pull);
            *estimate.gain -= m->phase_sums[p].of[FIRN_PHASE_COST];
        }
        if (own->unit_count > 0) {
            firn_estimate estimate = estimate_for(own, true, m, p);
            for (int u = 0; u < list->own_count * list->own_count; u++)
                estimate.matrix[u] = e.matrix[u / list->own_count][u % list->own_count];
            *estimate.gain -= m->phase_sums[p].of[FIRN_PHASE_COST];
        }
    }
}

/* Notes the changes in the shared terms or in the own, and adds the costs without them to the
 * gains. `without` is room for each particle's values. */
static firn_status record_changes(firn_micrograph_batch *batch, bool own,
                                  const firn_estimates *estimates, firn_ctf_values *without,
                                  firn_error *err)
{
    const firn_study *study = batch->study;
    const firn_micrograph *end = batch->micrographs + batch->micrograph_count;
    unknowns part = part_of(&study->request->defocus, own);
    for (const firn_micrograph *m = batch->micrographs; m < end; m++) {
        for (int p = 0; p < m->count; p++) {
            const firn_ctf_values *listed = &study->values[m->ids[p]];
            double *change = estimate_for(estimates, own, m, p).change;
            without[m->first + p] = m->values[p];
            for (int u = 0; u < part.count; u++) {
                int term = part.term[u];
                change[u] = m->values[p].of[term] - listed->of[term];
                if (!own || term != FIRN_CTF_DEFOCUS)
                    without[m->first + p].of[term] = listed->of[term];
            }
        }
    }
    FIRN_TRY(firn_batch_sum(batch, FIRN_PHASE_SUMS, without, err));
    for (const firn_micrograph *m = batch->micrographs; m < end; m++)
        for (int p = 0; p < m->count; p++)
            *estimate_for(estimates, own, m, p).gain += m->phase_sums[p].of[FIRN_PHASE_COST];
    return FIRN_OK;
}

firn_status firn_phases_record(firn_micrograph_batch *batch, const firn_estimates *shared,
                               const firn_estimates *own, firn_error *err)
{
    if (shared->unit_count + own->unit_count == 0)
        return FIRN_OK;
    unknowns list = unknowns_of(batch->study, false);
    FIRN_TRY(firn_batch_sum(batch, FIRN_PHASE_SUMS, batch->values, err));
#pragma omp parallel for schedule(dynamic)
    for (int m = 0; m < batch->micrograph_count; m++)
        record_minimum(&batch->micrographs[m], &list, shared, own);
    firn_ctf_values *without = NULL;
    firn_status status = FIRN_ALLOCATE(without, batch->count, err);
    if (status == FIRN_OK && shared->unit_count > 0)
        status = record_changes(batch, false, shared, without, err);
    if (status == FIRN_OK && own->unit_count > 0)
        status = record_changes(batch, true, own, without, err);
    free(without);
    return status;
}
