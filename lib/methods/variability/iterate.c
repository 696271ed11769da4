/* One iteration of one half's components.
 *
 * It first finds the best axes and lengths within the space that the maps span (Rayleigh-Ritz).
 * Then each map takes a step along the gradient of the likelihood, which is the back-projection of
 * the residuals times the coordinates, divided by that of the weights. */
#include "methods/linear.h"
#include "methods/variability/analysis.h"
#include "volume/reconstruction/sums.h"

/* The share of the coordinates' posterior variance that enters the weights. Expectation-
 * maximisation has 1, which is slow for weak components. Below 0.5 the step overshoots wherever the
 * images say nothing, as along the mean. */
#define DAMPING 0.5

/* A component is kept at least this strong against the noise, so that it goes on searching. */
#define LEAST_SIGNAL 0.3

/* The noise of a voxel of trilinear sums, against 1 / W. */
#define INTERPOLATED_NOISE 0.3

/* Particles are summed in so many parts, whatever the threads. */
enum { PARTS = 32 };

typedef struct {
    firn_analysis *analysis;
    int half, last_shell;
    bool localises;
    firn_mixing mixing;                  /* from the maps of the products to the new axes */
    double signal[FIRN_MOST_COMPONENTS]; /* along those */
    double centre[FIRN_MOST_COMPONENTS]; /* the mean coordinate */
    /* Sums over the particles of their squared scale times the squared coordinate, and times its
     * variance. */
    double squares[FIRN_MOST_COMPONENTS], variances[FIRN_MOST_COMPONENTS];
} step;

/* ---- Axes ---- */

/* Sums over particles. */
typedef struct {
    double pulls[FIRN_MOST_COMPONENTS];
    double scatter[FIRN_MOST_COMPONENTS * FIRN_MOST_COMPONENTS];
    double stiffness[FIRN_MOST_COMPONENTS * FIRN_MOST_COMPONENTS];
    double scale2, scale4;
} moments;

static void add_view(const firn_particle_view *view, int count, moments *sum)
{
    for (int j = 0; j < count; j++) {
        sum->pulls[j] += view->pulls[j];
        for (int l = 0; l < count; l++) {
            sum->scatter[j * count + l] += view->pulls[j] * view->pulls[l];
            sum->stiffness[j * count + l] += view->stiffness[j * count + l];
        }
    }
    sum->scale2 += view->scale * view->scale;
    sum->scale4 += pow(view->scale, 4);
}

static moments mean_moments(const firn_analysis *a, int half)
{
    int64_t particles = a->halves[half].subset.count;
    moments mean = {0};
#pragma omp parallel for ordered schedule(static, 1)
    for (int part = 0; part < PARTS; part++) {
        moments sum = {0};
        firn_particle_view view;
        for (int64_t i = particles * part / PARTS; i < particles * (part + 1) / PARTS; i++) {
            firn_analysis_view(a, half, i, &view);
            add_view(&view, a->count, &sum);
        }
#pragma omp ordered
        for (size_t i = 0; i < sizeof sum / sizeof(double); i++)
            ((double *)&mean)[i] += ((double *)&sum)[i] / (double)particles;
    }
    return mean;
}

/* out = mixing matrix mixing^T */
static void transform(int count, firn_mixing mixing, const double *matrix, double *out)
{
    for (int j = 0; j < count; j++) {
        double row[FIRN_MOST_COMPONENTS] = {0};
        for (int m = 0; m < count; m++)
            for (int n = 0; n < count; n++)
                row[n] += mixing[j][m] * matrix[m * count + n];
        for (int l = 0; l < count; l++) {
            out[j * count + l] = 0;
            for (int n = 0; n < count; n++)
                out[j * count + l] += row[n] * mixing[l][n];
        }
    }
}

/* Where the mean stiffness is the identity, noise gives the pulls unit variance, and the rest of
 * their variance is signal. */
static void find_axes(step *s)
{
    int count = s->analysis->count;
    moments mean = mean_moments(s->analysis, s->half);
    firn_triangle lower;
    firn_mixing whitening = {{0}};
    firn_factorise(count, mean.stiffness, lower);
    for (int j = 0; j < count; j++) {
        whitening[j][j] = 1;
        firn_solve_transposed(count, lower, whitening[j]);
        for (int l = 0; l < count; l++)
            mean.scatter[j * count + l] -= mean.pulls[j] * mean.pulls[l];
    }
    enum { MOST = FIRN_MOST_COMPONENTS };
    double scatter[MOST * MOST], values[MOST], vectors[MOST * MOST];
    transform(count, whitening, mean.scatter, scatter);
    firn_diagonalise(count, scatter, values, vectors);
    double unevenness = mean.scale2 > 0 ? mean.scale4 / (mean.scale2 * mean.scale2) : 1;
    for (int j = 0; j < count; j++) {
        s->signal[j] = fmax((values[j] - 1) / unevenness, LEAST_SIGNAL);
        for (int l = 0; l < count; l++) {
            for (int m = 0; m < count; m++)
                s->mixing[j][l] += sqrt(s->signal[j]) * vectors[j * count + m] * whitening[m][l];
            s->centre[j] += s->mixing[j][l] * mean.pulls[l] / (1 + s->signal[j]);
        }
    }
}

/* ---- Residuals ---- */

