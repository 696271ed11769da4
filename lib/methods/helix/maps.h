/* Helical masks and symmetry in real space, on the host.
 *
 * The slab is the part of a map with |z| <= central_share * box / 2. These functions use OpenMP,
 * and their results do not depend on the number of threads. */
#ifndef FIRN_METHODS_HELIX_MAPS_H
#define FIRN_METHODS_HELIX_MAPS_H

#include "methods/helix/helix.h"

/* Fills a map with the soft hollow cylinder that flattens references when the symmetry is ignored.
 * It runs through the whole box. */
void firn_helix_cylinder_mask(const firn_helix_options *options, const firn_helix_box *box,
                              float *mask);

/* Replaces each voxel by the mean of its symmetry mates in the slab, interpolated trilinearly, and
 * masks the result with the hollow cylinder and the particle's sphere. The rise must be within the
 * options' limits. */
FIRN_NODISCARD firn_status firn_helix_symmetrise(const firn_helix_options *options,
                                                 const firn_helix_box *box, firn_helix helix,
                                                 float *map, firn_error *err);

typedef struct {
    firn_helix helix;
    double variance;                    /* the mean along the orbits, at that helix */
    bool twist_at_limit, rise_at_limit; /* the best value may lie outside: worth a warning */
} firn_helix_fit;

/* Finds the twist and rise at which the density varies least along the orbits that start in the
 * slab's lowest rise, between the two diameters. A grid over the whole of both ranges is refined
 * about its best point to 1e-5 of the values. A featureless map gives the initial values. */
FIRN_NODISCARD firn_status firn_helix_search(const firn_helix_options *options,
                                             const firn_helix_box *box, const float *map,
                                             firn_helix_fit *fit, firn_error *err);

#endif
