/* What the searches for symmetry axes and for the fit of two maps share: trial placements that are
 * spread over all orientations, thinned out, and improved by ever smaller steps.
 *
 * Calls use the caller's OpenMP threads, whose number does not change the results. */
#ifndef FIRN_VOLUME_ALIGNMENT_TRIALS_H
#define FIRN_VOLUME_ALIGNMENT_TRIALS_H

#include "base/error.h"
#include "geometry/rotation.h"

typedef struct {
    firn_matrix turn;
    firn_vector centre_px; /* from voxel box / 2 */
    double mismatch;
} firn_trial;

/* Moves 0 to 2 turn about the trial's own x, y and z, and 3 to 5 shift along them. */
enum { FIRN_TRIAL_MOVE_COUNT = 6 };

typedef struct {
    const void *context;
    /* May stop at any value above `enough`. Called on several threads at once. */
    double (*mismatch)(const void *context, const firn_trial *trial, double enough);
    /* Whether a relative turn is too small to lead to another optimum. */
    bool (*is_slight)(const void *context, const firn_matrix *turn);
    bool forbidden[FIRN_TRIAL_MOVE_COUNT];
    double radius_px; /* of gyration; makes a shift comparable with a turn */
} firn_trial_judge;

/* The shell of a box that has about ten waves around a particle of this radius of gyration. A map
 * blurred to it is smooth enough for a few thousand trials. */
static inline double firn_trials_first_shell(int box_px, double radius_px)
{
    return 10 * box_px / (2 * FIRN_PI * radius_px);
}

/* One of `count` evenly spread rotations. The first is the identity. */
firn_matrix firn_spread_turn(int index, int count);

/* Whether a rotation is by less than 12 degrees. */
bool firn_turn_is_slight(const firn_matrix *turn);

static inline double firn_matrix_trace(const firn_matrix *a)
{
    return a->m[0][0] + a->m[1][1] + a->m[2][2];
}

static inline firn_vector firn_vector_scaled(firn_vector v, double factor)
{
    return (firn_vector){factor * v.x, factor * v.y, factor * v.z};
}

/* The matrix after a turn about its own axis 0, 1 or 2. */
firn_matrix firn_matrix_turned(const firn_matrix *a, int axis, double angle_rad);

/* Fills in the mismatches, and checks for requests to stop. */
FIRN_NODISCARD firn_status firn_trials_score(const firn_trial_judge *judge, int count,
                                             firn_trial *trials, firn_error *err);

/* Leaves the best that are unlike each other at the front, in order, and gives their number. */
int firn_trials_keep_best(const firn_trial_judge *judge, int count, int wanted, firn_trial *trials);

/* Takes each trial downhill, and then keeps the best as above. */
int firn_trials_descend(const firn_trial_judge *judge, double first_step_deg, double last_step_deg,
                        int count, firn_trial *trials);

#endif
