/* The priors of a search, with RELION's quirks.
 *
 * Priors are natural logarithms. The orientation term and the offset term each have a mean of 1
 * over the coarse samples that are searched, which is the scale of rlnLogLikeliContribution. */
#ifndef FIRN_ENGINE_PRIORS_H
#define FIRN_ENGINE_PRIORS_H

#include "backend/search.h"
#include "engine/model.h"
#include "geometry/grid.h"
#include "geometry/neighbourhood.h"
#include "io/particles.h"
#include "job/settings/settings.h"
#include "methods/helix/candidates.h"

/* For a global search, from the weights [class][direction] that the last iteration learned. These
 * include the class's weight. A pair of weight zero, or of an inactive class, is not searched, but
 * still counts in the mean. */
void firn_direction_prior(const double *weights, const bool *class_active, int class_count,
                          int32_t direction_count, float *prior);

/* For a search at given orientations, from the classes' weights. */
void firn_class_prior(const firn_class_model *classes, int class_count, float *prior);

/* For a local search: appends a particle's directions and in-plane angles to the list, and records
 * both runs in *particle. As in RELION, the weights of classes and directions do not enter. */
FIRN_NODISCARD firn_status firn_local_prior(const firn_settings *settings,
                                            const firn_sampling *sampling,
                                            const firn_directions *directions, int psi_count,
                                            firn_euler centre, firn_candidate_list *list,
                                            firn_batch_particle *particle, firn_error *err);

/* The same for in-plane angles alone. */
FIRN_NODISCARD firn_status firn_planar_prior(const firn_settings *settings,
                                             const firn_sampling *sampling, int psi_count,
                                             double centre_psi_deg, firn_candidate_list *list,
                                             firn_batch_particle *particle, firn_error *err);

/* The same for a segment of a filament. */
FIRN_NODISCARD firn_status firn_segment_prior(const firn_settings *settings,
                                              const firn_helix_prior *prior,
                                              const firn_directions *directions, int psi_count,
                                              firn_candidate_list *list,
                                              firn_batch_particle *particle, firn_error *err);

/* The previous best angles; or, where some angle is free, the input's priors as far as it has any.
 */
firn_euler firn_local_centre(const firn_sampling *sampling, const firn_particles *particles,
                             int64_t id, const firn_assignment *previous);

/* From the particle's prior origin, or from zero, to the origin that its search starts from. */
typedef struct {
    double x_px, y_px;
    bool across_only; /* x is along a filament, and has no prior */
} firn_drift;

firn_drift firn_origin_drift(const firn_particles *particles, const firn_batch_particle *particle);

/* The same in the frame of the particle's filament. */
firn_drift firn_filament_drift(firn_drift drift, const firn_batch_particle *particle);

/* One value for each coarse offset. As in RELION, the drift in pixels is added to the offset in
 * angstrom and the sum is taken for pixels, so the prior's true width is sigma over the pixel size.
 * Consistent units would change ordinary results by several percent. */
void firn_offset_prior(const firn_offsets *offsets, firn_drift drift, double pixel_angstrom,
                       double sigma_angstrom, float *prior);

/* The same for the classes of a 2D classification, as [class][offset]. Each class's mean offset,
 * again taken for pixels, stands in for the particle's prior origin, so the drift is from zero. */
void firn_class_offset_prior(const firn_offsets *offsets, firn_drift drift, double pixel_angstrom,
                             const firn_half_model *half, int class_count, float *prior);

/* The class to which a particle is confined in the iteration that splits one map into several. */
int firn_split_class(uint32_t seed, int64_t id, int class_count);

#endif
