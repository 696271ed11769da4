/* Sorting lines through the origin, such as viewing directions or pairs of Friedel mates.
 *
 * Their cells are those of a square grid on three faces of a cube. */
#ifndef FIRN_VOLUME_VIEWS_CELLS_H
#define FIRN_VOLUME_VIEWS_CELLS_H

#include "geometry/rotation.h"

/* From 0 to 3 side^2 - 1. The vector is not zero. */
static inline int firn_line_cell(int side, float x, float y, float z)
{
    float ax = fabsf(x), ay = fabsf(y), az = fabsf(z);
    int face = ax >= ay && ax >= az ? 0 : ay >= az ? 1 : 2;
    float half = 0.49999f * (float)side, scale = half / (face == 0 ? x : face == 1 ? y : z);
    int u = (int)(0.5f * (float)side + scale * (face == 0 ? y : x));
    int v = (int)(0.5f * (float)side + scale * (face == 2 ? y : z));
    return (face * side + v) * side + u;
}

static inline firn_vector firn_line_cell_centre(int side, int cell)
{
    int face = cell / (side * side), row = cell / side % side;
    double u = (2.0 * (cell % side) + 1) / side - 1, v = (2.0 * row + 1) / side - 1;
    double w = 1 / sqrt(1 + u * u + v * v);
    return face == 0   ? (firn_vector){w, u * w, v * w}
           : face == 1 ? (firn_vector){u * w, w, v * w}
                       : (firn_vector){u * w, v * w, w};
}

/* One of `count` unit vectors that a Fibonacci spiral spreads evenly over the half sphere z > 0. */
static inline firn_vector firn_spread_line(int index, int count)
{
    double z = 1 - (index + 0.5) / count, radius = sqrt(1 - z * z);
    double angle = index * FIRN_PI * (3 - sqrt(5));
    return (firn_vector){radius * cos(angle), radius * sin(angle), z};
}

#endif
