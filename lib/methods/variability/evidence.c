/* Whether components repeat between the halves, and the coordinates from the other half's maps. */
#include <string.h>

#include "methods/linear.h"
#include "methods/variability/analysis.h"
#include "volume/reconstruction/sums.h"
#include "volume/shells.h"

/* The largest singular value of an m x m matrix of standard normal numbers is about 2 sqrt(m). It
 * passes that by this much less than once in a thousand times. Maps of noise do so more often,
 * since their numbers are only estimated, which is why a component needs a signal too. */
#define RARE_EXCESS 1.6

/* With enough particles even the errors of their poses repeat. A component that is weaker than this
 * tells next to nothing about any one particle. */
#define LEAST_REPEATED_SIGNAL 0.15

/* The length of a map is never taken for less than this signal. */
#define LEAST_SIGNAL 0.02

/* ---- Pairing the maps ---- */

static firn_status analyse_plainly(void *context, int index, firn_padded *padded, firn_error *err)
{
    const firn_analysis *a = context;
    return firn_padded_analyse(padded, firn_component_map(a, 0, index), false, a->spectra.grid,
                               firn_spectrum_in(&a->spectra, index), err);
}

static firn_status symmetrise_weights(void *context, int index, firn_padded *padded,
                                      firn_error *err)
{
    const firn_analysis *a = context;
    return firn_population_symmetrise(&a->request->population, padded, &a->sums, index, err);
}

/* Leaves the spectra of all the maps of both halves. */
static firn_status analyse_maps(firn_analysis *a, firn_error *err)
{
    firn_status status =
        firn_volumes_reserve(&a->spectra, a->sums.grid, 2 * a->count, sizeof(firn_complex), err);
    if (status == FIRN_OK)
        status = firn_aligned_each_map(a->set, FIRN_COMPONENT_PADDING, 2 * a->count,
                                       analyse_plainly, a, err);
    return firn_aligned_agree(a->set, status, err);
}

/* Leaves, as the first sums, how strongly the images show each voxel. */
static firn_status sum_weights(firn_analysis *a, firn_error *err)
{
    const firn_population *population = &a->request->population;
    for (int64_t i = 0; i < population->subset.count; i++)
        a->shares[i] = (firn_target_share){0, powf(a->request->mean->scales[i], 2)};
    firn_posed_terms terms = firn_aligned_terms(a->set, population->last_shell, NULL, NULL, 0, 0);
    firn_aligned_insertion insertion = {
        NULL, 1, a->shares,
        firn_aligned_grid(a->set, FIRN_COMPONENT_PADDING, population->last_shell)};
    FIRN_TRY(firn_aligned_insert(a->set, population->subset, &terms, &insertion, &a->sums, err));
    firn_status status =
        firn_aligned_each_map(a->set, FIRN_COMPONENT_PADDING, 1, symmetrise_weights, a, err);
    return firn_aligned_agree(a->set, status, err);
}

/* The bins are [component of half 0][component of half 1]. */
static void add_products(const void *context, int y, int z, int count, double *bins)
{
    const firn_analysis *a = context;
    int64_t first = firn_host_index(a->sums.grid, 0, y, z);
    const firn_sum *sums = firn_sums_in(&a->sums, 0) + first;
    for (int j = 0; j < a->count; j++) {
        for (int l = 0; l < a->count; l++) {
            const firn_complex *left = firn_spectrum_in(&a->spectra, j) + first;
            const firn_complex *right = firn_spectrum_in(&a->spectra, a->count + l) + first;
            double sum = 0;
            for (int x = 0; x < count; x++)
                sum +=
                    (double)sums[x].weight * (left[x].re * right[x].re + left[x].im * right[x].im);
            bins[j * a->count + l] += sum;
        }
    }
}

/* By the singular vectors of the products of the two halves' maps. */
static void face_each_other(const firn_analysis *a)
{
    int count = a->count;
    double products[count * count], squared[count * count], values[count], vectors[count * count];
    firn_sum_rows(firn_grid_ball(a->sums.grid), add_products, a, count * count, products);
    memset(squared, 0, sizeof squared);
    for (int j = 0; j < count; j++)
        for (int l = 0; l < count; l++)
            for (int m = 0; m < count; m++)
                squared[j * count + l] += products[j * count + m] * products[l * count + m];
    firn_diagonalise(count, squared, values, vectors);
    firn_mixing left, right = {{0}};
    for (int j = 0; j < count; j++) {
        double norm = 0;
        for (int l = 0; l < count; l++) {
            left[j][l] = vectors[j * count + l];
            for (int m = 0; m < count; m++)
                right[j][l] += vectors[j * count + m] * products[m * count + l];
            norm += right[j][l] * right[j][l];
        }
        for (int l = 0; l < count && norm > 0; l++)
            right[j][l] /= sqrt(norm);
    }
    firn_analysis_mix(a, 0, left);
    firn_analysis_mix(a, 1, right);
}

