#include "optics/optics.h"
#include "tests/support/support.h"

static firn_optics_group plain_group(void)
{
    return (firn_optics_group){
        .geometry = {16, 2.5, {{1, 0}, {0, 1}}},
        .voltage_kv = 300,
        .spherical_aberration_mm = 2.7,
        .amplitude_contrast = 0.1,
    };
}

static void wavelengths_match_known_values(void **state)
{
    (void)state;
    assert_close(firn_wavelength_angstrom(300), 0.01968762, 5e-9);
    assert_close(firn_wavelength_angstrom(200), 0.02507949, 5e-9);
}

static void ctf_matches_known_values(void **state)
{
    (void)state;
    const float at[4][2] = {{0, 0}, {0.05f, 0}, {0.1f, 0.05f}, {0.1f, -0.05f}};
    const firn_defocus defoci[2] = {{15000, 12000, 30, 0, 0, 1}, {15000, 12000, 30, 20, 80, 0.9}};
    const double expected[2][4] = {{0.1, 0.744660, -0.800504, -0.570024},
                                   {0.390848, 0.403630, -0.383576, -0.572414}};
    firn_optics_group group = plain_group();
    firn_ctf_mode mode = {.enabled = true};
    for (int d = 0; d < 2; d++) {
        firn_ctf ctf = firn_ctf_make(&group, &defoci[d]);
        /* A phase of ten radians in single precision. */
        for (int i = 0; i < 4; i++)
            assert_close(firn_ctf_value(&ctf, mode, at[i][0], at[i][1], 0), expected[d][i], 4e-6);
    }
}

static void ctf_modes_apply_in_their_order(void **state)
{
    (void)state;
    firn_optics_group group = plain_group();
    firn_ctf ctf = firn_ctf_make(&group, &(firn_defocus){15000, 12000, 30, 20, 80, 0.9});
    /* At (0, 0), before the first peak, and at (0.1, 0.05), where the CTF is negative. */
    const struct {
        firn_ctf_mode mode;
        double low, high;
    } cases[] = {
        {{.enabled = false}, 1, 1},
        {{true, .intact_first_peak = true}, 0.9, -0.383576},
        {{true, .phase_flipped = true}, 0.390848, 0.383576},
        {{true, .only_flip_phases = true}, 0.9, -0.9},
        {{true, .phase_flipped = true, .only_flip_phases = true}, 0.390848, 0.383576},
    };
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        assert_close(firn_ctf_value(&ctf, cases[c].mode, 0, 0, 0), cases[c].low, 4e-6);
        assert_close(firn_ctf_value(&ctf, cases[c].mode, 0.1f, 0.05f, 0), cases[c].high, 4e-6);
    }
    /* An even aberration that cancels the phase leaves the smallest value allowed. */
    assert_close(firn_ctf_value(&ctf, (firn_ctf_mode){.enabled = true}, 0, 0, ctf.phase_rad), 1e-8,
                 1e-14);
}

static void beam_tilt_matches_its_known_value_and_adds_to_odd_terms(void **state)
{
    (void)state;
    firn_optics_group group = plain_group();
    group.beam_tilt_x_mrad = 1;
    assert_close(firn_odd_phase_rad(&group, 0.2, 0.1), -0.657552, 1e-6);
    group.odd = (firn_zernike){2, {0, 3}};
    assert_close(firn_odd_phase_rad(&group, 0.2, 0.1), -0.657552 + 3 * 0.2, 1e-6);
}

static void zernike_terms_match_their_polar_forms(void **state)
{
    (void)state;
    double r = 0.7, a = 2.1, r2 = r * r, r3 = r2 * r, r4 = r2 * r2, r5 = r4 * r;
    const double even[] = {1,
                           r2 * sin(2 * a),
                           2 * r2 - 1,
                           r2 * cos(2 * a),
                           r4 * sin(4 * a),
                           (4 * r4 - 3 * r2) * sin(2 * a),
                           6 * r4 - 6 * r2 + 1,
                           (4 * r4 - 3 * r2) * cos(2 * a),
                           r4 * cos(4 * a)};
    const double odd[] = {r * sin(a),
                          r * cos(a),
                          r3 * sin(3 * a),
                          (3 * r3 - 2 * r) * sin(a),
                          (3 * r3 - 2 * r) * cos(a),
                          r3 * cos(3 * a),
                          r5 * sin(5 * a),
                          (5 * r5 - 4 * r3) * sin(3 * a),
                          (10 * r5 - 12 * r3 + 3 * r) * sin(a)};
    for (int i = 0; i < 9; i++) {
        firn_optics_group group = plain_group();
        group.even.count = group.odd.count = i + 1;
        group.even.coefficients[i] = group.odd.coefficients[i] = 1;
        assert_close(firn_even_phase_rad(&group, r * cos(a), r * sin(a)), even[i], 1e-13);
        assert_close(firn_odd_phase_rad(&group, r * cos(a), r * sin(a)), odd[i], 1e-13);
    }
}

