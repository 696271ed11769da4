/* How like a blurred map is to its copies under a point group, judged at a sample of its voxels. */
#ifndef FIRN_TOOLS_POSTPROCESS_LIKENESS_H
#define FIRN_TOOLS_POSTPROCESS_LIKENESS_H

#include "geometry/symmetry.h"

typedef struct {
    float x, y, z; /* from the first voxel */
    float value;
    float level; /* the mean at this distance from the centre */
} firn_likeness_point;

/* Immutable, so threads may share it. */
typedef struct {
    int box_px, point_count;
    int fineness; /* the map has this many voxels along each pixel */
    float *map;
    firn_likeness_point *points;
} firn_likeness;

/* Low-passes a copy of the map at a shell, and picks up to point_count voxels, preferring those
 * that stand out from others as far from centre_px, which counts from voxel box / 2. A map without
 * such voxels gets none. The caller releases *out, also after a failure. */
FIRN_NODISCARD firn_status firn_likeness_start(const float *map, int box_px, int shell,
                                               firn_vector centre_px, int point_count,
                                               firn_likeness *out, firn_error *err);

void firn_likeness_release(firn_likeness *likeness); /* accepts {0} */

/* The sum of the squared differences, if the group acts as turn G turn^T about centre_px. It may
 * stop at any value above `enough`. */
double firn_likeness_mismatch(const firn_likeness *likeness, const firn_symmetry *group,
                              const firn_matrix *turn, firn_vector centre_px, double enough);

/* Of the points' values with those of their copies, both less the level. */
double firn_likeness_correlation(const firn_likeness *likeness, const firn_symmetry *group,
                                 const firn_matrix *turn, firn_vector centre_px);

#endif
