/* The directions and in-plane angles that a segment's priors leave to search.
 *
 * These take the place of firn_local_directions and firn_local_psis, and keep their rules: priors
 * are logarithms of Gaussians cut off at three sigma, those of one call sum to 1, at least one
 * candidate is appended, and a sigma of 0 leaves its angle free. */
#ifndef FIRN_METHODS_HELIX_CANDIDATES_H
#define FIRN_METHODS_HELIX_CANDIDATES_H

#include "geometry/neighbourhood.h"
#include "methods/helix/segments.h"

typedef struct {
    firn_euler centre, sigma;
    bool both_polarities; /* 180 - tilt is as likely as tilt */
    double flip_ratio;    /* the weight of psi + 180; 0 for none */
} firn_helix_prior;

/* `local` says that auto-refinement has reached its local order, or that a classification has all
 * three sigmas. Such a search has one polarity: that of the previous angles, even where the
 * segment's priors have the other. */
firn_helix_prior firn_helix_prior_for(const firn_segment *segment, firn_euler previous,
                                      firn_euler sigma, bool local);

/* The weight is a Gaussian in the difference in tilt times one in the difference in rot, both from
 * the nearest symmetry mate of the centre. */
FIRN_NODISCARD firn_status firn_helix_directions(const firn_directions *directions,
                                                 const firn_helix_prior *prior,
                                                 firn_candidate_list *list, firn_error *err);

FIRN_NODISCARD firn_status firn_helix_psis(int psi_count, const firn_helix_prior *prior,
                                           firn_candidate_list *list, firn_error *err);

#endif
