/* The FSC of two half maps, and their noise, by direction (Tan et al. 2017, Nat. Methods 14, 793).
 *
 * One pass over the two transforms sums them in small cells of direction and in shells. A cone then
 * only adds up its cells. */
#ifndef FIRN_VOLUME_VIEWS_CONES_H
#define FIRN_VOLUME_VIEWS_CONES_H

#include "fourier/fourier.h"
#include "volume/views/coverage.h"

#define FIRN_CONE_HALF_ANGLE_DEG 20

/* Start from {0}. */
typedef struct {
    int box_px, last_shell;
    double *sums; /* [cell][shell][term] */
} firn_cones;

/* Takes two transforms of one ball, which reaches last_shell. The caller releases *out, also after
 * a failure. */
FIRN_NODISCARD firn_status firn_cones_measure(const firn_fourier *first, const firn_fourier *second,
                                              int last_shell, firn_cones *out, firn_error *err);

void firn_cones_release(firn_cones *cones);

/* Within the cone about a unit vector or, for NULL, in all directions. The curve has box / 2 + 1
 * shells, and is 0 beyond the last. A shell so small that the cone misses it has the value of all
 * directions. */
void firn_cones_fsc(const firn_cones *cones, const firn_vector *axis, double *fsc);

/* The coverage that the noise shows, without any pose: the difference of two unfiltered and
 * unmasked half maps has a power of 1 / s. Uses the shells up to resolution_shell. */
FIRN_NODISCARD firn_status firn_cones_coverage(const firn_cones *cones, int resolution_shell,
                                               firn_coverage *out, firn_error *err);

#endif
