/* Maps of the particles in order along a coordinate, such as a component's.
 *
 * Each frame is a reconstruction from a range of the particles, so a series can follow a curved
 * path, which the mean plus a component cannot. The frames' centres divide the particles evenly. A
 * particle is shared between the two nearest, which makes neighbours overlap. */
#ifndef FIRN_METHODS_VARIABILITY_SERIES_H
#define FIRN_METHODS_VARIABILITY_SERIES_H

#include "methods/variability/mean.h"

enum { FIRN_MOST_FRAMES = FIRN_MOST_TARGETS };

typedef struct {
    int count;   /* the caller sets it: at least 2 */
    float *maps; /* [frame][voxel]: small, and all filtered to what one frame's particles support */
    double coordinates[FIRN_MOST_FRAMES]; /* the mean of each frame's particles */
    firn_volumes sums, work;
} firn_map_series;

/* Collective. coordinates follow the subset's order, `stride` apart. *series may be used again for
 * as many frames, and is released also after a failure. */
FIRN_NODISCARD firn_status firn_map_series_make(firn_aligned *set,
                                                const firn_population *population,
                                                const firn_mean *mean, const float *coordinates,
                                                int stride, firn_map_series *series,
                                                firn_error *err);

void firn_map_series_release(firn_map_series *series);

#endif
