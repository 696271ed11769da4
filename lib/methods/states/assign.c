/* The particles' shares from the states' maps.
 *
 * A particle's pose was found against the map of its own state. Its errors, and what another state
 * would change in it, are projected out, and each state gets a scale of its own. */
#include "methods/states/sorting.h"

/* The deviation of the prior on a particle's scale, which has the mean 1. */
#define SCALE_DEVIATION 0.3

static double plain_product(const float *products, int term, int other)
{
    return products[term > other ? firn_triangle_index(term, other)
                                 : firn_triangle_index(other, term)];
}

/* Of the mean plus one term less another. */
static double scale_of(const float *products, int added, int taken)
{
    const double precision = 1 / (SCALE_DEVIATION * SCALE_DEVIATION);
    const int terms[] = {FIRN_TERM_MEAN, added, taken}, signs[] = {1, 1, -1};
    double cross = precision, square = precision;
    for (int i = 0; i < 3; i++) {
        cross += signs[i] * plain_product(products, terms[i], FIRN_TERM_IMAGE);
        for (int j = 0; j < 3; j++)
            square += signs[i] * signs[j] * plain_product(products, terms[i], terms[j]);
    }
    return cross / square;
}

/* The maps are the states, and the mean is the particle's own. The coarse slice of a state less
 * that of the own is a good one of their difference. */
static void score(void *context, const float *products, int64_t id)
{
    const firn_sorting *sorting = context;
    firn_sorted_particle *particle = &sorting->particles[id];
    const double precision = 1 / (SCALE_DEVIATION * SCALE_DEVIATION);
    const int image = -1, own = particle->state, count = sorting->state_count;
    firn_projected p;
    firn_project_out_pose(products, count, &p);
    double whole = products[firn_triangle_index(FIRN_TERM_MEAN, FIRN_TERM_MEAN)];
    double blur = products[firn_triangle_index(FIRN_TERM_BLUR, FIRN_TERM_BLUR)];
    double mixed = products[firn_triangle_index(FIRN_TERM_BLUR, FIRN_TERM_MEAN)];
    double power = fmax(whole - mixed * mixed / fmax(blur, 1e-30), 0); /* what a blur leaves */
    double scores[FIRN_MOST_STATES], best = -INFINITY, total = 0;
    for (int s = 0; s < count; s++) {
        double overlap = 1 + p.fits[1 + s][0] - p.fits[1 + own][0];
        double cross = overlap * p.fits[0][0] * power + firn_projected_product(&p, s, image) -
                       firn_projected_product(&p, own, image) + precision;
        double square = overlap * overlap * power + firn_projected_product(&p, s, s) -
                        2 * firn_projected_product(&p, s, own) +
                        firn_projected_product(&p, own, own) + precision;
        scores[s] = cross * fabs(cross) / (2 * square) - log(square) / 2 +
                    log(sorting->states[s].particle_count + 1);
        int term = FIRN_TERMS_WITH_MEAN + s;
        if (scores[s] > best)
            particle->scale = (float)fmax(0, scale_of(products, term, FIRN_TERMS_WITH_MEAN + own));
        best = fmax(best, scores[s]);
    }
    for (int s = 0; s < count; s++)
        total += scores[s] = exp(scores[s] - best);
    for (int s = 0; s < count; s++)
        particle->shares[s] = (float)(scores[s] / total);
}

static firn_status score_group(firn_sorting *sorting, int state, int half, bool with_junk,
                               firn_error *err)
{
    int other = 1 - half;
    firn_posed_terms terms =
        firn_aligned_terms(sorting->input.set, sorting->input.last_shell,
                           &sorting->fine[2 * state + other], &sorting->coarse[other], 0, 1);
    terms.map_count = sorting->state_count;
    for (int s = 0; s < sorting->state_count; s++)
        terms.maps[s] = firn_spectrum_in(&sorting->coarse[2 * s + other], 0);
    firn_group_visit visit = {state, half, with_junk, score, sorting};
    return firn_sorting_visit(sorting, &terms, &visit, err);
}

/* A state's map then takes the strength of its particles. */
static void normalise_scales(firn_sorting *sorting, int half)
{
    double sums[FIRN_MOST_STATES] = {0}, weights[FIRN_MOST_STATES] = {0};
    for (int64_t id = 0; id < sorting->particle_count; id++) {
        const firn_sorted_particle *p = &sorting->particles[id];
        double weight = sorting->input.half_of[id] == half ? 1 - p->junk : 0;
        sums[p->state] += weight * p->scale;
        weights[p->state] += weight;
    }
    for (int64_t id = 0; id < sorting->particle_count; id++) {
        firn_sorted_particle *p = &sorting->particles[id];
        if (sorting->input.half_of[id] == half && sums[p->state] > 0)
            p->scale *= (float)(weights[p->state] / sums[p->state]);
    }
}

firn_status firn_sorting_assign(firn_sorting *sorting, int half, bool with_junk, double *moved,
                                firn_error *err)
{
    for (int state = 0; state < sorting->state_count; state++)
        FIRN_TRY(score_group(sorting, state, half, with_junk, err));
    for (int64_t id = 0; id < sorting->particle_count; id++) {
        const firn_sorted_particle *particle = &sorting->particles[id];
        int likeliest = firn_likeliest_state(sorting, particle);
        moved[likeliest] += likeliest != particle->state && !firn_is_junk(particle);
        moved[particle->state] += likeliest != particle->state && !firn_is_junk(particle);
    }
    firn_sorting_count(sorting);
    normalise_scales(sorting, half);
    return FIRN_OK;
}
