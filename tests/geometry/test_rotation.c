/* Euler angles and matrices. */
#include "tests/geometry/random_views.h"

static void the_matrix_has_its_known_values(void **state)
{
    (void)state;
    const firn_matrix expected = {{{-0.279454, 0.923721, -0.262003},
                                   {-0.694109, -0.005813, 0.719846},
                                   {0.663414, 0.383022, 0.642788}}};
    firn_matrix a = firn_euler_to_matrix((firn_euler){30, 50, 70});
    assert_close(firn_matrix_difference(&a, &expected), 0, 1e-6);
    firn_vector seen = firn_matrix_apply(&a, (firn_vector){5, 2, -3});
    assert_close(seen.x, 1.236180, 1e-6);
    assert_close(seen.y, -5.641711, 1e-6);
    assert_close(firn_vector_angle_rad(firn_matrix_row(&a, 2), firn_viewing_direction(30, 50)), 0,
                 1e-15);
}

static void angles_survive_a_round_trip(void **state)
{
    (void)state;
    firn_test_draws draws = {.seed = 1};
    for (int i = 0; i < 1000; i++) {
        firn_euler angles = random_angles(&draws);
        firn_matrix a = firn_euler_to_matrix(
            (firn_euler){angles.rot_deg + 720, angles.tilt_deg - 360, angles.psi_deg + 360});
        firn_euler back = firn_matrix_to_euler(&a);
        assert_close(back.rot_deg, angles.rot_deg, 1e-9);
        assert_close(back.tilt_deg, angles.tilt_deg, 1e-9);
        assert_close(back.psi_deg, angles.psi_deg, 1e-9);
    }
}

static void psi_carries_the_rotation_at_a_pole(void **state)
{
    (void)state;
    firn_matrix north = firn_euler_to_matrix((firn_euler){30, 0, 70});
    firn_matrix south = firn_euler_to_matrix((firn_euler){30, 180, 70});
    firn_euler up = firn_matrix_to_euler(&north), down = firn_matrix_to_euler(&south);
    assert_true(up.rot_deg == 0 && down.rot_deg == 0);
    assert_close(up.psi_deg, 100, 1e-9);
    assert_close(down.psi_deg, 40, 1e-9);
    assert_close(down.tilt_deg, 180, 1e-9);
}

static void orientations_near_a_pole_are_kept(void **state)
{
    (void)state;
    for (int i = 0; i < 28; i++) {
        double offset_deg = pow(10, -(i / 2));
        firn_matrix a =
            firn_euler_to_matrix((firn_euler){-110, i % 2 ? offset_deg : 180 - offset_deg, 25});
        firn_matrix back = firn_euler_to_matrix(firn_matrix_to_euler(&a));
        assert_close(firn_matrix_difference(&a, &back), 0, 1e-7);
    }
}

static void axis_rotations_turn_counter_clockwise(void **state)
{
    (void)state;
    firn_matrix third = firn_axis_rotation((firn_vector){2, 2, 2}, 2 * FIRN_PI / 3);
    const firn_matrix cycle = {{{0, 0, 1}, {1, 0, 0}, {0, 1, 0}}};
    assert_close(firn_matrix_difference(&third, &cycle), 0, 1e-15);
    firn_matrix twice = firn_matrix_product(&third, &third), back = firn_matrix_transpose(&third);
    assert_close(firn_matrix_difference(&twice, &back), 0, 1e-15);
}

static void small_angles_keep_their_digits(void **state)
{
    (void)state;
    firn_vector x = {1, 0, 0};
    assert_close(firn_vector_angle_rad(x, (firn_vector){1, 1e-11, 0}), 1e-11, 1e-22);
    assert_close(firn_vector_angle_rad(x, (firn_vector){-1, 1e-11, 0}), FIRN_PI - 1e-11, 1e-15);
    assert_close(firn_wrap_deg(-190), 170, 0);
    assert_close(firn_wrap_deg(3605), 5, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_matrix_has_its_known_values),
        cmocka_unit_test(angles_survive_a_round_trip),
        cmocka_unit_test(psi_carries_the_rotation_at_a_pole),
        cmocka_unit_test(orientations_near_a_pole_are_kept),
        cmocka_unit_test(axis_rotations_turn_counter_clockwise),
        cmocka_unit_test(small_angles_keep_their_digits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
