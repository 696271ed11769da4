/* The directions and in-plane angles of a local search, with their priors.
 *
 * A prior is the natural logarithm of a Gaussian that is cut off at three sigma, and the priors of
 * one call sum to 1. If no grid point is within the cut-off, the nearest is taken alone, so a call
 * appends at least one candidate. A sigma of 0 leaves its angle free. The work is in proportion to
 * the number of candidates, not to the size of the grid. Threads need only have their own lists. */
#ifndef FIRN_GEOMETRY_NEIGHBOURHOOD_H
#define FIRN_GEOMETRY_NEIGHBOURHOOD_H

#include "geometry/directions.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Grows as needed. Start from {0}; set count to 0 to use it again. */
typedef struct {
    firn_candidate *items;
    int64_t count, capacity;
} firn_candidate_list;

void firn_candidate_list_release(firn_candidate_list *list); /* leaves it empty and usable */

/* False if memory is short. */
bool firn_candidate_list_append(firn_candidate_list *list, int32_t index, double log_weight);

/* Normalises the candidates from first on, or takes them back if the list could not hold them. */
FIRN_NODISCARD firn_status firn_candidate_list_normalise(firn_candidate_list *list, int64_t first,
                                                         bool out_of_memory, firn_error *err);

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

/* The same with a second Gaussian of equal weight at the opposite angle. */
FIRN_NODISCARD firn_status firn_bimodal_psis(int psi_count, double centre_psi_deg,
                                             double sigma_psi_deg, firn_candidate_list *list,
                                             firn_error *err);

/* Shares the prior of each of the list's directions from `first` on equally with the directions
 * nearest to its mates under fold-fold symmetry about z, which `directions` must not have. */
FIRN_NODISCARD firn_status firn_relax_directions(const firn_directions *directions, int fold,
                                                 int64_t first, firn_candidate_list *list,
                                                 firn_error *err);

#ifdef __cplusplus
}
#endif

#endif
