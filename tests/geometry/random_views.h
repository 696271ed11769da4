/* What the tests of the geometry library share. */
#ifndef FIRN_TESTS_GEOMETRY_RANDOM_VIEWS_H
#define FIRN_TESTS_GEOMETRY_RANDOM_VIEWS_H

#include "geometry/directions.h"
#include "tests/support/draws.h"
#include "tests/support/support.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

/* Uniform over all rotations. */
static inline firn_euler random_angles(firn_test_draws *draws)
{
    firn_euler angles = {360 * firn_test_fraction(draws) - 180, 0, 0};
    angles.tilt_deg = acos(2 * firn_test_fraction(draws) - 1) / FIRN_RAD_PER_DEG;
    angles.psi_deg = 360 * firn_test_fraction(draws) - 180;
    return angles;
}

static inline firn_symmetry *group_named(const char *name)
{
    firn_symmetry *group = NULL;
    firn_error err;
    assert_ok(firn_symmetry_create(name, &group, &err), &err);
    return group;
}

static inline firn_directions *directions_of(const firn_symmetry *group, int order,
                                             double limit_tilt_deg)
{
    firn_directions *directions = NULL;
    firn_error err;
    assert_ok(firn_directions_create(group, order, limit_tilt_deg, &directions, &err), &err);
    return directions;
}

/* The same view with its direction in the asymmetric unit; a itself if it is there already. */
static inline firn_matrix fold_into_unit(const firn_symmetry *symmetry, const firn_matrix *a)
{
    firn_matrix best = *a;
    double best_depth = firn_symmetry_depth(symmetry, firn_matrix_row(a, 2));
    for (int i = 1; i < symmetry->order && best_depth < 0; i++) {
        firn_matrix mate = firn_matrix_product(a, &symmetry->operators[i]);
        double depth = firn_symmetry_depth(symmetry, firn_matrix_row(&mate, 2));
        if (depth > best_depth) {
            best = mate;
            best_depth = depth;
        }
    }
    return best;
}

#endif
