/* The padded Fourier grid that references and sums live on. Valid as both C and CUDA. */
#ifndef FIRN_VOLUME_VOLUME_MATH_H
#define FIRN_VOLUME_VOLUME_MATH_H

#include <stddef.h>

#include "base/math.h"

/* Voxels 0 <= x <= reach and -reach <= y, z <= reach, x fastest. The margin beyond the radius
 * keeps every trilinear corner inside. A planar grid has only -1 <= z <= 1, and data at z = 0. */
typedef struct {
    int box_px, padding;
    int radius; /* in padded voxels: padding * current size / 2 */
    int reach;
    bool planar;
} firn_volume_grid;

/* One voxel of back-projected sums: B and W, padded to 16 bytes for vector access. */
typedef struct {
    float re, im, weight, unused;
} firn_sum;

/* A turn about the origin, and a shift along z. */
typedef struct {
    firn_matrix turn;
    double shift_z_px;
} firn_screw;

/* Frequencies that a reference loses for a search. */
typedef struct {
    int zero_radius;         /* voxels with r <= this are zeroed; -1 for none */
    const float *axial_gain; /* multiplies by |z|, 0 to reach; NULL for none */
} firn_reference_filter;

/* Shells below this are never regularised. */
enum { FIRN_FIRST_REGULARISED_SHELL = 5 };

/* A voxel is divided by at least the mean regularised weight at its radius, over this. */
enum { FIRN_WEIGHT_FLOOR_DIVISOR = 1000 };

/* The corners of a reconstruction fade into their mean over this many pixels. */
#define FIRN_CORNER_EDGE_PX 3.0f

FIRN_MATH firn_volume_grid firn_volume_grid_for(int box_px, int padding, int current_size)
{
    int radius = padding * (current_size / 2);
    firn_volume_grid grid = {box_px, padding, radius, radius + 1, false};
    return grid;
}

/* The same for references of 2 or 3 dimensions. */
FIRN_MATH firn_volume_grid firn_volume_grid_in(int dimensions, int box_px, int padding, int size)
{
    firn_volume_grid grid = firn_volume_grid_for(box_px, padding, size);
    grid.planar = dimensions == 2;
    return grid;
}

/* The largest z. */
FIRN_MATH int firn_volume_depth(firn_volume_grid grid)
{
    return grid.planar ? 1 : grid.reach;
}

FIRN_MATH size_t firn_volume_voxels(firn_volume_grid grid)
{
    return (size_t)(grid.reach + 1) * (size_t)(2 * grid.reach + 1) *
           (size_t)(2 * firn_volume_depth(grid) + 1);
}

FIRN_MATH size_t firn_volume_index(firn_volume_grid grid, int x, int y, int z)
{
    size_t row = (size_t)(z + firn_volume_depth(grid)) * (size_t)(2 * grid.reach + 1) +
                 (size_t)(y + grid.reach);
    return row * (size_t)(grid.reach + 1) + (size_t)x;
}

/* floor(sqrt(n)), in single precision for the sake of consumer GPUs. */
FIRN_MATH int firn_whole_root(int n)
{
    int root = (int)sqrtf((float)n);
    return root - (root * root > n) + ((root + 1) * (root + 1) <= n);
}

/* round(r / padding), halves upwards. */
FIRN_MATH int firn_padded_shell(int squared_radius, int padding)
{
    int root = firn_whole_root(squared_radius),
        doubled = 2 * root + (squared_radius > root * (root + 1));
    return (doubled + padding) / (2 * padding);
}

typedef struct {
    int first, last;
} firn_padded_span;

/* The padded indices that round to q, with halves away from zero, clipped to [lowest, reach]. */
FIRN_MATH firn_padded_span firn_padded_span_of(int q, firn_volume_grid grid, int lowest)
{
    int inward = grid.padding / 2, outward = (grid.padding - 1) / 2;
    int first = q * grid.padding - (q > 0 ? inward : outward);
    int last = q * grid.padding + (q < 0 ? inward : outward);
    firn_padded_span span = {first > lowest ? first : lowest,
                             last < grid.reach ? last : grid.reach};
    return span;
}

/* The Nyquist frequency counts as positive, so a reference is zero in the rows at its negative. */
FIRN_MATH bool firn_beyond_nyquist(firn_volume_grid grid, int y, int z)
{
    return -2 * (y < z ? y : z) >= grid.padding * grid.box_px;
}

/* sinc^2(r / (padding box)): what trilinear interpolation does to a map at r pixels. */
FIRN_MATH float firn_interpolation_taper(float radius_px, firn_volume_grid grid)
{
    float angle = (float)FIRN_PI * radius_px / (float)(grid.padding * grid.box_px);
    float sinc = angle > 0 ? sinf(angle) / angle : 1;
    return sinc * sinc;
}

/* Iterative density compensation (Pipe and Menon 1999, Magn. Reson. Med. 41, 179): a factor starts
 * at 1 for r < radius, and in each round is divided by the convolution of factor W / Omega with a
 * blob, or by the floor if that is larger. */
enum { FIRN_GRIDDING_ROUNDS = 10 };
#define FIRN_GRIDDING_FLOOR 1e-6f

/* The transform of that Kaiser-Bessel blob (order 0, radius 3.8, taper 15) at radius_px on the
 * real-space grid of side 2 reach + 1, where the convolution is a product. It is I_3/2(z) / z^3/2
 * over its value at the centre. */
FIRN_MATH float firn_blob_transform(float radius_px, firn_volume_grid grid)
{
    float frequency = radius_px / (float)(grid.padding * grid.box_px);
    if (frequency >= 0.5f)
        return 0;
    float angle = (float)(2 * FIRN_PI * 3.8) * frequency, z = sqrtf(225 - angle * angle);
    return (coshf(z) - sinhf(z) / z) / (z * z) * (225 / (coshf(15) - sinhf(15) / 15));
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
