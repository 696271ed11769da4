/* How like a blurred map is to its copies under a point group, or to another map, judged at a
 * sample of its voxels. */
#ifndef FIRN_VOLUME_ALIGNMENT_SIMILARITY_H
#define FIRN_VOLUME_ALIGNMENT_SIMILARITY_H

#include "geometry/symmetry.h"

typedef struct {
    float x, y, z; /* from the first voxel */
    float value;
} firn_similarity_point;

/* Immutable, so threads may share it. */
typedef struct {
    int box_px, shell, point_count;
    bool has_splines; /* the map holds their coefficients */
    float *map;
    firn_similarity_point *points;
} firn_similarity;

/* Low-passes a copy of the map at a shell, and picks up to point_count voxels, preferring those
 * that stand out from others as far from centre_px, which counts from voxel box / 2. A map without
 * such voxels gets none. The caller releases *out, also after a failure. */
FIRN_NODISCARD firn_status firn_similarity_start(const float *map, int box_px, int shell,
                                                 firn_vector centre_px, int point_count,
                                                 firn_similarity *out, firn_error *err);

/* For a map that is to be interpolated: fits splines if its waves span few voxels. */
void firn_similarity_prepare_copies(firn_similarity *similarity);

void firn_similarity_release(firn_similarity *similarity); /* accepts {0} */

/* The sum of the squared differences, if the group acts as turn G turn^T about centre_px. It may
 * stop at any value above `enough`. */
double firn_similarity_mismatch(const firn_similarity *similarity, const firn_symmetry *group,
                                const firn_matrix *turn, firn_vector centre_px, double enough);

/* Leaves only the features (radial.h) about a centre, in the map and in the points. */
FIRN_NODISCARD firn_status firn_similarity_keep_features(firn_similarity *similarity,
                                                         firn_vector centre_px, firn_error *err);

/* Of the points' values with those of their copies. */
double firn_similarity_correlation(const firn_similarity *similarity, const firn_symmetry *group,
                                   const firn_matrix *turn, firn_vector centre_px);

/* The correlation of every stride-th point's value with that of another map of the same box, if the
 * point at from_px + r lies at to_px + turn r there. */
double firn_similarity_match(const firn_similarity *similarity, const firn_similarity *other,
                             const firn_matrix *turn, firn_vector from_px, firn_vector to_px,
                             int stride);

#endif
