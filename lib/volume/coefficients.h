/* Fourier coefficients and sums that the host holds.
 *
 * Those of a map lie as on a device (volume/volume_math.h). Those of an image are the section
 * z = 0 of a planar grid alone. In this library, work on a map takes the caller's OpenMP threads,
 * and work on an image one thread, so that callers can take several images at once. */
#ifndef FIRN_VOLUME_COEFFICIENTS_H
#define FIRN_VOLUME_COEFFICIENTS_H

#include "volume/volume_math.h"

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
    int room = grid.radius * grid.radius - y * y - z * z;
    firn_host_row row = {y, z, 0, 0, (int64_t)number * (grid.reach + 1)};
    if (room >= 0 && -2 * (y < z ? y : z) < grid.padding * grid.box_px) {
        row.length = (int)sqrt(room) + 1;
        row.inner = room > 0 ? (int)sqrt(room - 1) + 1 : 0;
    }
    return row;
}

static inline int firn_host_squared_radius(firn_host_row row, int x)
{
    return x * x + row.y * row.y + row.z * row.z;
}

static inline int firn_host_shell(firn_volume_grid grid, firn_host_row row, int x)
{
    return firn_padded_shell(firn_host_squared_radius(row, x), grid.padding);
}

#endif
