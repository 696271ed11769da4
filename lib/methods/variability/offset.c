/* The least-squares map, within the mask, of what the scaled mean leaves of one half's particles.
 * Without the mask the rounds would diverge at the faces of the box, which the taper magnifies. */
#include <string.h>

#include "methods/variability/analysis.h"
#include "volume/reconstruction/sums.h"

/* Dividing by the weights is not exact, above all where views are uneven. The second round inserts
 * what the first has left. */
enum { ROUNDS = 2 };

/* The prior only guards voxels that hardly any particle reaches. */
#define PRIOR_OF_MEAN_WEIGHT 0.01

typedef struct {
    const firn_analysis *analysis;
    float *offset;
} fitting;

static firn_status add_step(void *context, int index, firn_padded *padded, firn_error *err)
{
    const fitting *f = context;
    const firn_analysis *a = f->analysis;
    int shell_count = a->set->shell_count, last = a->request->population.last_shell;
    double weights[shell_count];
    float prior[shell_count];
    FIRN_TRY(firn_population_symmetrise(&a->request->population, padded, &a->sums, index, err));
    firn_sums_mean_weights(padded, a->sums.grid, firn_sums_in(&a->sums, index), weights);
    for (int j = 0; j < shell_count; j++)
        prior[j] = (float)fmax(PRIOR_OF_MEAN_WEIGHT * weights[firn_least(j, last - 1)], 1e-30);
    firn_map_update update = {&a->sums, index, prior, 0, firn_spectrum_in(&a->spectra, 0)};
    FIRN_TRY(firn_map_add_residuals(&update, padded, a->work_map, err));
    for (int64_t i = 0; i < a->set->voxel_count; i++)
        f->offset[i] += a->work_map[i] * a->request->mask[i];
    return FIRN_OK;
}

firn_status firn_analysis_fit_offset(firn_analysis *a, int half, firn_error *err)
{
    enum { TERMS = FIRN_TERMS_WITH_MEAN + 1 };
    firn_aligned *set = a->set;
    const firn_analysed_half *own = &a->halves[half];
    const firn_mean *mean = a->request->mean;
    int last = a->request->population.last_shell;
    fitting f = {a, a->offsets + half * set->voxel_count};
    firn_aligned_insertion insertion = {a->coefficients, 1, a->shares,
                                        firn_aligned_grid(set, FIRN_COMPONENT_PADDING, last)};
    for (int64_t i = 0; i < own->subset.count; i++) {
        float scale = mean->scales[own->places[i]];
        float *coefficients = memset(a->coefficients + i * TERMS, 0, TERMS * sizeof(float));
        coefficients[FIRN_TERM_IMAGE] = 1;
        coefficients[FIRN_TERM_MEAN] = coefficients[TERMS - 1] = -scale;
        a->shares[i] = (firn_target_share){scale, scale * scale};
    }
    for (int round = 0; round < ROUNDS; round++) {
        firn_status status =
            firn_aligned_analyse(set, f.offset, 1, insertion.grid, &a->spectra, err);
        FIRN_TRY(firn_aligned_agree(set, status, err));
        firn_posed_terms terms = firn_aligned_terms(set, last, &mean->spectrum, &a->spectra, 0, 1);
        FIRN_TRY(firn_aligned_insert(set, own->subset, &terms, &insertion, &a->sums, err));
        status = firn_aligned_each_map(set, FIRN_COMPONENT_PADDING, 1, add_step, &f, err);
        FIRN_TRY(firn_aligned_agree(set, status, err));
    }
    return FIRN_OK;
}