/* ---- Correlation and chance ---- */

typedef struct {
    firn_volume_grid grid;
    const firn_sum *sums;
    const firn_complex *spectra[2];
    float ratio; /* of the first map's length to the second's */
} pair;

enum { DIFFERENCE = FIRN_FSC_BINS, SQUARED_DIFFERENCE, PAIR_BINS };

static void add_pair(const void *context, int y, int z, int count, double *bins)
{
    const pair *p = context;
    for (int64_t i = firn_host_index(p->grid, 0, y, z), end = i + count; i < end; i++) {
        float root = sqrtf(fmaxf(p->sums[i].weight, 0));
        firn_complex left = firn_complex_scaled(p->spectra[0][i], root);
        firn_complex right = firn_complex_scaled(p->spectra[1][i], root * p->ratio);
        double difference = firn_power_of((firn_complex){left.re - right.re, left.im - right.im});
        firn_fsc_add(left, right, bins);
        bins[DIFFERENCE] += difference;
        bins[SQUARED_DIFFERENCE] += difference * difference;
    }
}

/* The share of the box that the difference of two maps fills, if it is Gaussian noise. */
static double filled_share(const float *first, const float *second, float ratio, int64_t count)
{
    double squares = 0, fourth_powers = 0;
    for (int64_t i = 0; i < count; i++) {
        double square = pow(first[i] - ratio * second[i], 2);
        squares += square;
        fourth_powers += square * square;
    }
    return fourth_powers > 0 ? fmin(3 * squares * squares / fourth_powers / (double)count, 1) : 1;
}

/* The difference between the halves is their noise, whether or not they share a signal. How widely
 * it spreads, over frequencies and over the box, says how many independent numbers a map has. */
static void correlate_pair(const firn_analysis *a, int j, firn_component_evidence *evidence)
{
    const firn_symmetry *symmetry = a->request->population.symmetry;
    pair p = {a->sums.grid,
              firn_sums_in(&a->sums, 0),
              {firn_spectrum_in(&a->spectra, j), firn_spectrum_in(&a->spectra, a->count + j)},
              1};
    double bins[PAIR_BINS];
    firn_sum_rows(firn_grid_ball(p.grid), add_pair, &p, PAIR_BINS, bins);
    *evidence = (firn_component_evidence){.chance = 1};
    if (!(bins[1] > 0 && bins[2] > 0))
        return;
    evidence->correlation = bins[0] / sqrt(bins[1] * bins[2]);
    p.ratio = (float)sqrt(bins[1] / bins[2]);
    firn_sum_rows(firn_grid_ball(p.grid), add_pair, &p, PAIR_BINS, bins);
    if (!(bins[SQUARED_DIFFERENCE] > 0))
        return;
    double numbers = 4 * bins[DIFFERENCE] * bins[DIFFERENCE] / bins[SQUARED_DIFFERENCE] *
                     filled_share(firn_component_map(a, 0, j), firn_component_map(a, 1, j), p.ratio,
                                  a->set->voxel_count) /
                     firn_grid_oversampling(p.grid) / (symmetry ? symmetry->order : 1);
    evidence->chance = tanh((2 * sqrt(a->count - j) + RARE_EXCESS) / sqrt(numbers));
}

/* ---- Coordinates ---- */

/* A particle's least-squares coordinates, and one over their variances. */
static void fit_freely(const firn_particle_view *view, int count, float *z, float *precisions)
{
    firn_triangle lower;
    double solution[FIRN_MOST_COMPONENTS];
    firn_factorise(count, view->stiffness, lower);
    firn_solve_normal(count, view->stiffness, view->pulls, solution);
    for (int j = 0; j < count; j++) {
        double unit[FIRN_MOST_COMPONENTS] = {0}, variance = 0;
        unit[j] = 1;
        firn_solve_lower(count, lower, unit);
        for (int l = j; l < count; l++)
            variance += unit[l] * unit[l];
        z[j] = (float)solution[j];
        precisions[j] = variance > 0 ? (float)(1 / variance) : 0;
    }
}

/* Of the true coordinates of one half along the other's maps. */
typedef struct {
    double centre[FIRN_MOST_COMPONENTS], deviation[FIRN_MOST_COMPONENTS];
} spread;

