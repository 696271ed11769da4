/* Weights on a reference's frequencies, as from --fourier_mask. Valid as both C and CUDA.
 *
 * They lie on the unpadded half transform: box / 2 + 1 along x, and box along y and, unless the
 * grid is planar, z. Frequency zero comes first, and the negative ones last. */
#ifndef FIRN_VOLUME_WEIGHTS_MATH_H
#define FIRN_VOLUME_WEIGHTS_MATH_H

#include "volume/volume_math.h"

FIRN_MATH size_t firn_weight_count(firn_volume_grid grid)
{
    return (size_t)(grid.box_px / 2 + 1) * grid.box_px * (grid.planar ? 1 : grid.box_px);
}

/* Halves round away from zero. */
FIRN_MATH int firn_unpadded_index(int padded, firn_volume_grid grid)
{
    int nearest = (padded + (padded < 0 ? -grid.padding : grid.padding) / 2) / grid.padding;
    return nearest < 0 ? nearest + grid.box_px : nearest;
}

/* For a padded voxel within the radius. */
FIRN_MATH float firn_weight_at(const float *weights, firn_volume_grid grid, int x, int y, int z)
{
    size_t row = (size_t)firn_unpadded_index(z, grid) * grid.box_px + firn_unpadded_index(y, grid);
    return weights[row * (grid.box_px / 2 + 1) + firn_unpadded_index(x, grid)];
}

/* Half the mean power of a shell, from its sums of |w V|^2 and of w. */
FIRN_MATH double firn_weighted_power(double power_sum, double weight_sum)
{
    return weight_sum < 1 ? 0 : power_sum / weight_sum / 2;
}

#endif
