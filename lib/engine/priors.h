/* The priors of a search, with RELION's quirks.
 *
 * Priors are natural logarithms. The orientation term and the offset term each have a mean of 1
 * over the coarse samples that are searched, which is the scale of rlnLogLikeliContribution. */
#ifndef FIRN_ENGINE_PRIORS_H
#define FIRN_ENGINE_PRIORS_H

#include "backend/search.h"
#include "engine/model.h"
#include "engine/options.h"
#include "geometry/neighbourhood.h"
#include "io/particles/particles.h"

/* For a global search, from the weights [class][direction] that the last iteration learned. These
 * include the class's weight. A pair of weight zero, or of an inactive class, is not searched, but
 * still counts in the mean. */
void firn_direction_prior(const double *weights, const bool *class_active, int class_count,
                          int32_t direction_count, float *prior);

/* For a search at given orientations, from the classes' weights. */
void firn_class_prior(const firn_class_model *classes, int class_count, float *prior);

/* In a local search a particle has a run of directions in the list, and then one of in-plane
 * angles. These end each run once it has been appended, from particle->first_direction on, and
 * record it in *particle. As in RELION, the weights of classes and directions do not enter. */
FIRN_NODISCARD firn_status firn_prior_end_directions(const firn_directions *directions,
                                                     int relax_order, firn_candidate_list *list,
                                                     firn_batch_particle *particle,
                                                     firn_error *err);
void firn_prior_end_psis(firn_candidate_list *list, firn_batch_particle *particle);

/* Appends both runs about a centre. Without directions, the search is in the plane. */
FIRN_NODISCARD firn_status firn_local_prior(const firn_engine_options *options,
                                            const firn_sampling *sampling,
                                            const firn_directions *directions, int psi_count,
                                            firn_euler centre, firn_candidate_list *list,
                                            firn_batch_particle *particle, firn_error *err);

/* The previous best angles; or, where some angle is free, the input's priors as far as it has any.
 */
firn_euler firn_local_centre(const firn_sampling *sampling, const firn_particles *particles,
                             int64_t id, const firn_assignment *previous);

/* From the particle's prior origin, or from zero, to the origin that its search starts from. */
typedef struct {
    double x_px, y_px;
    bool y_only; /* x has no prior */
} firn_drift;

firn_drift firn_origin_drift(const firn_particles *particles, const firn_batch_particle *particle);

/* The width of the prior on shifts along each axis, given the one that has been learned. */
static inline firn_offset firn_offset_sigma(const firn_engine_options *options,
                                            double sigma_angstrom)
{
    if (options->offset_range_x_angstrom > 0)
        return (firn_offset){options->offset_range_x_angstrom / 3,
                             options->offset_range_y_angstrom / 3};
    return (firn_offset){sigma_angstrom, sigma_angstrom};
}

/* One value for each coarse offset. As in RELION, the drift in pixels is added to the offset in
 * angstrom and the sum is taken for pixels, so the prior's true width is sigma over the pixel size.
 * Consistent units would change ordinary results by several percent. */
void firn_offset_prior(const firn_offsets *offsets, firn_drift drift, double pixel_angstrom,
                       firn_offset sigma, float *prior);

enum { FIRN_LISTED_DRIFT_PX = 31 };

/* The normalisers of one search's priors by class, for drifts of whole pixels, which many particles
 * share. It starts as zeros, and threads may fill it together. */
typedef struct firn_class_prior_means {
    _Atomic float log_mean[2 * FIRN_LISTED_DRIFT_PX + 1][2 * FIRN_LISTED_DRIFT_PX + 1];
} firn_class_prior_means;

/* The same with a centre for each class, as [class][offset]. Each class's mean offset,
 * again taken for pixels, stands in for the particle's prior origin, so the drift is from zero. */
void firn_class_offset_prior(const firn_offsets *offsets, firn_drift drift, double pixel_angstrom,
                             firn_offset sigma, const firn_half_model *half, int class_count,
                             firn_class_prior_means *means, float *prior);

/* The class to which a particle is confined in the iteration that splits one map into several. */
int firn_split_class(uint32_t seed, int64_t id, int class_count);

#endif