static void tables_are_absent_without_aberrations(void **state)
{
    (void)state;
    firn_error err;
    firn_optics_tables tables;
    firn_optics_group group = plain_group();
    group.even.count = group.odd.count = 6;
    assert_int_equal(FIRN_OK, firn_optics_tables_create(&group, 1, 0, &tables, &err));
    assert_null(tables.even_aberration_rad);
    assert_null(tables.correction);
}

static void phases_use_the_magnified_frequency_and_the_mtf_the_plain_one(void **state)
{
    (void)state;
    double frequencies[] = {0.05, 0.1, 0.15}, values[] = {0.9, 0.7, 0.3};
    firn_optics_group groups[2] = {plain_group(), plain_group()};
    groups[1].geometry = (firn_geometry){16, 2.5, {{1.02, 0.03}, {-0.01, 0.97}}};
    groups[1].even = (firn_zernike){2, {0, 5}};
    groups[1].odd = (firn_zernike){1, {4}};
    groups[1].mtf = (firn_mtf){3, frequencies, values};

    firn_error err;
    firn_optics_tables tables;
    assert_int_equal(FIRN_OK, firn_optics_tables_create(groups, 2, 1, &tables, &err));
    /* k = (3, -4) in a box of 40 angstrom has |s| = 0.125, where the MTF is 0.5. */
    int pixel = 12 * 9 + 3;
    double sx = (1.02 * 3 - 0.03 * 4) / 40, sy = (-0.01 * 3 - 0.97 * 4) / 40;
    assert_close(tables.even_aberration_rad[pixel], 5 * 2 * sx * sy, 1e-7);
    assert_close(tables.correction[pixel].re, 1.5 * cos(4 * sy), 2e-7);
    assert_close(tables.correction[pixel].im, -1.5 * sin(4 * sy), 2e-7);
    firn_optics_tables_free(&tables);

    assert_int_equal(FIRN_OK, firn_optics_tables_create(groups, 2, 0, &tables, &err));
    assert_null(tables.even_aberration_rad);
    assert_close(tables.correction[pixel].re, 0.75, 1e-7);
    assert_close(tables.correction[0].re, 0.95, 1e-7);
    assert_close(tables.correction[8].re, 0.65, 1e-7);
    firn_optics_tables_free(&tables);
}

static void a_power_becomes_zernike_terms_of_the_same_sum(void **state)
{
    (void)state;
    const double radius = 0.4, angle = 0.7, sx = radius * cos(angle), sy = radius * sin(angle);
    for (int n = 0; n <= 9; n++) {
        for (int m = -n; m <= n; m += 2) {
            firn_optics_group group = plain_group();
            firn_zernike_add_power(n % 2 ? &group.odd : &group.even, n, m, 3);
            assert_close(firn_odd_phase_rad(&group, sx, sy) + firn_even_phase_rad(&group, sx, sy),
                         3 * pow(radius, n) * (m < 0 ? sin(-m * angle) : cos(m * angle)), 1e-13);
        }
    }
}

static void coma_moves_into_the_beam_tilt_and_leaves_the_phase(void **state)
{
    (void)state;
    firn_optics_group group = plain_group();
    group.odd = (firn_zernike){6, {1, 2, 3, 4, 5, 6}};
    double before = firn_odd_phase_rad(&group, 0.2, -0.1);
    firn_coma_move_to_tilt(&group);
    assert_close(firn_odd_phase_rad(&group, 0.2, -0.1), before, 1e-13);
    assert_true(group.odd.coefficients[3] == 0 && group.odd.coefficients[4] == 0);
    assert_close(group.beam_tilt_x_mrad, -3 * 5 / 65.7552, 1e-6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wavelengths_match_known_values),
        cmocka_unit_test(ctf_matches_known_values),
        cmocka_unit_test(ctf_modes_apply_in_their_order),
        cmocka_unit_test(beam_tilt_matches_its_known_value_and_adds_to_odd_terms),
        cmocka_unit_test(zernike_terms_match_their_polar_forms),
        cmocka_unit_test(a_power_becomes_zernike_terms_of_the_same_sum),
        cmocka_unit_test(coma_moves_into_the_beam_tilt_and_leaves_the_phase),
        cmocka_unit_test(tables_are_absent_without_aberrations),
        cmocka_unit_test(phases_use_the_magnified_frequency_and_the_mtf_the_plain_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
