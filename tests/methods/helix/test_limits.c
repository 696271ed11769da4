#include "methods/helix/helix.h"
#include "tests/support/support.h"

/* The box is 400 A long. The slab may be from 0.1 to 0.6 of it, and at 0.3 there are 15 units. */
static const firn_helix_box box = {100, 4, 300, 5};
static const firn_helix_options good = {.enabled = true,
                                        .outer_diameter_angstrom = 180,
                                        .initial = {-30, 19},
                                        .asu_count = 15,
                                        .central_share = 0.3,
                                        .search = true,
                                        .twist_deg = {-31, -29, 0},
                                        .rise_angstrom = {18, 20, 0},
                                        .start_count = 1};
static const firn_symmetry c2 = {.name = "C2", .family = 'C', .order = 2, .full_order = 2};
static firn_error err;

/* That the field may have the first value, and that the second is an error with this text. */
#define assert_limit(field, allowed, refused, text)                                                \
    do {                                                                                           \
        firn_helix_options changed = good;                                                         \
        changed.field = allowed;                                                                   \
        assert_ok(firn_helix_check(&changed, &box, &c2, 0, 5, &err), &err);                        \
        changed.field = refused;                                                                   \
        assert_fails(firn_helix_check(&changed, &box, &c2, 0, 5, &err), &err, text);               \
    } while (0)

static void diameters_have_limits(void **state)
{
    (void)state;
    assert_limit(outer_diameter_angstrom, 16, 15, "--helical_outer_diameter 15");
    assert_limit(outer_diameter_angstrom, 180, -1, "needs a --helical_outer_diameter");
    assert_limit(outer_diameter_angstrom, 180, 301, "more than the --particle_diameter");
    assert_limit(outer_diameter_angstrom, 180, 299, "at least 302");
    assert_limit(inner_diameter_angstrom, 164, 165, "--helical_inner_diameter 165");
    firn_helix_box wide = {100, 4, 393, 5};
    assert_fails(firn_helix_check(&good, &wide, &c2, 0, 5, &err), &err, "--particle_diameter 393");
}

static void the_helix_has_limits(void **state)
{
    (void)state;
    assert_limit(central_share, 0.1, 0.099, "--helical_z_percentage 0.099");
    assert_limit(central_share, 0.3, 0.601, "--helical_z_percentage 0.601");
    assert_limit(asu_count, 15, 16, "--helical_nr_asu 16");
    assert_limit(asu_count, 1, 0, "--helical_nr_asu 0");
    assert_limit(initial.twist_deg, -31, -31.1, "--helical_twist_initial (-31.1)");
    assert_limit(initial.rise_angstrom, 20, 20.1, "--helical_rise_initial (20.1)");
    assert_limit(twist_deg.least, -360, -361, "--helical_twist_min -361");
    assert_limit(rise_angstrom.least, 1, 0, "--helical_rise_min 0");
    assert_limit(excluded_angstrom, "5,4", "4,5", "--helical_exclude_resols '4,5'");
}

static void priors_and_groups_must_suit_a_helix(void **state)
{
    (void)state;
    firn_symmetry octahedral = {.name = "O", .family = 'O', .order = 24, .full_order = 24};
    assert_fails(firn_helix_check(&good, &box, &octahedral, 0, 5, &err), &err, "--sym O");
    assert_fails(firn_helix_check(&good, &box, &c2, 5, 0, &err), &err, "--sigma_tilt");
}

static void an_ignored_symmetry_is_zero_and_unchecked(void **state)
{
    (void)state;
    firn_helix_options options = good;
    options.ignore_symmetry = true;
    options.asu_count = 1000;
    assert_ok(firn_helix_check(&options, &box, &c2, 0, 5, &err), &err);
    options = firn_helix_in_effect(&options);
    assert_true(options.asu_count == 1 && !options.search && options.central_share == 0);
    assert_true(options.initial.twist_deg == 0 && options.initial.rise_angstrom == 0);
}

static void the_default_diameter_leaves_room_for_the_edge(void **state)
{
    (void)state;
    assert_close(firn_helix_default_diameter_angstrom(200, 2, 10), 360, 1e-9);
    assert_close(firn_helix_default_diameter_angstrom(100, 2, 10), 144, 1e-9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(diameters_have_limits),
        cmocka_unit_test(the_helix_has_limits),
        cmocka_unit_test(priors_and_groups_must_suit_a_helix),
        cmocka_unit_test(an_ignored_symmetry_is_zero_and_unchecked),
        cmocka_unit_test(the_default_diameter_leaves_room_for_the_edge),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
