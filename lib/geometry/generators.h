/* Point groups from their generators, and RELION's files of those.
 *
 * A file has a generator on each line: "rot_axis N X Y Z", "mirror_plane X Y Z" with the plane's
 * normal, or "inversion". '#' and ';' start a comment. */
#ifndef FIRN_GEOMETRY_GENERATORS_H
#define FIRN_GEOMETRY_GENERATORS_H

#include "base/error.h"
#include "geometry/rotation.h"

enum { FIRN_LARGEST_FOLD = 1000 };

extern const firn_matrix firn_inversion;

firn_matrix firn_mirror(firn_vector normal); /* of any length but zero */

/* The place of the first matrix whose elements are within the tolerance, or count. */
int firn_find_matrix(const firn_matrix *matrices, int count, const firn_matrix *wanted,
                     double tolerance);

/* Lists all products of the generators, the identity first. Gives their number, or -1 if there are
 * more than `room`. */
int firn_generate_group(const firn_matrix *generators, int count, double tolerance, int room,
                        firn_matrix *operators);

typedef struct {
    int count, rotation_count; /* the first is the second, or twice that */
    firn_matrix *operators;    /* the identity, the other rotations, and the rest */
} firn_generated_group;

/* The caller frees group->operators, also after a failure. */
FIRN_NODISCARD firn_status firn_generated_group_read(const char *path, firn_generated_group *group,
                                                     firn_error *err);

#endif
