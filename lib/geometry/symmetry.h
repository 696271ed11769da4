/* Point groups in RELION's settings, their asymmetric units, and distances between orientations.
 *
 * A symmetric map obeys V(G r) = V(r) for each operator G, so A and A G are the same view. A group
 * is immutable, so threads may share it. */
#ifndef FIRN_GEOMETRY_SYMMETRY_H
#define FIRN_GEOMETRY_SYMMETRY_H

#include "base/error.h"
#include "geometry/rotation.h"

enum { FIRN_LARGEST_FOLD = 1000, FIRN_LARGEST_WALL_COUNT = 3 };

typedef struct {
    char name[8]; /* in capitals */
    char family;  /* 'C', 'D', 'T', 'O' or 'I' */
    int order;
    /* `order` of them, the identity first; complete_sums takes operators + 1 and order - 1. */
    firn_matrix *operators;
    /* The asymmetric unit is where wall . d >= 0 for each of these unit vectors. */
    int wall_count;
    firn_vector walls[FIRN_LARGEST_WALL_COUNT];
} firn_symmetry;

/* Knows Cn, Dn, T, O, I and I1 to I4, in either case. Anything else is an error that says what is
 * wrong with the name. The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_symmetry_create(const char *name, firn_symmetry **out,
                                                firn_error *err);

void firn_symmetry_free(firn_symmetry *symmetry); /* accepts NULL */

/* How far inside the asymmetric unit a unit vector lies: the sine of its angle to the nearest wall,
 * negative outside, and 1 for C1. */
double firn_symmetry_depth(const firn_symmetry *symmetry, firn_vector direction);

/* The same view with its direction in the asymmetric unit; a itself if it is there already. */
firn_matrix firn_symmetry_fold(const firn_symmetry *symmetry, const firn_matrix *a);

/* The mean of the three angles between corresponding rows, minimised over the group. This is
 * RELION's measure of change, and not the angle of the relative rotation. */
double firn_orientation_distance_deg(const firn_symmetry *symmetry, const firn_matrix *a,
                                     const firn_matrix *b);

#endif
