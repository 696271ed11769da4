/* Private to lib/methods/variability: what the stages of a component analysis share. */
#ifndef FIRN_METHODS_VARIABILITY_ANALYSIS_H
#define FIRN_METHODS_VARIABILITY_ANALYSIS_H

#include "methods/variability/components.h"
#include "methods/variability/rigid.h"

/* Components are small against the mean, and so are the errors of slices without padding. */
enum { FIRN_COMPONENT_PADDING = 1 };

typedef struct {
    firn_subset subset;
    int64_t *places; /* in the population's subset */
} firn_analysed_half;

typedef struct {
    firn_aligned *set;
    const firn_components_request *request;
    firn_components *found;
    int count; /* of components */
    firn_analysed_half halves[2];

    firn_pool pool;
    /* [half][voxel]: what the half's particles have in common beyond the mean. Without it the two
     * halves' residuals would be opposite, and could pass for a component that repeats. */
    float *offsets;
    firn_volumes spectra, sums;
    /* By particle of one half, or of both for the shares. */
    float *products, *coefficients;
    firn_target_share *shares;
    float *work_map;
    firn_rigid_changes rigid;
    double mask_share; /* of the box */
} firn_analysis;

/* [new component][old component] */
typedef double firn_mixing[FIRN_MOST_COMPONENTS][FIRN_MOST_COMPONENTS];

static inline float *firn_component_map(const firn_analysis *a, int half, int component)
{
    return a->found->maps + ((int64_t)half * a->count + component) * a->set->voxel_count;
}

/* Of a particle: those of the mean, the components and, last, the offset. */
static inline int firn_analysis_term_count(const firn_analysis *a)
{
    return FIRN_TERMS_WITH_MEAN + a->count + 1;
}

/* Collective. Fits a half's offset; in offset.c. */
FIRN_NODISCARD firn_status firn_analysis_fit_offset(firn_analysis *a, int half, firn_error *err);

/* Replaces a half's maps by combinations of them. */
void firn_analysis_mix(const firn_analysis *a, int half, firn_mixing mixing);

/* Collective. Leaves the products of one half's particles with the mean and with the maps of
 * map_half, and gives their terms. */
FIRN_NODISCARD firn_status firn_analysis_multiply(firn_analysis *a, int half, int map_half,
                                                  int last_shell, firn_posed_terms *terms,
                                                  firn_error *err);

/* What those products say of a particle's coordinates; see firn_components. */
typedef struct {
    double scale;
    double pulls[FIRN_MOST_COMPONENTS];
    double stiffness[FIRN_MOST_COMPONENTS * FIRN_MOST_COMPONENTS]; /* count rows of count */
    firn_projected projected;
} firn_particle_view;

void firn_analysis_view(const firn_analysis *a, int half, int64_t index, firn_particle_view *view);

/* The posterior mean of a particle's coordinates. Adds the prior to the view's stiffness. */
void firn_view_solve(firn_particle_view *view, int count, double *coordinates);

/* Collective. One iteration of one half; in iterate.c. */
FIRN_NODISCARD firn_status firn_analysis_improve(firn_analysis *a, int half, int last_shell,
                                                 bool localises, firn_error *err);

/* Damps a map, before its mask, wherever it is no stronger than its noise. work has room for a
 * spectrum of the analysis. In localise.c. */
FIRN_NODISCARD firn_status firn_analysis_localise(const firn_aligned *set, firn_padded *padded,
                                                  firn_volume_grid grid, firn_complex *work,
                                                  float *map, firn_error *err);

/* Collective. Turns the halves' maps to face each other, and gives the evidence and the
 * coordinates; in evidence.c. */
FIRN_NODISCARD firn_status firn_analysis_conclude(firn_analysis *a, firn_error *err);

#endif