/* Fills the coefficients and shares of a particle. variances may be the place of its products. */
static void describe_residual(step *s, int64_t index, float *variances)
{
    const firn_analysis *a = s->analysis;
    int count = a->count;
    firn_particle_view old, view;
    firn_analysis_view(a, s->half, index, &old);
    transform(count, s->mixing, old.stiffness, view.stiffness);
    for (int j = 0; j < count; j++) {
        view.pulls[j] = 0;
        for (int l = 0; l < count; l++)
            view.pulls[j] += s->mixing[j][l] * old.pulls[l];
    }
    double z[FIRN_MOST_COMPONENTS], scale = old.scale;
    firn_view_solve(&view, count, z);

    float *coefficients = a->coefficients + index * firn_analysis_term_count(a);
    coefficients[FIRN_TERM_IMAGE] = 1;
    for (int n = 0; n < FIRN_NUISANCE_COUNT; n++)
        coefficients[FIRN_TERM_MEAN + n] = -old.projected.fits[0][n];
    for (int l = 0; l <= count; l++) {
        double amount = l == count ? scale : 0; /* the offset */
        for (int j = 0; j < count && l < count; j++)
            amount += scale * z[j] * s->mixing[j][l];
        coefficients[FIRN_TERMS_WITH_MEAN + l] = (float)-amount;
        for (int n = 0; n < FIRN_NUISANCE_COUNT; n++)
            coefficients[FIRN_TERM_MEAN + n] += (float)amount * old.projected.fits[1 + l][n];
    }
    for (int j = 0; j < count; j++) {
        /* The axes are nearly orthogonal in every view. */
        double variance = scale * scale / view.stiffness[j * count + j];
        double data = scale * (z[j] - s->centre[j]);
        variances[j] = (float)variance;
        a->shares[index * count + j] =
            (firn_target_share){(float)data, (float)(data * data + DAMPING * variance)};
    }
}

static void describe_residuals(step *s)
{
    const firn_analysis *a = s->analysis;
    int64_t particles = a->halves[s->half].subset.count;
    int64_t length = firn_triangle_index(firn_analysis_term_count(a), 0);
#pragma omp parallel for
    for (int64_t i = 0; i < particles; i++)
        describe_residual(s, i, a->products + i * length);
    for (int64_t i = 0; i < particles; i++) {
        for (int j = 0; j < a->count; j++) {
            s->squares[j] += pow(a->shares[i * a->count + j].data, 2);
            s->variances[j] += a->products[i * length + j];
        }
    }
}

/* ---- Maps ---- */

/* A difference between two states has a flatter spectrum than the states have. */
static double expected_power(const firn_mean *mean, int shell, int last_shell)
{
    int first = (int)firn_most(shell - 1, 1), last = (int)firn_least(shell + 1, last_shell - 1);
    double sum = 0;
    first = (int)firn_least(first, last);
    for (int j = first; j <= last; j++)
        sum += log(mean->power[j] * j + 1e-300);
    return exp(sum / (last - first + 1));
}

/* That of a Wiener filter, for a map of the component's strength within the mask. */
static void choose_prior(const step *s, int component, const firn_padded *padded, float *prior)
{
    const firn_analysis *a = s->analysis;
    const firn_components_request *request = a->request;
    const firn_symmetry *symmetry = request->population.symmetry;
    double weights[a->set->shell_count], shape[a->set->shell_count], seen = 0;
    firn_sums_mean_weights(padded, a->sums.grid, firn_sums_in(&a->sums, component), weights);
    for (int j = 0; j <= s->last_shell + 1; j++) {
        shape[j] = expected_power(request->mean, j, request->population.last_shell);
        seen += 2 * shape[j] * weights[j] * 2 * FIRN_PI * j * j *
                firn_grid_oversampling(a->sums.grid) / (symmetry ? symmetry->order : 1);
    }
    double weight = s->squares[component] + DAMPING * s->variances[component];
    double noise = INTERPOLATED_NOISE * a->mask_share * s->squares[component] / weight;
    for (int j = 0; j <= s->last_shell + 1; j++) {
        double value = noise * seen / (weight * s->signal[component] * shape[j]);
        prior[j] = value > 1e-30 ? (float)fmin(value, 1e30) : 1e30f;
    }
}

static firn_status renew_map(void *context, int component, firn_padded *padded, firn_error *err)
{
    const step *s = context;
    const firn_analysis *a = s->analysis;
    float *map = firn_component_map(a, s->half, component), prior[a->set->shell_count];
    double weight = s->squares[component] + DAMPING * s->variances[component];
    if (!(weight > 0))
        return FIRN_OK;
    FIRN_TRY(firn_population_symmetrise(&a->request->population, padded, &a->sums, component, err));
    choose_prior(s, component, padded, prior);
    firn_map_update update = {&a->sums, component, prior,
                              (float)(1 - s->variances[component] / weight),
                              firn_spectrum_in(&a->spectra, component)};
    FIRN_TRY(firn_map_add_residuals(&update, padded, map, err));
    firn_rigid_changes_remove(&a->rigid, map);
    if (s->localises)
        FIRN_TRY(firn_analysis_localise(a->set, padded, a->sums.grid, update.work, map, err));
#pragma omp parallel for
    for (int64_t i = 0; i < a->set->voxel_count; i++)
        map[i] *= a->request->mask[i];
    return FIRN_OK;
}

firn_status firn_analysis_improve(firn_analysis *a, int half, int last_shell, bool localises,
                                  firn_error *err)
{
    step s = {.localises = localises, .analysis = a, .half = half, .last_shell = last_shell};
    firn_posed_terms terms;
    FIRN_TRY(firn_analysis_multiply(a, half, half, last_shell, &terms, err));
    find_axes(&s);
    describe_residuals(&s);
    firn_aligned_insertion insertion = {a->coefficients, a->count, a->shares, terms.map_grid};
    FIRN_TRY(
        firn_aligned_insert(a->set, a->halves[half].subset, &terms, &insertion, &a->sums, err));
    firn_analysis_mix(a, half, s.mixing);
    firn_status status =
        firn_aligned_each_map(a->set, FIRN_COMPONENT_PADDING, a->count, renew_map, &s, err);
    return firn_aligned_agree(a->set, status, err);
}
