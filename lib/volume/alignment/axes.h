/* Finding the symmetry axes of a map, on the caller's OpenMP threads.
 *
 * The search minimises the squared difference between the map and its copies under the group: first
 * over trial orientations on a blurred map, and then by ever smaller steps on sharper ones. The
 * result does not depend on the number of threads. */
#ifndef FIRN_VOLUME_ALIGNMENT_AXES_H
#define FIRN_VOLUME_ALIGNMENT_AXES_H

#include "geometry/symmetry.h"

typedef struct {
    const firn_symmetry *group; /* not C1 */
    int least_trial_count;      /* raised to what the group needs */
    double first_step_deg;
    double finest_shell;
    bool only_about_z, keeps_centre;
    bool rough; /* stops at about half a degree, in a quarter of the time */
} firn_axes_search;

/* map(turn r + centre_px) is the map with its axes in the group's setting. Of the turns that
 * achieve this, it is the smallest. */
typedef struct {
    firn_matrix turn;
    firn_vector centre_px; /* from voxel box / 2 */
    /* Of the blurred map with its copies, apart from what depends on the radius alone. */
    double correlation;
} firn_axes;

/* Checks for requests to stop. */
FIRN_NODISCARD firn_status firn_axes_find(const float *map, int box_px,
                                          const firn_axes_search *search, firn_axes *out,
                                          firn_error *err);

/* Improves axes that are within a degree or so, by all the detail up to the search's finest shell.
 * The map need not be positive, so its radius of gyration is given. */
FIRN_NODISCARD firn_status firn_axes_polish(const float *map, int box_px,
                                            const firn_axes_search *search, double radius_px,
                                            firn_axes *axes, firn_error *err);

#endif
