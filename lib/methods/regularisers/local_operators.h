/* The file of --local_symmetry: masks, and the operators that carry each onto its copies. */
#ifndef FIRN_METHODS_REGULARISERS_LOCAL_OPERATORS_H
#define FIRN_METHODS_REGULARISERS_LOCAL_OPERATORS_H

#include "geometry/rotation.h"
#include "star/star.h"

/* r -> turn r + shift, with r measured from the centre of the box. */
typedef struct {
    firn_matrix turn;
    firn_vector shift_angstrom;
} firn_local_operator;

typedef struct {
    const char *mask_path;
    int count;                      /* at least 2 */
    firn_local_operator *operators; /* the identity first */
} firn_local_group;

typedef struct {
    firn_star *star; /* holds the paths */
    int count;
    firn_local_group *groups;
} firn_local_groups;

/* Opens no mask. *groups starts as {0}, and is released also after a failure. */
FIRN_NODISCARD firn_status firn_local_groups_read(const char *path, firn_local_groups *groups,
                                                  firn_error *err);

void firn_local_groups_release(firn_local_groups *groups);

#endif
