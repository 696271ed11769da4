#include "methods/variability/mean.h"

#include <string.h>

#include "methods/linear.h"
#include "volume/reconstruction/sums.h"

firn_status firn_population_symmetrise(const firn_population *population, firn_padded *padded,
                                       const firn_volumes *sums, int index, firn_error *err)
{
    const firn_symmetry *symmetry = population->symmetry;
    if (!symmetry || symmetry->order == 1)
        return FIRN_OK;
    return firn_sums_symmetrise(padded, sums->grid, symmetry->operators + 1, symmetry->order - 1,
                                firn_sums_in(sums, index), err);
}

/* ---- The map ---- */

double firn_joined_ssnr(const double *fsc, int shell, int last_shell)
{
    /* The particle fills a small part of its box, so it has less noise than a plain FSC says. */
    const double solvent_gain = 4;
    /* The pixels end within the last shell, and the rim only supports their interpolation. */
    double agreement = fmin(fmax(fsc[firn_least(shell, last_shell - 1)], 0.001), 0.9999);
    return solvent_gain * 2 * agreement / (1 - agreement);
}

firn_status firn_mean_of_halves(const firn_population *population, firn_padded *padded,
                                const firn_volumes *sums, int first, double *fsc, float *map,
                                firn_error *err)
{
    firn_volume_grid grid = sums->grid;
    firn_sum *joined = firn_sums_in(sums, first), *other = firn_sums_in(sums, first + 1);
    for (int h = 0; h < 2; h++)
        FIRN_TRY(firn_population_symmetrise(population, padded, sums, first + h, err));
    firn_sums_correlate(grid, joined, other, fsc);
    firn_posed_add_sums(joined, other, (int64_t)firn_volume_voxels(grid));

    int shell_count = grid.box_px / 2 + 1, last = grid.radius / grid.padding - 1;
    double weights[shell_count], tau2[shell_count];
    firn_sums_mean_weights(padded, grid, joined, weights);
    for (int j = 0; j < shell_count; j++) {
        double weight = weights[firn_least(j, last - 1)] * firn_grid_oversampling(grid);
        tau2[j] = weight > 0 ? firn_joined_ssnr(fsc, j, last) / weight : 0;
    }
    return firn_sums_reconstruct(padded, grid, joined, tau2, 0, map, NULL, err);
}

typedef struct {
    const firn_aligned *set;
    const firn_population *population;
    firn_mean *mean;
    firn_volumes sums;
    firn_pool pool;
    float *sphere;
} fitting;

static firn_status make_map(void *context, int index, firn_padded *padded, firn_error *err)
{
    (void)index;
    const fitting *f = context;
    firn_mean *mean = f->mean;
    firn_volume_grid grid = f->sums.grid;
    FIRN_TRY(firn_mean_of_halves(f->population, padded, &f->sums, 0, mean->fsc, mean->map, err));
    if (f->population->diameter_angstrom > 0) {
        firn_aligned_sphere(f->set, f->population->diameter_angstrom, f->sphere);
        for (int64_t i = 0; i < f->set->voxel_count; i++)
            mean->map[i] *= f->sphere[i];
    }
    FIRN_TRY(firn_volumes_reserve(&mean->spectrum, grid, 1, sizeof(firn_complex), err));
    firn_complex *spectrum = firn_spectrum_in(&mean->spectrum, 0);
    FIRN_TRY(firn_padded_analyse(padded, mean->map, true, grid, spectrum, err));
    firn_padded_power(padded, grid, spectrum, mean->power);
    return FIRN_OK;
}

/* ---- Scales ---- */

/* The spread of the true scales is that of the fitted ones, less their errors. */
static void fit_scales(const float *products, int64_t count, int64_t length, float *scales)
{
    int cross = firn_triangle_index(FIRN_TERM_MEAN, FIRN_TERM_IMAGE), power = cross + 1;
    double crosses = 0, powers = 0, squares = 0;
    for (const float *p = products; p < products + count * length; p += length) {
        crosses += p[cross];
        powers += p[power];
        squares += p[power] > 0 ? (double)p[cross] * p[cross] / p[power] : 0;
    }
    double average = powers > 0 ? crosses / powers : 1;
    double spread =
        powers > 0 ? fmax((squares - (double)count) / powers - average * average, 0) : 0;
    for (int64_t i = 0; i < count; i++, products += length)
        scales[i] =
            (float)fmax((average + spread * products[cross]) / (1 + spread * products[power]), 0);
}