static spread measure_spread(const firn_analysis *a, int half)
{
    int64_t particles = a->halves[half].subset.count, count = a->count;
    float *fits = (float *)a->shares; /* [particle][coordinates, precisions] */
#pragma omp parallel for
    for (int64_t i = 0; i < particles; i++) {
        firn_particle_view view;
        firn_analysis_view(a, half, i, &view);
        fit_freely(&view, a->count, fits + 2 * i * count, fits + (2 * i + 1) * count);
    }
    spread found = {{0}, {0}};
    for (int j = 0; j < count; j++) {
        double seen = 0, weight = 0, sum = 0, squares = 0;
        for (const float *fit = fits + j; fit < fits + 2 * particles * count; fit += 2 * count) {
            seen += fit[count] > 0;
            weight += fit[count];
            sum += (double)fit[count] * fit[0];
            squares += (double)fit[count] * fit[0] * fit[0];
        }
        if (!(weight > 0))
            continue;
        double signal = (squares - sum * sum / weight) / seen - 1;
        found.centre[j] = sum / weight;
        found.deviation[j] = sqrt(fmax(signal, LEAST_SIGNAL) * seen / weight);
        a->found->evidence[j].signal +=
            signal * (double)particles / (double)a->request->population.subset.count;
    }
    return found;
}

static void place_particle(const firn_analysis *a, int half, int64_t index, const spread *s)
{
    int count = a->count;
    int64_t place = a->halves[half].places[index];
    firn_components *found = a->found;
    firn_particle_view view;
    firn_analysis_view(a, half, index, &view);
    for (int j = 0; j < count; j++) {
        for (int l = 0; l < count; l++) {
            view.pulls[j] -= view.stiffness[j * count + l] * s->centre[l];
            view.stiffness[j * count + l] *= s->deviation[j] * s->deviation[l];
        }
        view.pulls[j] *= s->deviation[j];
        found->pulls[place * count + j] = (float)view.pulls[j];
        for (int l = 0; l <= j; l++)
            found->stiffness[place * firn_triangle_index(count, 0) + firn_triangle_index(j, l)] =
                (float)view.stiffness[j * count + l];
    }
    double z[FIRN_MOST_COMPONENTS];
    firn_view_solve(&view, count, z);
    for (int j = 0; j < count; j++)
        found->coordinates[place * count + j] = (float)z[j];
}

/* Also gives the other half's maps the lengths that this half finds for them. */
static firn_status place_half(firn_analysis *a, int half, firn_error *err)
{
    firn_posed_terms terms;
    FIRN_TRY(
        firn_analysis_multiply(a, half, 1 - half, a->request->population.last_shell, &terms, err));
    spread s = measure_spread(a, half);
#pragma omp parallel for
    for (int64_t i = 0; i < a->halves[half].subset.count; i++)
        place_particle(a, half, i, &s);
    firn_mixing lengths = {{0}};
    for (int j = 0; j < a->count; j++)
        lengths[j][j] = s.deviation[j];
    firn_analysis_mix(a, 1 - half, lengths);
    return FIRN_OK;
}

/* A map's sign means nothing. This one is the same for every seed: the map's largest values, by
 * the sum of their cubes, are positive. */
static void choose_signs(const firn_analysis *a)
{
    firn_mixing signs = {{0}};
    for (int j = 0; j < a->count; j++) {
        const float *first = firn_component_map(a, 0, j), *second = firn_component_map(a, 1, j);
        double cubes = 0;
        for (int64_t i = 0; i < a->set->voxel_count; i++)
            cubes += (double)first[i] * second[i] * (first[i] + second[i]);
        signs[j][j] = cubes < 0 ? -1 : 1;
    }
    for (int half = 0; half < 2; half++)
        firn_analysis_mix(a, half, signs);
}

firn_status firn_analysis_conclude(firn_analysis *a, firn_error *err)
{
    firn_component_evidence *evidence = a->found->evidence;
    FIRN_TRY(sum_weights(a, err));
    FIRN_TRY(analyse_maps(a, err));
    face_each_other(a);
    choose_signs(a);
    FIRN_TRY(analyse_maps(a, err));
#pragma omp parallel for
    for (int j = 0; j < a->count; j++)
        correlate_pair(a, j, &evidence[j]);
    for (int half = 0; half < 2; half++)
        FIRN_TRY(place_half(a, half, err));
    for (int j = 0; j < a->count; j++)
        evidence[j].repeats = evidence[j].correlation > evidence[j].chance &&
                              evidence[j].signal > LEAST_REPEATED_SIGNAL;
    return FIRN_OK;
}
