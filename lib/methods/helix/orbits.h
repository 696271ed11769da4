/* How well helices fit a map: the variance of its density along their orbits x, S x, S^2 x, ...
 * through the slab, averaged over the voxels of the slab's lowest rise that lie between the two
 * diameters. Private to this library. */
#ifndef FIRN_METHODS_HELIX_ORBITS_H
#define FIRN_METHODS_HELIX_ORBITS_H

#include "methods/helix/helix.h"

typedef struct firn_orbits firn_orbits;

/* Copies what it needs of the map, and makes room for up to rise_capacity rises a call, all within
 * the options' limits. The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_orbits_create(const firn_helix_options *options,
                                              const firn_helix_box *box, const float *map,
                                              int rise_capacity, firn_orbits **out,
                                              firn_error *err);

void firn_orbits_free(firn_orbits *orbits); /* accepts NULL */

enum { FIRN_TWISTS_AT_ONCE = 6 };

/* Gives variances as [twist][rise], for ascending rises. The rises share the turning of the slab,
 * and neighbouring twists share the cache. */
void firn_orbits_variances(firn_orbits *orbits, const double *twists_deg, int twist_count,
                           const double *rises_angstrom, int rise_count, double *variances);

#endif
