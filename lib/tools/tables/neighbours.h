/* Private to lib/tools/tables: which points have a neighbour, in time n log n. */
#ifndef FIRN_TOOLS_TABLES_NEIGHBOURS_H
#define FIRN_TOOLS_TABLES_NEIGHBOURS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* Any array may be NULL, which stands for zeros. Points that are not finite have no neighbour. */
typedef struct {
    int64_t count;
    double *axes[3];
    int32_t *groups; /* only points of one group are neighbours */
} firn_points;

/* Sets marks[i] if one of the others is within the distance of point i, the end included. If they
 * are the same object, only later points count. */
FIRN_NODISCARD firn_status firn_mark_neighbours(const firn_points *points,
                                                const firn_points *others, double distance,
                                                bool *marks, firn_error *err);

void firn_points_release(firn_points *points); /* frees the arrays */

#endif
