/* The orientations of a search grid, from their indices. Valid as both C and CUDA, which is why
 * the HEALPix formula (Gorski et al. 2005, ApJ 622, 759) is here and not taken from a library. */
#ifndef FIRN_GEOMETRY_ORIENTATION_MATH_H
#define FIRN_GEOMETRY_ORIENTATION_MATH_H

#include "geometry/rotation.h"

/* Coarse orientations are (nested HEALPix pixel, psi index). With f = 2^oversampling each has f^3
 * children, numbered (child pixel) * f + (child psi). With the order FIRN_IN_PLANE the only
 * direction is the z axis, and there are f children. */
typedef struct {
    int healpix_order, psi_count, oversampling;
    firn_matrix perturbation; /* multiplies every orientation on the right */
} firn_orientation_grid;

/* A direction or an in-plane angle of a local search. */
typedef struct {
    int32_t index; /* into the list of directions, or the psi index */
    float prior;   /* a natural logarithm */
} firn_candidate;

/* In place of a child number: the coarse orientation itself. */
enum { FIRN_PARENT = -1 };

/* In place of a HEALPix order: the grid of a 2D classification. */
enum { FIRN_IN_PLANE = -1 };

typedef struct {
    double cos_tilt, sin_tilt, rot_rad; /* rot_rad is in [0, 2 pi) */
} firn_direction;

/* A pixel's centre in whole numbers. */
typedef struct {
    int64_t drop, whole; /* 1 - |cos tilt| is their ratio */
    bool north;
    int64_t half_steps, quarter; /* rot is their ratio times pi / 4 */
} firn_healpix_centre;

FIRN_MATH firn_healpix_centre firn_healpix_centre_of(int order, int64_t pixel)
{
    int64_t side = (int64_t)1 << order, x = 0, y = 0;
    int face = (int)(pixel >> (2 * order)), row = face / 4;
    for (int bit = 0; bit < order; bit++) {
        x |= ((pixel >> (2 * bit)) & 1) << bit;
        y |= ((pixel >> (2 * bit + 1)) & 1) << bit;
    }
    int64_t ring = (row + 2) * side - x - y - 1; /* 1 at the north pole, to 4 side - 1 */
    int64_t from_pole = ring < 2 * side ? ring : 4 * side - ring;
    int64_t quarter = from_pole < side ? from_pole : side; /* pixels in a quarter of the ring */
    int64_t half_steps = (2 * (face % 4) + (row != 1)) * quarter + x - y;
    if (half_steps < 0)
        half_steps += 8 * quarter;
    firn_healpix_centre centre = {from_pole < side ? from_pole * from_pole
                                                   : (2 * from_pole - side) * side,
                                  3 * side * side, ring < 2 * side, half_steps, quarter};
    return centre;
}

FIRN_MATH firn_direction firn_healpix_direction(int order, int64_t pixel)
{
    firn_healpix_centre c = firn_healpix_centre_of(order, pixel);
    double drop = (double)c.drop / (double)c.whole;
    firn_direction direction = {c.north ? 1 - drop : drop - 1, sqrt(drop * (2 - drop)),
                                (double)c.half_steps * (FIRN_PI / 4 / (double)c.quarter)};
    return direction;
}

FIRN_MATH int firn_orientation_children(const firn_orientation_grid *grid)
{
    return 1 << ((grid->healpix_order == FIRN_IN_PLANE ? 1 : 3) * grid->oversampling);
}

/* An orientation of a grid in whole numbers. */
typedef struct {
    int order;
    int64_t pixel;
    int half_steps, step_count; /* psi is their ratio times pi */
} firn_grid_point;

FIRN_MATH firn_grid_point firn_grid_point_of(const firn_orientation_grid *grid, int32_t pixel,
                                             int psi_index, int child)
{
    int levels = child == FIRN_PARENT ? 0 : grid->oversampling, split = 1 << levels;
    int number = child == FIRN_PARENT ? 0 : child;
    firn_grid_point point = {
        grid->healpix_order + levels, ((int64_t)pixel << (2 * levels)) + (number >> levels),
        2 * (psi_index * split + (number & (split - 1))) + 1 - split, split * grid->psi_count};
    return point;
}

/* Rz(psi) Ry(tilt) Rz(rot), times the perturbation. */
FIRN_MATH firn_matrix firn_grid_orientation(const firn_orientation_grid *grid, int32_t pixel,
                                            int psi_index, int child)
{
    firn_grid_point point = firn_grid_point_of(grid, pixel, psi_index, child);
    firn_direction d = {1, 0, 0};
    if (grid->healpix_order != FIRN_IN_PLANE)
        d = firn_healpix_direction(point.order, point.pixel);
    double psi = FIRN_PI * point.half_steps / point.step_count;
    firn_matrix plain = firn_euler_matrix(cos(d.rot_rad), sin(d.rot_rad), d.cos_tilt, d.sin_tilt,
                                          cos(psi), sin(psi));
    return firn_matrix_product(&plain, &grid->perturbation);
}

#endif
