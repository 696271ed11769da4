/* Arrays of complex doubles with signed indices, for plain versions of the backends' work. They
 * last until the test ends. */
#ifndef FIRN_TESTS_BACKEND_CUBE_H
#define FIRN_TESTS_BACKEND_CUBE_H

#include <complex.h>

#include "geometry/rotation.h"
#include "tests/backend/harness.h"

/* Indices run from low to high, inclusive, on the axes x, y, z; x is the fastest. */
typedef struct {
    int low[3], high[3];
} extent;

typedef struct {
    extent span;
    size_t size;
    double complex *values;
} cube;

/* NOLINTBEGIN(bugprone-macro-parentheses): x, y and z are names to declare */
#define FOR_VOXELS(c, x, y, z)                                                                     \
    for (int z = (c).span.low[2]; z <= (c).span.high[2]; z++)                                      \
        for (int y = (c).span.low[1]; y <= (c).span.high[1]; y++)                                  \
            for (int x = (c).span.low[0]; x <= (c).span.high[0]; x++)
/* NOLINTEND(bugprone-macro-parentheses) */

extent map_extent(int box_px);
extent image_extent(int box_px);
extent grid_extent(firn_volume_grid grid);

cube cube_of_zeros(extent span);
cube cube_copy(cube c);
cube cube_from_floats(extent span, const float *values);
float *cube_real_parts(cube c);

bool cube_contains(cube c, int x, int y, int z);
double complex *cube_at(cube c, int x, int y, int z);

/* The sums of value(r) exp(sign 2 pi i k.r / length), for each k of an extent. */
cube cube_transform(cube c, extent wanted, int length, int sign);

/* Trilinear interpolation in a half space x >= 0 with Friedel symmetry, and its adjoint. */
double complex cube_read(cube c, firn_vector point);
void cube_spread(cube c, firn_vector point, double complex value);

/* Checks each layer of equal round(r / 2) for its relative error in the L2 norm, so that strong
 * layers hide nothing. No layer is taken as weaker than `floor` times the whole. */
void check_cube(const char *what, cube actual, cube expected, double tolerance, double floor);

static inline double length_of(int x, int y, int z)
{
    return sqrt(x * x + y * y + z * z);
}

static inline double squared_modulus(double complex value)
{
    return creal(value) * creal(value) + cimag(value) * cimag(value);
}

#endif
