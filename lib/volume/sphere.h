/* Correlating and filtering cubic maps within a soft sphere.
 *
 * The results are those of transforms of the whole box, on its own shells. They cost far less: each
 * axis transforms only the lines that cross the sphere and lead to a shell. Calls use the caller's
 * OpenMP threads, whose number does not change the results. */
#ifndef FIRN_VOLUME_SPHERE_H
#define FIRN_VOLUME_SPHERE_H

#include "volume/filter.h"

/* A mask that can be put anywhere, with plans and work space. For one call at a time. */
typedef struct firn_sphere firn_sphere;

/* A voxel of the box, counted from voxel box / 2. The mask does not wrap around. */
typedef struct {
    int x, y, z;
} firn_sphere_centre;

/* The mask is 1 up to radius_px and then falls as a raised cosine of edge_px. Fixes the number of
 * threads. The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_sphere_create(int box_px, int radius_px, int edge_px,
                                              firn_sphere **out, firn_error *err);

void firn_sphere_free(firn_sphere *sphere); /* accepts NULL */

/* Adds weight times the mask to a map. */
void firn_sphere_add(const firn_sphere *sphere, firn_sphere_centre centre, float weight,
                     float *map);

/* The masked FSC of maps 0 and 1, and that of maps 2 and 3. Curves are as in correlation.h. */
void firn_sphere_correlate(firn_sphere *sphere, firn_sphere_centre centre,
                           const float *const maps[4], double *const fsc[2]);

/* Keeps the transform of a map times a filter, up to shell box / 2, for the next function. */
FIRN_NODISCARD firn_status firn_sphere_set_source(firn_sphere *sphere, const float *map,
                                                  const firn_filter *filter, firn_error *err);

/* Filters the source once more, and adds it to a map, times the mask. */
FIRN_NODISCARD firn_status firn_sphere_add_filtered(firn_sphere *sphere, firn_sphere_centre centre,
                                                    const firn_filter *filter, float *map,
                                                    firn_error *err);

#endif
