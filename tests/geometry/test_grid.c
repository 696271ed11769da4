/* Steps, offsets, oversampling and the perturbation. */
#include "geometry/grid.h"
#include "tests/geometry/random_views.h"

static void steps_have_their_known_values(void **state)
{
    (void)state;
    assert_close(firn_healpix_step_deg(1), 30, 0);
    assert_close(firn_healpix_step_deg(4), 3.75, 0);
    assert_int_equal(48, firn_psi_count(7.5));
    assert_int_equal(52, firn_psi_count(7));
    assert_int_equal(1, firn_psi_count(500));
    /* As sampling files round them, downwards. */
    assert_int_equal(7, firn_psi_count(51.428571));
    assert_int_equal(3072, firn_psi_count(0.117187));
}

static firn_offsets *offsets_for(double range, double step, int oversampling, double perturbation)
{
    firn_offsets *offsets = NULL;
    firn_error err;
    assert_ok(firn_offsets_create(range, step, oversampling, perturbation, &offsets, &err), &err);
    return offsets;
}

static void discs_of_offsets_have_their_known_counts(void **state)
{
    (void)state;
    const double cases[][3] = {
        {6, 2, 29}, {5, 2, 21}, {0, 2, 1}, {6 * 1.1, 2 * 1.1, 29}, {1, 3, 1}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        firn_offsets *offsets = offsets_for(cases[i][0], cases[i][1], 1, 0);
        assert_close(offsets->count, cases[i][2], 0);
        firn_offsets_free(offsets);
    }
}

static void offsets_are_perturbed_and_split(void **state)
{
    (void)state;
    const firn_offset plain[] = {{-2, 0}, {0, -2}, {0, 0}, {0, 2}, {2, 0}};
    const firn_offset children[] = {{-0.5, -0.5}, {-0.5, 0.5}, {0.5, -0.5}, {0.5, 0.5}};
    firn_offsets *offsets = offsets_for(2, 2, 1, 0.125);
    assert_int_equal(5, offsets->count);
    assert_int_equal(4, offsets->children);
    for (int i = 0; i < 20; i++) {
        firn_offset parent = plain[i / 4], child = children[i % 4];
        assert_close(offsets->plain[i / 4].x_angstrom, parent.x_angstrom, 0);
        assert_close(offsets->plain[i / 4].y_angstrom, parent.y_angstrom, 0);
        assert_close(offsets->coarse[i / 4].x_angstrom, parent.x_angstrom + 0.25, 0);
        assert_close(offsets->coarse[i / 4].y_angstrom, parent.y_angstrom + 0.25, 0);
        assert_close(offsets->fine[i].x_angstrom, parent.x_angstrom + 0.25 + child.x_angstrom, 0);
        assert_close(offsets->fine[i].y_angstrom, parent.y_angstrom + 0.25 + child.y_angstrom, 0);
    }
    firn_offsets_free(offsets);
}

static void impossible_offsets_are_refused(void **state)
{
    (void)state;
    firn_offsets *offsets = NULL;
    firn_error err;
    assert_fails(firn_offsets_create(6, 0, 1, 0, &offsets, &err), &err, "must be positive");
    assert_fails(firn_offsets_create(-1, 2, 1, 0, &offsets, &err), &err, "not be negative");
    assert_fails(firn_offsets_create(NAN, 2, 1, 0, &offsets, &err), &err, "offset range");
    assert_fails(firn_offsets_create(1e9, 1e-9, 1, 0, &offsets, &err), &err, "too many");
    assert_null(offsets);
}

static void the_perturbation_wraps(void **state)
{
    (void)state;
    assert_close(firn_perturbation_next(0, 0.5, 0.2), 0.3, 1e-15);
    assert_close(firn_perturbation_next(0.3, 0.5, 0.6), -0.3, 1e-15);
    assert_close(firn_perturbation_next(0.3, 0, 0.6), 0, 0);
}

static void check_orientation(const firn_orientation_grid *grid, int32_t pixel, int psi, int child,
                              firn_euler expected, double turn_deg)
{
    firn_matrix plain = firn_euler_to_matrix(expected);
    firn_matrix turn = firn_euler_to_matrix((firn_euler){turn_deg, turn_deg, turn_deg});
    firn_matrix turned = firn_matrix_product(&plain, &turn);
    firn_matrix actual = firn_grid_orientation(grid, pixel, psi, child);
    assert_close(firn_matrix_difference(&actual, &turned), 0, 1e-12);
}

static void orientations_follow_from_their_indices(void **state)
{
    (void)state;
    firn_symmetry *group = group_named("C1");
    firn_directions *coarse = directions_of(group, 2, NO_TILT_LIMIT);
    for (int oversampling = 0; oversampling <= 2; oversampling++) {
        firn_directions *fine = directions_of(group, 2 + oversampling, NO_TILT_LIMIT);
        firn_orientation_grid grid = firn_orientation_grid_for(2, 24, oversampling, -0.2);
        int split = 1 << oversampling;
        assert_int_equal(split * split * split, firn_orientation_children(&grid));
        for (int32_t pixel = 0; pixel < coarse->count; pixel++) {
            int psi = pixel % 24;
            firn_euler angles = firn_directions_angles(coarse, pixel);
            angles.psi_deg = 15.0 * psi;
            check_orientation(&grid, pixel, psi, FIRN_PARENT, angles, -3);
            for (int child = 0; child < split * split * split; child++) {
                angles = firn_directions_angles(fine, pixel * split * split + child / split);
                angles.psi_deg = 15 * (psi + (child % split + 0.5) / split - 0.5);
                check_orientation(&grid, pixel, psi, child, angles, -3);
            }
        }
        firn_directions_free(fine);
    }
    firn_directions_free(coarse);
    firn_symmetry_free(group);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steps_have_their_known_values),
        cmocka_unit_test(discs_of_offsets_have_their_known_counts),
        cmocka_unit_test(offsets_are_perturbed_and_split),
        cmocka_unit_test(impossible_offsets_are_refused),
        cmocka_unit_test(the_perturbation_wraps),
        cmocka_unit_test(orientations_follow_from_their_indices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
