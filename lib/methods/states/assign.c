/* The particles' shares from the states' maps.
 *
 * A particle's pose was found against the map of its own state. Its errors, and what another state
 * would change in it, are projected out, and each state gets a scale of its own. */
#include <string.h>

#include "base/alloc.h"
#include "methods/states/sorting.h"

/* The deviation of the prior on a particle's scale, which has the mean 1. */
#define SCALE_DEVIATION 0.3

/* Junk matches a particle's outline, but not what is finer than its diameter over this. */
#define DETAIL_PERIODS 4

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

/* The maps are the states and then the detail of the particle's own, which is the mean too. The
 * coarse slice of a state less that of the own is a good one of their difference. */
static void score(void *context, const float *products, int64_t id)
{
    const firn_sorting *sorting = context;
    firn_sorted_particle *particle = &sorting->particles[id];
    const double precision = 1 / (SCALE_DEVIATION * SCALE_DEVIATION);
    const int image = -1, own = particle->state, count = sorting->state_count;
    firn_projected p;
    firn_project_out_pose(products, count + 1, &p);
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

    particle->leftover = p.products[0];
    int detail = FIRN_TERMS_WITH_MEAN + count;
    float length = sqrtf(fmaxf(products[firn_triangle_index(detail, detail)], 1e-20F));
    particle->match = products[firn_triangle_index(detail, FIRN_TERM_IMAGE)] / length;
    particle->full_match = products[firn_triangle_index(detail, FIRN_TERM_MEAN)] / length;
}

/* Makes *out the coarse spectrum of the detail of a state's map. */
static firn_status take_detail(const firn_sorting *sorting, int state, int half, firn_volumes *out,
                               firn_error *err)
{
    const firn_volumes *whole = &sorting->coarse[2 * state + half];
    firn_volume_grid grid = whole->grid;
    double edge = firn_sorting_shell(sorting, DETAIL_PERIODS);
    FIRN_TRY(firn_volumes_reserve(out, grid, 1, sizeof(firn_complex), err));
    firn_complex *values = memcpy(out->buffer.memory, whole->buffer.memory, whole->stride_bytes);
    for (int number = 0; number < firn_host_row_count(grid); number++) {
        firn_host_row row = firn_host_row_at(grid, number);
        for (int x = 0; x < row.length; x++) {
            float radius = sqrtf((float)(x * x + row.y * row.y + row.z * row.z));
            float gain = 1 - firn_soft_step(radius, (float)(0.5 * edge), (float)edge);
            values[row.first + x] = firn_complex_scaled(values[row.first + x], gain);
        }
    }
    return FIRN_OK;
}

static firn_status score_group(firn_sorting *sorting, int state, int half, bool with_junk,
                               firn_volumes *detail, firn_error *err)
{
    firn_aligned *set = sorting->input.set;
    int other = 1 - half, count = sorting->state_count;
    FIRN_TRY(firn_aligned_agree(set, take_detail(sorting, state, other, detail, err), err));
    firn_posed_terms terms = firn_aligned_terms(set, sorting->input.last_shell,
                                                &sorting->fine[2 * state + other], detail, 0, 1);
    terms.maps[count] = terms.maps[0];
    terms.map_count = count + 1;
    for (int s = 0; s < count; s++)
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
    firn_volumes detail = {0};
    firn_status status = FIRN_OK;
    for (int state = 0; status == FIRN_OK && state < sorting->state_count; state++)
        status = score_group(sorting, state, half, with_junk, &detail, err);
    firn_volumes_release(&detail);
    FIRN_TRY(status);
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
