/* The principal components of how aligned particles differ from their mean.
 *
 * A particle is its scale times a slice of mean + sum z_j V_j, where the coordinates z have unit
 * variance: probabilistic principal components (Tipping and Bishop 1999, J. R. Stat. Soc. B 61,
 * 611), which Punjani and Fleet brought to cryo-EM (2021, J. Struct. Biol. 213, 107702). Errors of
 * scale and pose are projected out. Each half set finds components of its own, from its own random
 * start. Those are then turned to face each other, and ordered by the variance that they share. */
#ifndef FIRN_METHODS_VARIABILITY_COMPONENTS_H
#define FIRN_METHODS_VARIABILITY_COMPONENTS_H

#include "methods/variability/mean.h"

enum { FIRN_MOST_COMPONENTS = FIRN_MOST_POSED_MAPS - 1, FIRN_USUAL_COMPONENT_ITERATIONS = 12 };

typedef struct firn_components firn_components;

typedef struct {
    firn_population population;
    const firn_mean *mean; /* of that population */
    const float *mask;     /* a small map: where the components may differ from zero */
    int count, iteration_count;
    uint32_t seed;
    bool joins; /* found->joined is wanted */

    /* To go on from the maps of an earlier call, [half][component][voxel], after so many of the
     * iterations. NULL and 0 to start afresh. */
    const float *start;
    int iterations_done;

    /* May be NULL. Every rank calls it after each iteration, when only found->maps is set. It may
     * change those, as by a further symmetry, and returns the rank's own status. */
    firn_status (*after_iteration)(void *context, int iterations_done, firn_components *found,
                                   firn_error *err);
    void *context;
} firn_components_request;

typedef struct {
    /* Between the two halves' maps, with frequencies weighted as the images show them; and the
     * value that maps of noise seldom pass. */
    double correlation, chance;
    /* The variance of the particles along the other half's map, less that of noise, over that of
     * noise. Two equal states that lie d deviations of noise apart give d^2 / 4. */
    double signal;
    bool repeats;
} firn_component_evidence;

struct firn_components {
    int count;
    float *maps; /* [half][component][voxel]: small, for one deviation of the coordinate */
    /* [component][voxel], or NULL: the halves' mean, with the largest part of the particle at rest.
     */
    float *joined;
    firn_component_evidence evidence[FIRN_MOST_COMPONENTS];

    /* These follow the subset's order, and come from the other half's maps, so that no particle
     * fits its own noise. With V its slices and R its residual, a particle's log-likelihood is
     * z . pulls - z . stiffness z / 2, where pulls = V . R and stiffness = V . V. */
    float *coordinates; /* [particle][component]: the posterior mean */
    float *pulls;       /* [particle][component] */
    float *stiffness;   /* [particle][firn_triangle_index] */
};

/* Collective. *found starts as {0}, and is released also after a failure. */
FIRN_NODISCARD firn_status firn_components_find(firn_aligned *set,
                                                const firn_components_request *request,
                                                firn_components *found, firn_error *err);

void firn_components_release(firn_components *found);

#endif
