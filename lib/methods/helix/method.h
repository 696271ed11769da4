/* Where the loop calls the mathematics of helices. All of it does nothing without --helix, and
 * a 2D classification has only its start and its band. */
#ifndef FIRN_METHODS_HELIX_METHOD_H
#define FIRN_METHODS_HELIX_METHOD_H

#include "engine/refinement.h"
#include "methods/helix/maps.h"

/* Of the band that images are masked to; 0 for none. */
static inline double firn_tube_radius_angstrom(const firn_refinement *job)
{
    const firn_helix_options *helix = &job->settings->helix;
    return helix->enabled || job->model->shape.planar ? fmax(0, helix->outer_diameter_angstrom / 2)
                                                      : 0;
}

/* The direction of a segment's filament at the start: its psi prior, or else its psi. */
static inline double firn_filament_psi_deg(const firn_refinement *job, int64_t id)
{
    const double *priors = job->data.particles->psi_prior_deg;
    return priors && !isnan(priors[id]) ? priors[id] : job->model->assignments[id].psi_deg;
}

static inline firn_shift firn_filament_axis(double psi_deg)
{
    return (firn_shift){(float)cos(psi_deg * FIRN_RAD_PER_DEG),
                        (float)sin(psi_deg * FIRN_RAD_PER_DEG)};
}

/* For a new model. Checks the options against its box, reads the segments' priors, and starts the
 * particles' angles and the classes' helices. */
FIRN_NODISCARD firn_status firn_helix_job_start(const firn_refinement *job, firn_error *err);

/* For workers. Sets what flattens a helix that has no solvent mask: the cylinder, made at its first
 * use, or nothing where imposing the symmetry masks the map already. */
FIRN_NODISCARD firn_status firn_helix_job_flattening(firn_refinement *job, firn_map_filter *filter,
                                                     firn_error *err);

/* complete_sums for any job: with the point group, and before it the copies along a helix. */
FIRN_NODISCARD firn_status firn_helix_job_complete_sums(const firn_refinement *job, int slot,
                                                        firn_helix helix, firn_error *err);

/* Refits *fit, which comes with the class's helix, if that is due, and imposes it on the map. */
FIRN_NODISCARD firn_status firn_helix_job_symmetrise(const firn_refinement *job,
                                                     firn_helix_fit *fit, float *map,
                                                     firn_error *err);

/* Gives a class, in all halves, the mean of its fits, and warns of those that met a limit. */
void firn_helix_job_adopt(const firn_refinement *job, int class_index, const firn_helix_fit *fits,
                          int fit_count);

/* At the end of an iteration: moves the segments' priors after their new poses. */
FIRN_NODISCARD firn_status firn_helix_job_refresh(const firn_refinement *job, firn_error *err);

#endif
