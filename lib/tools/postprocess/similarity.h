/* How like a blurred map is to its copies under a point group, judged at a sample of its voxels. */
#ifndef FIRN_TOOLS_POSTPROCESS_SIMILARITY_H
#define FIRN_TOOLS_POSTPROCESS_SIMILARITY_H

#include "geometry/symmetry.h"

typedef struct {
    float x, y, z; /* from the first voxel */
    float value;
    float level; /* the mean at this distance from the centre */
} firn_similarity_point;

/* Immutable, so threads may share it. */
typedef struct {
    int box_px, point_count;
    int fineness; /* the map has this many voxels along each pixel */
    float *map;
    firn_similarity_point *points;
} firn_similarity;

/* Low-passes a copy of the map at a shell, and picks up to point_count voxels, preferring those
 * that stand out from others as far from centre_px, which counts from voxel box / 2. A map without
 * such voxels gets none. The caller releases *out, also after a failure. */
FIRN_NODISCARD firn_status firn_similarity_start(const float *map, int box_px, int shell,
                                                 firn_vector centre_px, int point_count,
                                                 firn_similarity *out, firn_error *err);

void firn_similarity_release(firn_similarity *similarity); /* accepts {0} */

/* The sum of the squared differences, if the group acts as turn G turn^T about centre_px. It may
 * stop at any value above `enough`. */
double firn_similarity_mismatch(const firn_similarity *similarity, const firn_symmetry *group,
                                const firn_matrix *turn, firn_vector centre_px, double enough);

/* Of the points' values with those of their copies, both less the level. */
double firn_similarity_correlation(const firn_similarity *similarity, const firn_symmetry *group,
                                   const firn_matrix *turn, firn_vector centre_px);

#endif
