/* The padded Fourier grid that references and sums live on. Valid as both C and CUDA. */
#ifndef FIRN_BACKEND_VOLUME_MATH_H
#define FIRN_BACKEND_VOLUME_MATH_H

#include <stddef.h>

#include "base/math.h"

/* Voxels 0 <= x <= reach and -reach <= y, z <= reach, x fastest. The margin beyond the radius
 * keeps every trilinear corner inside. */
typedef struct {
    int box_px, padding;
    int radius; /* in padded voxels: padding * current size / 2 */
    int reach;
} firn_volume_grid;

/* One voxel of back-projected sums: B and W, padded to 16 bytes for vector access. */
typedef struct {
    float re, im, weight, unused;
} firn_sum;

/* Shells below this are never regularised. */
enum { FIRN_FIRST_REGULARISED_SHELL = 5 };

/* The corners of a reconstruction fade into their mean over this many pixels. */
#define FIRN_CORNER_EDGE_PX 3.0f

FIRN_MATH firn_volume_grid firn_volume_grid_for(int box_px, int padding, int current_size)
{
    int radius = padding * (current_size / 2);
    firn_volume_grid grid = {box_px, padding, radius, radius + 1};
    return grid;
}

FIRN_MATH size_t firn_volume_voxels(firn_volume_grid grid)
{
    return (size_t)(grid.reach + 1) * (size_t)(2 * grid.reach + 1) * (size_t)(2 * grid.reach + 1);
}

FIRN_MATH size_t firn_volume_index(firn_volume_grid grid, int x, int y, int z)
{
    size_t row = (size_t)(z + grid.reach) * (size_t)(2 * grid.reach + 1) + (size_t)(y + grid.reach);
    return row * (size_t)(grid.reach + 1) + (size_t)x;
}

/* round(r / padding), halves upwards. */
FIRN_MATH int firn_padded_shell(int squared_radius, int padding)
{
    return (int)(sqrt((double)squared_radius) / padding + 0.5);
}

/* sinc^2(r / (padding box)): what trilinear interpolation does to a map at r pixels. */
FIRN_MATH float firn_interpolation_taper(float radius_px, firn_volume_grid grid)
{
    float angle = (float)FIRN_PI * radius_px / (float)(grid.padding * grid.box_px);
    float sinc = angle > 0 ? sinf(angle) / angle : 1;
    return sinc * sinc;
}

/* W plus the inverse prior variance. tau2 is the prior variance of the shell, times T. */
FIRN_MATH float firn_regularised_weight(float weight, double tau2, int shell, int padding)
{
    if (shell < FIRN_FIRST_REGULARISED_SHELL)
        return weight;
    if (tau2 > 0)
        return weight + (float)fmin(1 / (padding * padding * padding * tau2), 1e30);
    return weight + 1000 / fmaxf(weight, 1e-27f);
}

#endif
