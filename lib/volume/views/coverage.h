/* How evenly the particles' views cover Fourier space.
 *
 * Each view measures one plane of it. With s the number of planes through a direction, the noise of
 * a shell is the mean of 1 / s, so the sampling compensation factor 1 / (mean s times mean 1 / s)
 * is the share of the particles that even views would need for the same FSC (Baldwin and Lyumkis
 * 2020, Prog. Biophys. Mol. Biol. 150, 160). It is 1 for even views, 8 / pi^2 for side views all
 * around, and 0 if a cone is missing. */
#ifndef FIRN_VOLUME_VIEWS_COVERAGE_H
#define FIRN_VOLUME_VIEWS_COVERAGE_H

#include "base/error.h"
#include "geometry/rotation.h"

/* Below this factor views are strongly preferred: most particles add nothing. */
#define FIRN_POOR_COVERAGE 0.5

typedef struct {
    double factor; /* the sampling compensation factor */
    firn_vector
        weakest; /* the axis, with z >= 0, about which Fourier space has the fewest planes */
} firn_coverage;

/* Gives a particle's viewing direction. */
typedef firn_vector firn_direction_source(const void *context, int64_t particle);

/* A segment of a helix is inserted once for each of its asymmetric units. */
typedef struct {
    const char *point_group;
    int unit_count; /* 1 without helical symmetry */
    double twist_deg;
} firn_view_copies;

/* Counts each particle with all its copies. An unknown group is FIRN_BAD_INPUT. */
FIRN_NODISCARD firn_status firn_coverage_of_views(firn_direction_source *direction_of,
                                                  const void *context, int64_t particle_count,
                                                  firn_view_copies copies, firn_coverage *out,
                                                  firn_error *err);

/* From positive values of s, on any scale, at the `count` lines of firn_spread_line. */
firn_coverage firn_coverage_of_sampling(const double *sampling, int count);

#endif
