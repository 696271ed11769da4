/* Which point group a map that was made without symmetry supports: Cn, Dn, T, O or I.
 *
 * For each candidate, the axes are searched for (axes.h). Each kind of axis is then judged by how
 * well one half map agrees with the other's copies, relative to how well the two agree as they are
 * (harmonics.h), in all the detail that they share (detail.h). A group is as good as its worst
 * axis, and is tried only if its subgroups have some support. Uses the caller's OpenMP threads,
 * whose number does not change the result. */
#ifndef FIRN_VOLUME_ALIGNMENT_POINT_GROUP_H
#define FIRN_VOLUME_ALIGNMENT_POINT_GROUP_H

#include "volume/alignment/harmonics.h"
#include "volume/alignment/motion.h"

typedef enum {
    FIRN_SYMMETRY_ABSENT,
    FIRN_SYMMETRY_APPROXIMATE, /* a pseudo-symmetry, or one that the data leave in doubt */
    FIRN_SYMMETRY_HOLDS,
} firn_symmetry_support;

typedef struct {
    char name[8]; /* as for --sym */
    int order;
    firn_symmetry_support support;
    firn_agreement agreement;
    /* The density of a part that only some of the copies have, over the map's highest. It is
     * measured only for a group that would otherwise hold, and is 0 within the noise. */
    double odd_part;
    firn_map_motion motion; /* onto RELION's axes, for firn_map_move */
} firn_group_evidence;

enum { FIRN_MOST_TRIED_GROUPS = 32 };

typedef struct {
    firn_group_evidence group; /* the largest that holds, or C1 */
    /* Whether it is safe to impose. It is not if the group is C1, if the halves share little
     * detail, if they were made with this symmetry, or if there is only one map. */
    bool strong;
    firn_group_evidence approximate; /* the largest such group beyond that; order 0 if none is */
    double judged_angstrom;          /* the finest detail used; 0 if the halves share none */
    char verdict[480];               /* all of that, in a few sentences */

    int tried_count;
    firn_group_evidence tried[FIRN_MOST_TRIED_GROUPS];
} firn_point_group;

/* The halves are unfiltered and independent, with a box of at least 8. The second may be NULL. If
 * finest_angstrom is positive, finer detail is not used. Checks for requests to stop. */
FIRN_NODISCARD firn_status firn_point_group_find(const float *const halves[2], firn_map_grid grid,
                                                 double finest_angstrom, firn_point_group *out,
                                                 firn_error *err);

#endif
