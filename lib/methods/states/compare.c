/* How far apart two states lie, as their own particles see them. */
#include "methods/states/split.h"

/* Nearer than this, over a fifth of the particles would go to the wrong state. Sorting noise by its
 * likeness to a map sustains no more than 1.6, the distance between the halves of a Gaussian. */
#define LEAST_SEPARATION 1.7

/* Of the length of a particle's signal. Errors of interpolation and of the CTF differ this much
 * between views, which shows in strong particles. */
#define LEAST_RELATIVE_SEPARATION 0.05

/* Between the halves' differences. */
#define LEAST_CORRELATION 0.25

/* The maps are [state][half]. */
enum { MAP_COUNT = 4, TERM_COUNT = FIRN_TERMS_WITH_MEAN + MAP_COUNT, SAMPLE_SIZE = 128 };

/* Means over the particles. */
typedef struct {
    double between[2][2]; /* products of the halves' differences */
    double signal;
} pair_means;

static void add_particle(const float *products, double weight, pair_means *means)
{
    firn_projected p;
    firn_project_out_pose(products, MAP_COUNT, &p);
    for (int a = 0; a < MAP_COUNT; a++)
        for (int b = 0; b < MAP_COUNT; b++)
            means->between[a % 2][b % 2] +=
                (a / 2 == b / 2 ? weight : -weight) * firn_projected_product(&p, a, b);
    means->signal += weight * products[firn_triangle_index(FIRN_TERM_MEAN, FIRN_TERM_MEAN)];
}

/* Adds half the mean over a sample of one state's particles. */
static firn_status add_sample(firn_sorting *sorting, int state, const firn_posed_terms *terms,
                              pair_means *means, firn_error *err)
{
    firn_subset all = firn_sorting_list(sorting, state, -1);
    int64_t ids[SAMPLE_SIZE], count = firn_least(all.count, SAMPLE_SIZE);
    float products[SAMPLE_SIZE][TERM_COUNT * (TERM_COUNT + 1) / 2];
    for (int64_t i = 0; i < count; i++)
        ids[i] = all.ids[i * all.count / count];
    FIRN_TRY(firn_aligned_multiply(sorting->input.set, (firn_subset){count, ids}, terms,
                                   &products[0][0], err));
    for (int64_t i = 0; i < count; i++)
        add_particle(products[i], 0.5 / (double)count, means);
    return FIRN_OK;
}

firn_status firn_compare_states(firn_sorting *sorting, int larger, int smaller,
                                firn_state_contrast *contrast, firn_error *err)
{
    const int pair[2] = {larger, smaller};
    firn_posed_terms terms =
        firn_aligned_terms(sorting->input.set, sorting->input.last_shell,
                           &sorting->fine[2 * larger], &sorting->coarse[2 * larger], 0, 1);
    terms.map_count = MAP_COUNT;
    for (int m = 0; m < MAP_COUNT; m++)
        terms.maps[m] = firn_spectrum_in(&sorting->coarse[2 * pair[m / 2] + m % 2], 0);
    pair_means means = {0};
    FIRN_TRY(add_sample(sorting, larger, &terms, &means, err));
    FIRN_TRY(add_sample(sorting, smaller, &terms, &means, err));

    double common = fmax(means.between[0][1], 0);
    contrast->separation = sqrt(common);
    contrast->is_distinct =
        contrast->separation >= LEAST_SEPARATION &&
        contrast->separation >= LEAST_RELATIVE_SEPARATION * sqrt(means.signal) &&
        common >= LEAST_CORRELATION * sqrt(means.between[0][0] * means.between[1][1]) &&
        sorting->states[smaller].particle_count >= FIRN_FEWEST_IN_STATE;
    return FIRN_OK;
}
