/* The frequencies within a radius, of the half transform kx >= 0. They come in rows along x. */
#ifndef FIRN_FOURIER_BALL_H
#define FIRN_FOURIER_BALL_H

#include "base/math.h"

typedef struct {
    int squared_radius;
    int lowest, highest; /* along one axis */
    bool planar;         /* a disc: kz is 0 */
} firn_ball;

/* How many voxels x = 0, 1, ... of the row (y, z) have x^2 + y^2 + z^2 <= squared_radius. */
static inline int firn_row_length(int squared_radius, int y, int z)
{
    int room = squared_radius - y * y - z * z;
    return room < 0 ? 0 : (int)sqrt((double)room) + 1;
}

/* The largest squared radius that firn_shell puts into a shell. */
static inline int firn_shell_end(int shell)
{
    return shell * shell + shell;
}

/* The number of squared radii in a box or its transform, from 0 to that of the corner. */
static inline int firn_squared_radius_count(int box_px, int dimensions)
{
    return dimensions * (box_px / 2) * (box_px / 2) + 1;
}

/* As far as a transform of that length holds them; its Nyquist frequency counts as positive. */
static inline firn_ball firn_ball_within(int squared_radius, int length, int dimensions)
{
    int reach = firn_row_length(squared_radius, 0, 0) - 1;
    int highest = reach < length / 2 ? reach : length / 2;
    return (firn_ball){squared_radius, 2 * highest == length ? 1 - highest : -highest, highest,
                       dimensions == 2};
}

/* All frequencies of such a transform. */
static inline firn_ball firn_ball_whole(int length, int dimensions)
{
    return firn_ball_within(firn_squared_radius_count(length, dimensions) - 1, length, dimensions);
}

static inline int firn_ball_row_length(const firn_ball *ball, int y, int z)
{
    int count = firn_row_length(ball->squared_radius, y, z);
    return count <= ball->highest ? count : ball->highest + 1;
}

#endif
