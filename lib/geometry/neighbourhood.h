/* The directions and in-plane angles of a local search, with their priors.
 *
 * A prior is the natural logarithm of a Gaussian that is cut off at three sigma, and the priors of
 * one call sum to 1. If no grid point is within the cut-off, the nearest is taken alone, so a call
 * appends at least one candidate. A sigma of 0 leaves its angle free. The work is in proportion to
 * the number of candidates, not to the size of the grid. Threads need only have their own lists. */
#ifndef FIRN_GEOMETRY_NEIGHBOURHOOD_H
#define FIRN_GEOMETRY_NEIGHBOURHOOD_H

#include "geometry/directions.h"

enum { FIRN_CUT_OFF_SIGMAS = 3 };

/* The logarithm of that Gaussian, and -INFINITY from the cut-off on. A grid point exactly there is
 * outside, however its distance was rounded. */
static inline double firn_log_prior(double difference, double sigma)
{
    bool within = fabs(difference) < FIRN_CUT_OFF_SIGMAS * sigma * (1 - 1e-10);
    return within ? -0.5 * (difference / sigma) * (difference / sigma) : -INFINITY;
}

/* Grows as needed. Start from {0}; set count to 0 to use it again. */
typedef struct {
    firn_candidate *items;
    int64_t count, capacity;
    bool out_of_memory; /* an append has failed, which firn_candidate_list_normalise reports */
} firn_candidate_list;

void firn_candidate_list_release(firn_candidate_list *list); /* leaves it empty and usable */

/* Does nothing for a log_weight of -INFINITY, or once memory is short. */
void firn_candidate_list_append(firn_candidate_list *list, int32_t index, double log_weight);

/* Normalises the candidates from first on, or takes them back if the list could not hold them. */
FIRN_NODISCARD firn_status firn_candidate_list_normalise(firn_candidate_list *list, int64_t first,
                                                         firn_error *err);

/* Appends indices into directions, each once, in an order that depends only on the arguments.
 * With both sigmas set, the Gaussian has the larger one, and is in the angle between the centre and
 * the nearest symmetry mate of a direction. With the tilt's alone, it is in the difference in
 * tilt. With the rot's alone it is, as in RELION, in the angle to the plane through the z axis at
 * that rot, so rot + 180 degrees is as likely. Again the mate that makes it least counts.
 * centre.psi_deg is not used. */
FIRN_NODISCARD firn_status firn_local_directions(const firn_directions *directions,
                                                 firn_euler centre, double sigma_rot_deg,
                                                 double sigma_tilt_deg, firn_candidate_list *list,
                                                 firn_error *err);

/* Appends indices of the angles i * 360 / psi_count, each once. */
FIRN_NODISCARD firn_status firn_local_psis(int psi_count, double centre_psi_deg,
                                           double sigma_psi_deg, firn_candidate_list *list,
                                           firn_error *err);

/* The same with mode_count equal Gaussians, evenly spaced. An angle belongs to the nearest. */
FIRN_NODISCARD firn_status firn_multimodal_psis(int psi_count, double centre_psi_deg,
                                                double sigma_psi_deg, int mode_count,
                                                firn_candidate_list *list, firn_error *err);

/* Shares the prior of each of the list's directions from `first` on equally with the directions
 * nearest to its mates under fold-fold symmetry about z, which `directions` must not have. */
FIRN_NODISCARD firn_status firn_relax_directions(const firn_directions *directions, int fold,
                                                 int64_t first, firn_candidate_list *list,
                                                 firn_error *err);

#endif
