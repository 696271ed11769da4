/* Euler angles and rotation matrices, in RELION's convention.
 *
 * An orientation A = Rz(psi) Ry(tilt) Rz(rot) takes map coordinates to image coordinates. Its third
 * row is the viewing direction. All functions are pure; CUDA can call those defined here. */
#ifndef FIRN_GEOMETRY_ROTATION_H
#define FIRN_GEOMETRY_ROTATION_H

#include "base/math.h"

typedef struct {
    double rot_deg, tilt_deg, psi_deg;
} firn_euler;

typedef struct {
    double x, y, z;
} firn_vector;

/* Accepts angles of any size. */
firn_matrix firn_euler_to_matrix(firn_euler angles);

/* rot and psi come back in [-180, 180] and tilt in [0, 180]. At a pole, rot is 0. */
firn_euler firn_matrix_to_euler(const firn_matrix *a);

firn_vector firn_viewing_direction(double rot_deg, double tilt_deg);

/* The same angle in [-180, 180]. */
double firn_wrap_deg(double angle_deg);

firn_matrix firn_matrix_identity(void);
firn_matrix firn_matrix_transpose(const firn_matrix *a);
firn_vector firn_matrix_apply(const firn_matrix *a, firn_vector v);

/* Turns vectors counter-clockwise about an axis of any length but zero. */
firn_matrix firn_axis_rotation(firn_vector axis, double angle_rad);

/* The largest difference between corresponding elements. */
double firn_matrix_difference(const firn_matrix *a, const firn_matrix *b);

/* The orientation, from the cosines and sines of rot (a), tilt (b) and psi (g). */
FIRN_MATH firn_matrix firn_euler_matrix(double ca, double sa, double cb, double sb, double cg,
                                        double sg)
{
    firn_matrix a = {{{cg * cb * ca - sg * sa, cg * cb * sa + sg * ca, -cg * sb},
                      {-sg * cb * ca - cg * sa, -sg * cb * sa + cg * ca, sg * sb},
                      {sb * ca, sb * sa, cb}}};
    return a;
}

FIRN_MATH firn_matrix firn_matrix_product(const firn_matrix *left, const firn_matrix *right)
{
    firn_matrix product;
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++)
            product.m[i][j] = left->m[i][0] * right->m[0][j] + left->m[i][1] * right->m[1][j] +
                              left->m[i][2] * right->m[2][j];
    return product;
}

FIRN_MATH double firn_vector_dot(firn_vector a, firn_vector b)
{
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

FIRN_MATH firn_vector firn_matrix_row(const firn_matrix *a, int row)
{
    firn_vector v = {a->m[row][0], a->m[row][1], a->m[row][2]};
    return v;
}

/* The angle between two unit vectors, accurate however small it is. */
double firn_vector_angle_rad(firn_vector a, firn_vector b);

#endif
