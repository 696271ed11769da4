#include "refine/priors.h"
#include "tests/support/support.h"

static void learned_directions_of_weight_zero_count_in_the_mean(void **state)
{
    (void)state;
    const double weights[] = {0.5, 0, 0.25, 0.25};
    const bool active[] = {true, false};
    float prior[4];
    firn_direction_prior(weights, active, 2, 2, prior);
    assert_close(prior[0], log(2), 1e-6);
    for (int i = 1; i < 4; i++)
        assert_true(prior[i] == -INFINITY);
}

static void the_offset_prior_adds_angstroms_to_pixels(void **state)
{
    (void)state;
    firn_offset plain[] = {{-6, 0}, {0, 0}, {0, 6}};
    firn_offsets offsets = {.count = 3, .plain = plain};
    float prior[3];
    firn_offset_prior(&offsets, (firn_drift){.x_px = 2}, 3, 10, prior);
    assert_close(prior[1] - prior[0], 9.0 * (16 - 4) / 200, 1e-6);
    assert_close(prior[1] - prior[2], 9.0 * (40 - 4) / 200, 1e-6);
    assert_close(expf(prior[0]) + expf(prior[1]) + expf(prior[2]), 3, 1e-5);

    firn_offset_prior(&offsets, (firn_drift){.x_px = 500}, 3, 1,
                      prior); /* exp() alone gives zeros */
    assert_close(prior[0], log(3), 1e-6);
    assert_true(isfinite(prior[2]));
}

static double mean_prior(const firn_candidate_list *list, int64_t first, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += expf(list->items[first + i].prior);
    return sum / count;
}

static void each_factor_of_a_local_prior_has_a_mean_of_one(void **state)
{
    (void)state;
    firn_error err;
    firn_symmetry *symmetry = NULL;
    firn_directions *directions = NULL;
    firn_candidate_list list = {0};
    const firn_sampling sampling = {.sigma_rot_deg = 5, .sigma_tilt_deg = 5, .sigma_psi_deg = 6};
    assert_ok(firn_symmetry_create("C1", &symmetry, &err), &err);
    assert_ok(firn_directions_create(symmetry, 3, FIRN_NO_TILT_LIMIT, &directions, &err), &err);
    for (int i = 0; i < 2; i++) {
        firn_batch_particle p = {0};
        firn_euler centre = {20.0 * i, 50, 1};
        assert_ok(firn_local_prior(&(firn_settings){0}, &sampling, directions, 48, centre, &list,
                                   &p, &err),
                  &err);
        assert_true(p.direction_count > 8);
        assert_int_equal(p.psi_count, 5);
        assert_int_equal(p.first_psi + p.psi_count, list.count);
        assert_close(mean_prior(&list, p.first_direction, p.direction_count), 1, 1e-5);
        assert_close(mean_prior(&list, p.first_psi, p.psi_count), 1, 1e-5);
    }
    firn_candidate_list_release(&list);
    firn_directions_free(directions);
    firn_symmetry_free(symmetry);
}

static void prior_angles_count_only_where_some_angle_is_free(void **state)
{
    (void)state;
    double tilt[] = {90}, psi[] = {NAN};
    const firn_particles particles = {.tilt_prior_deg = tilt, .psi_prior_deg = psi};
    const firn_assignment previous = {.rot_deg = 1, .tilt_deg = 2, .psi_deg = 3};
    firn_sampling sampling = {.sigma_rot_deg = 5, .sigma_tilt_deg = 5, .sigma_psi_deg = 5};
    assert_close(firn_local_centre(&sampling, &particles, 0, &previous).tilt_deg, 2, 0);
    sampling.sigma_rot_deg = 0;
    firn_euler centre = firn_local_centre(&sampling, &particles, 0, &previous);
    assert_true(centre.rot_deg == 1 && centre.tilt_deg == 90 && centre.psi_deg == 3);
}

static void the_class_split_is_even_and_depends_on_the_seed(void **state)
{
    (void)state;
    int counts[3] = {0}, same = 0;
    for (int id = 0; id < 3000; id++) {
        counts[firn_split_class(1, id, 3)]++;
        same += firn_split_class(1, id, 3) == firn_split_class(2, id, 3);
    }
    /* Four standard deviations. */
    for (int c = 0; c < 3; c++)
        assert_close(counts[c], 1000, 104);
    assert_close(same, 1000, 104);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(learned_directions_of_weight_zero_count_in_the_mean),
        cmocka_unit_test(the_offset_prior_adds_angstroms_to_pixels),
        cmocka_unit_test(each_factor_of_a_local_prior_has_a_mean_of_one),
        cmocka_unit_test(prior_angles_count_only_where_some_angle_is_free),
        cmocka_unit_test(the_class_split_is_even_and_depends_on_the_seed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
