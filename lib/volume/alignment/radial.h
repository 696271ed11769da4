/* Where a map's density lies, and the part of it that depends on the radius alone.
 *
 * A round shell fits itself in every orientation and under every point group, so likeness is judged
 * by the map's features: what is left without that part. Centres count from voxel box / 2. */
#ifndef FIRN_VOLUME_ALIGNMENT_RADIAL_H
#define FIRN_VOLUME_ALIGNMENT_RADIAL_H

#include "base/error.h"
#include "geometry/rotation.h"

/* Weighs positive values by their squares, so that noise in the solvent counts for little. Also
 * gives the radius of gyration. */
firn_vector firn_map_centre_of_mass(const float *map, int box_px, double *radius_px);

/* The map less its mean at each distance from the centre, and zero from reach_px on. `features` may
 * be the map itself. */
FIRN_NODISCARD firn_status firn_map_features(const float *map, int box_px, firn_vector centre_px,
                                             double reach_px, float *features, firn_error *err);

/* Moves a centre, by a few pixels at most, to where the features are weakest. About any other
 * point, a round shell would itself be a feature. `features` is work space of a map's size. */
FIRN_NODISCARD firn_status firn_map_find_roundest(const float *map, int box_px, double reach_px,
                                                  float *features, firn_vector *centre_px,
                                                  firn_error *err);

/* The radius of the largest sphere about the centre that can be interpolated within the box. */
static inline double firn_map_reach_px(int box_px, firn_vector centre_px)
{
    return box_px / 2.0 - 1 - fmax(fabs(centre_px.x), fmax(fabs(centre_px.y), fabs(centre_px.z)));
}

/* Pearson's coefficient of two arrays, with weights unless those are NULL; 0 if one is flat. */
double firn_values_correlation(const float *a, const float *b, const float *weights, int64_t count);

#endif
