/* Fourier coefficients and sums that the host holds.
 *
 * Those of a map lie as on a device (volume/volume_math.h). Those of an image are the section
 * z = 0 of a planar grid alone. In this library, work on a map takes the caller's OpenMP threads,
 * and work on an image one thread, so that callers can take several images at once. */
#ifndef FIRN_VOLUME_COEFFICIENTS_H
#define FIRN_VOLUME_COEFFICIENTS_H

#include "fourier/ball.h"
#include "volume/volume_math.h"

static inline int firn_grid_dimensions(firn_volume_grid grid)
{
    return grid.planar ? 2 : 3;
}

/* Padded voxels to one of the unpadded transform. */
static inline int firn_grid_oversampling(firn_volume_grid grid)
{
    return grid.padding * grid.padding * (grid.planar ? 1 : grid.padding);
}

/* The voxels with r <= radius. */
static inline firn_ball firn_grid_ball(firn_volume_grid grid)
{
    return firn_ball_within(grid.radius * grid.radius, grid.padding * grid.box_px,
                            firn_grid_dimensions(grid));
}

/* The voxels with r < radius. */
static inline firn_ball firn_grid_inner_ball(firn_volume_grid grid)
{
    return firn_ball_within(grid.radius * grid.radius - 1, grid.padding * grid.box_px,
                            firn_grid_dimensions(grid));
}

static inline int firn_host_depth(firn_volume_grid grid)
{
    return grid.planar ? 0 : grid.reach;
}

static inline int firn_host_row_count(firn_volume_grid grid)
{
    return (2 * grid.reach + 1) * (2 * firn_host_depth(grid) + 1);
}

static inline int64_t firn_host_voxels(firn_volume_grid grid)
{
    return (int64_t)firn_host_row_count(grid) * (grid.reach + 1);
}

static inline int64_t firn_host_index(firn_volume_grid grid, int x, int y, int z)
{
    int64_t row = (int64_t)(z + firn_host_depth(grid)) * (2 * grid.reach + 1) + y + grid.reach;
    return row * (grid.reach + 1) + x;
}

typedef struct {
    int y, z;
    int length;    /* voxels from x = 0 on that lie within the radius */
    int inner;     /* those of them that are not on its rim */
    int64_t first; /* the index at x = 0 */
} firn_host_row;

/* The Nyquist frequency counts as positive, so the rows at its negative are empty. */
static inline firn_host_row firn_host_row_at(firn_volume_grid grid, int number)
{
    int side = 2 * grid.reach + 1;
    int y = number % side - grid.reach, z = number / side - firn_host_depth(grid);
    firn_host_row row = {y, z, 0, 0, (int64_t)number * (grid.reach + 1)};
    if (!firn_beyond_nyquist(grid, y, z)) {
        row.length = firn_row_length(grid.radius * grid.radius, y, z);
        row.inner = firn_row_length(grid.radius * grid.radius - 1, y, z);
    }
    return row;
}

static inline int firn_host_shell(firn_volume_grid grid, firn_host_row row, int x)
{
    return firn_padded_shell(x * x + row.y * row.y + row.z * row.z, grid.padding);
}

#endif
