/* One particle's part in a search: what the device is told, and what its answer means.
 *
 * Threads may work on different particles at once. */
#ifndef FIRN_ENGINE_PARTICLE_H
#define FIRN_ENGINE_PARTICLE_H

#include "engine/priors.h"
#include "engine/search_plan.h"

/* Fills *particle and its firn_shift_prior_count priors, and appends its candidates, if it has any.
 */
FIRN_NODISCARD firn_status firn_particle_describe(const firn_search_plan *plan, int64_t id,
                                                  firn_batch_particle *particle, float *shift_prior,
                                                  firn_candidate_list *candidates, firn_error *err);

/* Replaces the particle's assignment in the model, and gives its share of the totals. */
firn_totals firn_particle_assign(const firn_search_plan *plan, const firn_batch_particle *particle,
                                 const firn_posterior *posterior, const float *residual);

/* ---- The usual rules, and their parts for those who replace one ---- */

extern const firn_pose_rules firn_usual_pose_rules;

static inline firn_euler firn_assignment_angles(const firn_assignment *pose)
{
    return (firn_euler){pose->rot_deg, pose->tilt_deg, pose->psi_deg};
}

static inline firn_offset firn_assignment_origin(const firn_assignment *pose)
{
    return (firn_offset){pose->origin_x_angstrom, pose->origin_y_angstrom};
}

/* The direction in an image that has this in-plane angle. */
static inline firn_shift firn_axis_at(double psi_deg)
{
    return (firn_shift){(float)cos(psi_deg * FIRN_RAD_PER_DEG),
                        (float)sin(psi_deg * FIRN_RAD_PER_DEG)};
}

/* Makes the search start from this origin, rounded to pixels unless shifts are not searched. */
void firn_particle_start_at(const firn_search_plan *plan, firn_offset origin,
                            firn_batch_particle *particle);

void firn_particle_orient(firn_euler angles, firn_batch_particle *particle);

/* Makes these angles the particle's only candidate. */
FIRN_NODISCARD firn_status firn_particle_keep_angles(firn_euler angles,
                                                     firn_batch_particle *particle,
                                                     firn_candidate_list *candidates,
                                                     firn_error *err);

/* That of the heaviest sample or the highest peak, in the frame of the search. */
firn_offset firn_best_offset(const firn_search_plan *plan, const firn_posterior *posterior);

/* Sets the pose's origin to where the search started plus this offset, if shifts were searched. */
void firn_particle_move(const firn_search_plan *plan, const firn_batch_particle *particle,
                        firn_offset offset, firn_assignment *pose);

/* What assign_shift returns. With y_only, the distance in y stands for both axes. */
double firn_drift_squares(firn_drift drift, const firn_posterior *posterior);

#endif
