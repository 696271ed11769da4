/* Two half maps, prepared so that their symmetry can be judged by all the detail that they share.
 *
 * The power of a map lies in its coarsest shells, where a pseudo-symmetry is as good as a true one.
 * So its features (radial.h) are whitened, up to the resolution at which the halves still agree. */
#ifndef FIRN_VOLUME_ALIGNMENT_DETAIL_H
#define FIRN_VOLUME_ALIGNMENT_DETAIL_H

#include "geometry/rotation.h"
#include "volume/resample.h"

typedef struct {
    firn_map_grid grid; /* of the input's extent, with no more voxels than the detail needs */
    double radius_px;   /* of gyration */
    double reach_px;    /* the features end here */
    int last_shell;     /* 0 if the halves share no features, and then no maps follow */

    float *mean, *noise; /* half the sum and half the difference of the input, unfiltered */
    float *whitened;     /* the mean's features */
    float *halves[2];    /* each one's whitened features, as the coefficients of splines */
} firn_detail;

/* With NULL for the second half, the first stands for both, and only its coarse detail is used
 * unless finest_angstrom is positive. The caller releases *out, also after a failure. */
FIRN_NODISCARD firn_status firn_detail_prepare(const float *const halves[2], firn_map_grid grid,
                                               double finest_angstrom, firn_detail *out,
                                               firn_error *err);

void firn_detail_release(firn_detail *detail); /* accepts {0} */

#endif
