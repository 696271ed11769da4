#include "engine/priors.h"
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
    firn_offset_prior(&offsets, (firn_drift){.x_px = 2}, 3, (firn_offset){10, 10}, prior);
    assert_close(prior[1] - prior[0], 9.0 * (16 - 4) / 200, 1e-6);
    assert_close(prior[1] - prior[2], 9.0 * (40 - 4) / 200, 1e-6);
    assert_close(expf(prior[0]) + expf(prior[1]) + expf(prior[2]), 3, 1e-5);

    firn_offset_prior(&offsets, (firn_drift){.x_px = 500}, 3, (firn_offset){1, 1},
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
    assert_ok(firn_directions_create(symmetry, 3, NO_TILT_LIMIT, &directions, &err), &err);
    for (int i = 0; i < 2; i++) {
        firn_batch_particle p = {0};
        firn_euler centre = {20.0 * i, 50, 1};
        assert_ok(firn_local_prior(&(firn_engine_options){0}, &sampling, directions, 48, centre,
                                   &list, &p, &err),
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

static void a_filament_has_an_offset_prior_only_across_it(void **state)
{
    (void)state;
    firn_offset plain[] = {{-6, 0}, {0, 0}, {0, 6}};
    firn_offsets offsets = {.count = 3, .plain = plain};
    float prior[3];
    firn_shift turned = firn_filament_frame((firn_shift){0, 1}, 2, 7);
    firn_offset_prior(&offsets, (firn_drift){turned.x, turned.y, .y_only = true}, 3,
                      (firn_offset){10, 10}, prior);
    assert_close(prior[0], prior[1], 0);
    assert_close(prior[1] - prior[2], 9.0 * (64 - 4) / 200, 1e-6);
}

static void given_orientations_take_the_weights_of_the_classes(void **state)
{
    (void)state;
    const firn_class_model classes[] = {
        {.summary.weight = 0.75}, {.summary.weight = 0}, {.summary.weight = 0.25}};
    float prior[3];
    firn_class_prior(classes, 3, prior);
    assert_close(prior[0], log(2.25), 1e-6);
    assert_true(prior[1] == -INFINITY);
    assert_close(prior[2], log(0.75), 1e-6);
}

static void a_bimodal_prior_is_a_gaussian_about_the_nearer_mode(void **state)
{
    (void)state;
    const double cases[][3] = {{24, 7, 6}, {24, 0, 100}, {15, -170, 40}, {48, 90, 30}};
    firn_error err;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        int count = (int)cases[i][0];
        double centre = cases[i][1], sigma = cases[i][2], listed[48] = {0}, wanted[48], total = 0;
        firn_candidate_list list = {0};
        assert_ok(firn_multimodal_psis(count, centre, sigma, 2, &list, &err), &err);
        for (int64_t k = 0; k < list.count; k++)
            listed[list.items[k].index] += expf(list.items[k].prior);
        for (int k = 0; k < count; k++) {
            double sigmas = fabs(remainder(360.0 * k / count - centre, 180)) / sigma;
            total += wanted[k] = sigmas < 3 ? exp(-sigmas * sigmas / 2) : 0;
        }
        for (int k = 0; k < count; k++)
            assert_close(listed[k], wanted[k] / total, 1e-6);
        firn_candidate_list_release(&list);
    }
}

static void relaxing_a_direction_adds_the_nearest_to_each_mate(void **state)
{
    (void)state;
    enum { ORDER = 2, FOLD = 7 };
    firn_error err;
    firn_symmetry *symmetry = NULL;
    firn_directions *directions = NULL;
    firn_candidate_list list = {0};
    assert_ok(firn_symmetry_create("C1", &symmetry, &err), &err);
    assert_ok(firn_directions_create(symmetry, ORDER, NO_TILT_LIMIT, &directions, &err), &err);
    for (int32_t d = 0; d < directions->count; d++) {
        firn_euler centre = firn_directions_angles(directions, d);
        double shares[12 << (2 * ORDER)] = {0};
        list.count = 0;
        for (int turn = 0; turn < FOLD; turn++) {
            firn_euler mate = {centre.rot_deg + 360.0 * turn / FOLD, centre.tilt_deg, 0};
            assert_ok(firn_local_directions(directions, mate, 0.0033, 0.0033, &list, &err), &err);
            shares[list.items[turn].index] += 1.0 / FOLD;
        }
        list.count = 1;
        assert_ok(firn_relax_directions(directions, FOLD, 0, &list, &err), &err);
        double total = 0;
        for (int64_t k = 0; k < list.count; k++) {
            /* Mates on the two rings next to a point's own may be equally near. */
            double tilt = firn_directions_angles(directions, list.items[k].index).tilt_deg;
            if (fabs(tilt - centre.tilt_deg) < 1e-9)
                assert_close(expf(list.items[k].prior), shares[list.items[k].index], 1e-6);
            total += expf(list.items[k].prior);
        }
        assert_close(total, 1, 1e-6);
        assert_true(list.count >= 4); /* the pixels around a pole */
    }
    firn_candidate_list_release(&list);
    firn_directions_free(directions);
    firn_symmetry_free(symmetry);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(learned_directions_of_weight_zero_count_in_the_mean),
        cmocka_unit_test(the_offset_prior_adds_angstroms_to_pixels),
        cmocka_unit_test(each_factor_of_a_local_prior_has_a_mean_of_one),
        cmocka_unit_test(prior_angles_count_only_where_some_angle_is_free),
        cmocka_unit_test(the_class_split_is_even_and_depends_on_the_seed),
        cmocka_unit_test(a_filament_has_an_offset_prior_only_across_it),
        cmocka_unit_test(given_orientations_take_the_weights_of_the_classes),
        cmocka_unit_test(a_bimodal_prior_is_a_gaussian_about_the_nearer_mode),
        cmocka_unit_test(relaxing_a_direction_adds_the_nearest_to_each_mate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