static firn_status fit(firn_aligned *set, bool measures_noise, fitting *f, firn_error *err)
{
    const firn_population *population = f->population;
    firn_subset subset = population->subset;
    firn_mean *mean = f->mean;
    int last = population->last_shell;
    int64_t length = firn_triangle_index(FIRN_TERMS_WITH_MEAN, 0);
    float *rows = NULL; /* shares, products and coefficients in turn */
    firn_status status = FIRN_TAKE(&f->pool, rows, subset.count * length, err);
    if (status == FIRN_OK)
        status = FIRN_TAKE(&f->pool, f->sphere, set->voxel_count, err);
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(mean->map, set->voxel_count, err);
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(mean->fsc, 2 * (int64_t)set->shell_count, err);
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(mean->scales, subset.count, err);
    FIRN_TRY(firn_aligned_agree(set, status, err));
    mean->power = mean->fsc + set->shell_count;

    firn_posed_terms terms = firn_aligned_terms(set, last, NULL, NULL, 0, 0);
    if (measures_noise)
        FIRN_TRY(firn_aligned_measure_noise(set, subset, &terms, NULL, err));
    firn_target_share *shares = (firn_target_share *)rows;
    for (int64_t i = 0; i < subset.count; i++)
        shares[2 * i + population->half_of[subset.ids[i]]] = (firn_target_share){1, 1};
    firn_aligned_insertion halves = {NULL, 2, shares, firn_aligned_grid(set, 2, last)};
    FIRN_TRY(firn_aligned_insert(set, subset, &terms, &halves, &f->sums, err));
    FIRN_TRY(firn_aligned_agree(set, firn_aligned_each_map(set, 2, 1, make_map, f, err), err));

    terms = firn_aligned_terms(set, last, &mean->spectrum, NULL, 0, 0);
    FIRN_TRY(firn_aligned_multiply(set, subset, &terms, rows, err));
    fit_scales(rows, subset.count, length, mean->scales);
    if (!measures_noise)
        return FIRN_OK;
    memset(rows, 0, (size_t)subset.count * FIRN_TERMS_WITH_MEAN * sizeof *rows);
    for (int64_t i = 0; i < subset.count; i++) {
        rows[i * FIRN_TERMS_WITH_MEAN + FIRN_TERM_IMAGE] = 1;
        rows[i * FIRN_TERMS_WITH_MEAN + FIRN_TERM_MEAN] = -mean->scales[i];
    }
    return firn_aligned_measure_noise(set, subset, &terms, rows, err);
}

firn_status firn_mean_fit(firn_aligned *set, const firn_population *population, bool measures_noise,
                          firn_mean *mean, firn_error *err)
{
    fitting f = {.set = set, .population = population, .mean = mean};
    firn_status status = fit(set, measures_noise, &f, err);
    firn_volumes_release(&f.sums);
    firn_pool_release(&f.pool);
    return status;
}

void firn_mean_release(firn_mean *mean)
{
    free(mean->map);
    free(mean->fsc);
    free(mean->scales);
    firn_volumes_release(&mean->spectrum);
    *mean = (firn_mean){0};
}

/* ---- Projecting out ---- */

void firn_project_out_pose(const float *products, int map_count, firn_projected *out)
{
    enum { N = FIRN_NUISANCE_COUNT };
    double matrix[N * N], whitened[FIRN_MOST_POSED_MAPS + 1][N];
    firn_triangle lower;
    for (int a = 0; a < N; a++)
        for (int b = 0; b <= a; b++)
            matrix[a * N + b] =
                products[firn_triangle_index(FIRN_TERM_MEAN + a, FIRN_TERM_MEAN + b)];
    firn_factorise(N, matrix, lower);
    for (int s = 0; s <= map_count; s++) {
        int term = s == 0 ? FIRN_TERM_IMAGE : FIRN_TERMS_WITH_MEAN + s - 1;
        double fit[N];
        for (int a = 0; a < N; a++)
            whitened[s][a] = products[s == 0 ? firn_triangle_index(FIRN_TERM_MEAN + a, term)
                                             : firn_triangle_index(term, FIRN_TERM_MEAN + a)];
        firn_solve_lower(N, lower, whitened[s]);
        memcpy(fit, whitened[s], sizeof fit);
        firn_solve_transposed(N, lower, fit);
        for (int a = 0; a < N; a++)
            out->fits[s][a] = (float)fit[a];
        for (int t = 0; t <= s; t++) {
            double product = products[firn_triangle_index(
                term, t == 0 ? FIRN_TERM_IMAGE : FIRN_TERMS_WITH_MEAN + t - 1)];
            for (int a = 0; a < N; a++)
                product -= whitened[s][a] * whitened[t][a];
            out->products[firn_triangle_index(s, t)] = (float)product;
        }
    }
}
