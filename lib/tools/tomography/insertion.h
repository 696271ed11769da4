/* Adds the windows of a project's particles to unpadded sums. */
#ifndef FIRN_TOOLS_TOMOGRAPHY_INSERTION_H
#define FIRN_TOOLS_TOMOGRAPHY_INSERTION_H

#include "tools/tomography/project.h"
#include "volume/coefficients.h"

/* Every image adds to the central voxels, and single precision would stop counting them. */
typedef struct {
    double re, im, weight;
} firn_voxel_sum;

/* Adds this rank's tilt series. sums[half[row]] lie on the grid, which has the working box and no
 * padding; the plane x = 0 gets both Friedel mates. The number of threads changes no bit.
 * *image_count grows by the windows that were added. */
FIRN_NODISCARD firn_status firn_tilt_sums_insert(const firn_tomo_project *project,
                                                 const int32_t *half, firn_volume_grid grid,
                                                 firn_voxel_sum *const sums[2], double *image_count,
                                                 firn_error *err);

#endif
