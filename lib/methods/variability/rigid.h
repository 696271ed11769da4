/* The changes of a whole map that are projected out of every image: its scale, blur, shifts and
 * turns. No image then shows them, so nothing else would keep them from growing in a component.
 * They would grow alike in both halves, and so pass for agreement. */
#ifndef FIRN_METHODS_VARIABILITY_RIGID_H
#define FIRN_METHODS_VARIABILITY_RIGID_H

#include "base/buffer.h"

enum { FIRN_RIGID_CHANGE_COUNT = 8 };

typedef struct {
    int box_px;
    float *values; /* [voxel][change] */
    double products[FIRN_RIGID_CHANGE_COUNT * FIRN_RIGID_CHANGE_COUNT];
} firn_rigid_changes;

/* The values lie in the pool. */
FIRN_NODISCARD firn_status firn_rigid_changes_make(int box_px, const float *map, firn_pool *pool,
                                                   firn_rigid_changes *changes, firn_error *err);

/* Subtracts their least-squares fit. The number of threads does not change the result. */
void firn_rigid_changes_remove(const firn_rigid_changes *changes, float *map);

/* For a map that is shown. Least squares spread the motion of one domain over the whole particle.
 * This subtracts, within the mask, what leaves the largest part at rest. */
void firn_rigid_changes_confine(const firn_rigid_changes *changes, const float *mask, float *map);

#endif
