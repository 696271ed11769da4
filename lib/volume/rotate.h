/* Turning and symmetrising a cubic map in real space.
 *
 * Positions r count from voxel box / 2. Interpolation is trilinear, and a position outside the box
 * gives zero. `out` has box^3 values and is not the map itself. */
#ifndef FIRN_VOLUME_ROTATE_H
#define FIRN_VOLUME_ROTATE_H

#include "geometry/rotation.h"

/* Makes one section, 0 ... box - 1, of out(r) = the mean over the matrices a of
 * map(a r + offset_px). With the transpose of an orientation A for a, a feature at v moves to A v.
 * The operators of a point group, without an offset, symmetrise the map. Threads may make
 * different sections at once. */
void firn_map_symmetrise_section(const float *map, int box_px, const firn_matrix *matrices,
                                 int count, firn_vector offset_px, int section, float *out);

/* Adds map(a r + offset) to the row (y, z) of a map with another box, or the same. Lengths are in
 * pixels, and both boxes at least 2. */
void firn_map_add_row(const float *map, int box, const firn_matrix *a, firn_vector offset,
                      int out_box, int y, int z, float *row);

/* At a position that counts from the first voxel and lies within 0 ... box - 1 on each axis.
 * The box is at least 2. */
static inline float firn_map_interpolate(const float *map, int box_px, float x, float y, float z)
{
    int last = box_px - 2, i = (int)x, j = (int)y, k = (int)z;
    i = i < last ? i : last;
    j = j < last ? j : last;
    k = k < last ? k : last;
    float u = x - (float)i, v = y - (float)j, w = z - (float)k;
    const float *a = map + ((int64_t)k * box_px + j) * box_px + i, *b = a + box_px;
    const float *c = a + (int64_t)box_px * box_px, *d = c + box_px;
    float low0 = a[0] + w * (c[0] - a[0]), low1 = a[1] + w * (c[1] - a[1]);
    float high0 = b[0] + w * (d[0] - b[0]), high1 = b[1] + w * (d[1] - b[1]);
    float left = low0 + v * (high0 - low0), right = low1 + v * (high1 - low1);
    return left + u * (right - left);
}

#endif
