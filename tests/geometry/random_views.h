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

#endif
