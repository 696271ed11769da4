/* Point groups in RELION's settings, their asymmetric units, and distances between orientations.
 *
 * A symmetric map obeys V(G r) = V(r) for each operator G, so for a rotation A and A G are the same
 * view. A mirror takes a direction to one whose projection is the mirror image, which no turn in
 * the plane can match. So searches know only of a group's rotations, while maps and sums get all of
 * its operators. A group is immutable, so threads may share it. */
#ifndef FIRN_GEOMETRY_SYMMETRY_H
#define FIRN_GEOMETRY_SYMMETRY_H

#include "base/error.h"
#include "geometry/generators.h"

typedef struct {
    char name[64]; /* as "C3v"; or the start of a file's path */
    /* Of the rotations: 'C', 'D', 'T', 'O' or 'I', or 0 if their axes lie as in no named group. */
    char family;
    int order;      /* the number of rotations */
    int full_order; /* twice that if there are mirrors or an inversion, and otherwise the same */
    /* The identity, the other rotations, and then the rest. complete_sums takes operators + 1 and
     * full_order - 1. */
    firn_matrix *operators;
    /* The rotations' asymmetric unit is where wall . d >= 0 for each of these unit vectors. */
    int wall_count;
    firn_vector *walls;
} firn_symmetry;

/* Whether the text names a file of generators, which goes before a group of that name. */
bool firn_symmetry_is_file(const char *name);

/* Knows Cn, Dn, T, O, I and I1 to I4; Ci, Cs, Cnv, Cnh, Sn, Dnv (or Dnd), Dnh, Td, Th, Oh, Ih and
 * I1h to I4h; all in either case; and files as in geometry/generators.h. Anything else is an error
 * that says what is wrong. The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_symmetry_create(const char *name, firn_symmetry **out,
                                                firn_error *err);

void firn_symmetry_free(firn_symmetry *symmetry); /* accepts NULL */

/* For work that knows only the rotations of the named groups: fails for any other group. */
FIRN_NODISCARD firn_status firn_symmetry_require_plain(const firn_symmetry *symmetry,
                                                       const char *work, firn_error *err);

/* The orientation that gives the same image as `a`, by one of the full_order operators. */
firn_matrix firn_symmetry_mate(const firn_symmetry *symmetry, int index, const firn_matrix *a);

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
