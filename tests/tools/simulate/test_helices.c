#include "methods/helix/maps.h"
#include "methods/helix/segments.h"
#include "tests/tools/simulate/simulation.h"

#define FILAMENTS "--box 32 --angpix 6 --helical_rise 20 --helical_twist -50 --per_filament 8"

static const firn_helix helix = {-50, 20};
static const firn_helix_options options = {.enabled = true,
                                           .outer_diameter_angstrom = 130,
                                           .central_share = 0.5,
                                           .search = true,
                                           .twist_deg = {-70, 70, 5},
                                           .rise_angstrom = {19, 22, 0},
                                           .sigma_distance = 1,
                                           .start_count = 1};
static firn_error err;

static void each_class_is_the_helix_that_was_asked_for(void **state)
{
    (void)state;
    simulate(FILAMENTS " --particles 1 --classes 2");
    assert_true(relative_difference("truth_1.mrc", "truth_2.mrc") > 0.2);
    firn_mrc map = read_mrc("truth_2.mrc");
    firn_helix_fit fit;
    assert_ok(firn_helix_search(&options, &(firn_helix_box){32, 6, 170, 3}, map.values, &fit, &err),
              &err);
    assert_close(fit.helix.twist_deg, helix.twist_deg, 0.3);
    assert_close(fit.helix.rise_angstrom, helix.rise_angstrom, 0.3);
    firn_mrc_free(&map);
}

/* Smoothing gives back the true rot only if tracks, origins and angles agree with the helix. */
static void segments_follow_their_filament(void **state)
{
    (void)state;
    enum { COUNT = 80 };
    simulate(FILAMENTS " --particles 80 --per_micrograph 40");
    firn_particles *truth = read_particles("truth.star");
    firn_filaments *filaments = NULL;
    firn_segment segments[COUNT];
    firn_segment_pose poses[COUNT];
    assert_ok(firn_filaments_create(truth, &filaments, &err), &err);
    assert_ok(firn_segments_read(truth, &options, segments, &err), &err);
    assert_int_equal(10, filaments->count);
    int opposed = 0;
    for (int id = 0; id < COUNT; id++) {
        poses[id] =
            (firn_segment_pose){{truth->rot_deg[id], truth->tilt_deg[id], truth->psi_deg[id]},
                                {truth->origin_x_angstrom[id], truth->origin_y_angstrom[id]},
                                0};
        opposed += firn_psis_are_opposed(truth->psi_deg[id], truth->psi_prior_deg[id]);
    }
    assert_true(opposed > 0 && opposed < COUNT && opposed % 8 == 0);
    firn_smoothing smoothing = {32, 1, &helix, 100};
    assert_ok(firn_segments_refresh(filaments, &options, &smoothing, poses, segments, &err), &err);
    for (int id = 0; id < COUNT; id++)
        assert_close(firn_wrap_deg(segments[id].prior.rot_deg - truth->rot_deg[id]), 0, 1e-3);
    firn_filaments_free(filaments);
    firn_particles_free(truth);
}

static void impossible_helices_are_errors(void **state)
{
    (void)state;
    assert_fails(try_simulation("--helical_twist 5", &err), &err, "needs a --helical_rise");
    assert_fails(try_simulation("--helical_rise 5 --sym O", &err), &err, "Cn or Dn");
    assert_fails(try_simulation("--helical_rise 0.1", &err), &err, "subunits");
    assert_fails(try_simulation("--helical_rise 5 --map a.mrc --classes 2", &err), &err, "each");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_class_is_the_helix_that_was_asked_for),
        cmocka_unit_test(segments_follow_their_filament),
        cmocka_unit_test(impossible_helices_are_errors),
    };
    return cmocka_run_group_tests(tests, firn_test_enter_folder, firn_test_leave_folder);
}
