#include "base/log.h"
#include "methods/helix/offsets.h"
#include "methods/helix/segments.h"
#include "tests/support/support.h"

enum { COUNT = 60, LENGTH = 10 };

static const firn_helix_options following = {.enabled = true};
static const firn_helix_options smoothed = {.enabled = true, .sigma_distance = 1, .start_count = 1};
static const firn_helix helix = {24, 5};
static const firn_smoothing smoothing = {30, 1, &helix, 2};

static firn_error err;
static firn_particles *particles;
static firn_filaments *filaments;
static firn_segment segments[COUNT];
static firn_segment_pose poses[COUNT];

/* Two micrographs with three filaments each, whose rows take turns. */
static void load(void)
{
    FILE *file = fopen("in.star", "w");
    assert_that(file);
    fputs("data_optics\nloop_\n_rlnOpticsGroup\n_rlnImagePixelSize\n_rlnImageSize\n1 4 30\n"
          "data_particles\nloop_\n_rlnImageName\n_rlnOpticsGroup\n_rlnMicrographName\n"
          "_rlnHelicalTubeID\n_rlnHelicalTrackLengthAngst\n_rlnAngleTiltPrior\n_rlnAnglePsiPrior\n"
          "_rlnAnglePsiFlipRatio\n",
          file);
    for (int i = 0; i < COUNT; i++)
        fprintf(file, "%d@a.mrcs 1 mic%d %d %d 90 170 0.5\n", i + 1, i / 30, i % 3 + 1,
                i % 30 / 3 * 20);
    assert_int_equal(0, fclose(file));
    assert_ok(firn_particles_load("in.star", &(firn_particles_options){0}, &particles, &err), &err);
    assert_ok(firn_filaments_create(particles, &filaments, &err), &err);
    assert_ok(firn_segments_read(particles, &smoothed, segments, &err), &err);
}

/* Every filament is straight, and its rot rises with the track as the helix demands. */
static int set_up(void **state)
{
    (void)state;
    load();
    for (int id = 0; id < COUNT; id++) {
        double along = id % 5 - 2, place = segments[id].track_angstrom - along;
        poses[id] = (firn_segment_pose){{firn_wrap_deg(24 * place / 5), 87, 175},
                                        firn_offset_to_image(175, (firn_offset){along, 3}),
                                        0};
    }
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    firn_filaments_free(filaments);
    firn_particles_free(particles);
    return 0;
}

static void refresh(const firn_helix_options *options, const firn_smoothing *job)
{
    assert_ok(firn_segments_refresh(filaments, options, job, poses, segments, &err), &err);
}

static void a_filament_is_a_tube_of_a_micrograph(void **state)
{
    (void)state;
    assert_int_equal(6, filaments->count);
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(i / 30 * 30 + i % 30 / LENGTH + 3 * (i % LENGTH), filaments->members[i]);
    firn_filaments_free(filaments);
    firn_table_remove(particles->table, "rlnHelicalTubeID");
    assert_ok(firn_filaments_create(particles, &filaments, &err), &err);
    assert_int_equal(2, filaments->count);
}

static int split(uint32_t seed)
{
    int pattern = 0;
    memset(particles->half, 0, COUNT * sizeof *particles->half);
    assert_ok(firn_filaments_split_halves(filaments, seed, particles, &err), &err);
    assert_ok(firn_particles_split_halves(particles, seed, &err), &err);
    assert_int_equal(0, firn_filaments_in_both_halves(filaments, particles->half));
    for (int f = 0; f < 6; f++)
        pattern |= (particles->half[filaments->members[filaments->starts[f]]] - 1) << f;
    return pattern;
}

static void halves_are_whole_filaments(void **state)
{
    (void)state;
    bool varies = false;
    for (uint32_t seed = 1; seed < 10; seed++) {
        assert_int_equal(3, __builtin_popcount((unsigned)split(seed)));
        varies |= split(seed) != split(1);
    }
    assert_true(varies);

    particles->first_copy[35] = 1; /* the last filament shares an image with the second */
    for (uint32_t seed = 1; seed < 10; seed++)
        assert_int_equal(split(seed) >> 1 & 1, split(seed) >> 5 & 1);

    particles->half[0] = 3 - particles->half[0];
    assert_ok(firn_filaments_split_halves(filaments, 1, particles, &err), &err);
    assert_int_equal(1, firn_filaments_in_both_halves(filaments, particles->half));

    memset(particles->half, 0, COUNT * sizeof *particles->half);
    memset(particles->first_copy, 0, COUNT * sizeof *particles->first_copy);
    assert_fails(firn_filaments_split_halves(filaments, 1, particles, &err), &err, "only one");
}

static void missing_and_impossible_columns_are_errors(void **state)
{
    (void)state;
    firn_table *table = particles->table;
    firn_table_set_integer(table, "rlnHelicalTubeID", 2, 0);
    firn_table_set_real(table, "rlnAnglePsiFlipRatio", 3, 1.5);
    assert_fails(firn_segments_read(particles, &following, segments, &err), &err, "TubeID is 0");
    assert_contains(err.message, "line 20: rlnAnglePsiFlipRatio is 1.5");
    firn_table_remove(table, "rlnAnglePsiFlipRatio");
    firn_table_remove(table, "rlnHelicalTubeID");
    assert_ok(firn_segments_read(particles, &following, segments, &err), &err);
    assert_fails(firn_segments_read(particles, &smoothed, segments, &err), &err, "FlipRatio");
    firn_table_remove(table, "rlnAnglePsiPrior");
    assert_fails(firn_segments_read(particles, &following, segments, &err), &err, "'in.star'");
}

static void a_segment_without_a_tilt_starts_at_its_priors(void **state)
{
    (void)state;
    firn_euler first = firn_segment_first_angles(&segments[0], (firn_euler){5, 0, 20});
    assert_true(first.rot_deg == 5 && first.tilt_deg == 90 && first.psi_deg == 170);
    assert_true(firn_segment_first_angles(&segments[0], (firn_euler){5, 80, 20}).psi_deg == 20);
}

static void priors_that_exist_follow_the_angles(void **state)
{
    (void)state;
    firn_helix_options fixed = following;
    fixed.keep_tilt_prior = true;
    refresh(&fixed, NULL);
    assert_true(segments[7].prior.tilt_deg == 90 && segments[7].prior.psi_deg == 175);
    refresh(&following, NULL);
    assert_ok(firn_segments_write(segments, &following, particles->table, &err), &err);
    assert_close(firn_table_reals(particles->table, "rlnAngleTiltPrior")[7], 87, 0);
    assert_close(firn_table_reals(particles->table, "rlnAnglePsiFlipRatio")[7], 0.5, 0);
    assert_false(firn_table_has(particles->table, "rlnAngleRotPrior"));
}

static void assert_priors_fit(double period_deg, double track_sign)
{
    for (int id = 0; id < COUNT; id++) {
        assert_close(segments[id].prior.tilt_deg, 87, 1e-9);
        assert_close(segments[id].prior.psi_deg, 175, 1e-9);
        assert_close(remainder(segments[id].prior.rot_deg - poses[id].angles.rot_deg, period_deg),
                     0, 1e-9);
        assert_close(segments[id].track_angstrom, track_sign * (int)(id % 30 / 3 * 20), 0);
    }
}

static void smoothing_leaves_a_perfect_filament_as_it_is(void **state)
{
    (void)state;
    refresh(&smoothed, &smoothing);
    assert_priors_fit(360, 1);
    assert_ok(firn_segments_write(segments, &smoothed, particles->table, &err), &err);
    assert_true(firn_table_has(particles->table, "rlnAngleRotPrior"));

    for (int id = 0; id < COUNT; id++) /* as a search of C3's asymmetric unit gives them */
        poses[id].angles.rot_deg = remainder(poses[id].angles.rot_deg, 120);
    refresh(&smoothed, &(firn_smoothing){30, 3, &helix, 2});
    assert_priors_fit(120, 1);
}

static void tracks_that_run_against_the_helix_are_negated(void **state)
{
    (void)state;
    for (int id = 0; id < COUNT; id++)
        poses[id].angles.rot_deg *= -1;
    refresh(&smoothed, &smoothing);
    assert_priors_fit(360, -1);
}

static void a_reversed_filament_keeps_its_priors_and_lowers_its_flip_ratio(void **state)
{
    (void)state;
    for (int i = 0; i < 8; i++) {
        poses[filaments->members[i]].angles.psi_deg = -5;
        poses[filaments->members[i]].angles.tilt_deg = 93;
    }
    firn_offset origin = poses[0].origin;
    refresh(&smoothed, &smoothing);
    assert_close(segments[0].prior.psi_deg, 175, 1e-9);
    assert_close(segments[0].prior.tilt_deg, 87, 1e-9);
    assert_close(segments[27].flip_ratio, 1 - 9.0 / 12, 1e-12);
    assert_close(segments[1].flip_ratio, 0.5, 0);
    assert_memory_equal(&origin, &poses[0].origin, sizeof origin);
}

static void an_origin_far_across_from_its_neighbours_moves_to_their_mean(void **state)
{
    (void)state;
    firn_offset neighbour = poses[15].origin;
    poses[12].origin = firn_offset_to_image(175, (firn_offset){1, 23});
    refresh(&smoothed, &smoothing);
    double total = 1;
    for (int step = 1; step <= 4; step++)
        total += 2 * exp(-0.5 * pow(20.0 * step / 30, 2));
    firn_offset moved = firn_offset_to_filament(175, poses[12].origin);
    assert_close(moved.x_angstrom, 1, 1e-9);
    assert_close(moved.y_angstrom, 3 + 20 / total, 1e-9);
    assert_memory_equal(&neighbour, &poses[15].origin, sizeof neighbour);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_filament_is_a_tube_of_a_micrograph),
        TEST(halves_are_whole_filaments),
        TEST(missing_and_impossible_columns_are_errors),
        TEST(a_segment_without_a_tilt_starts_at_its_priors),
        TEST(priors_that_exist_follow_the_angles),
        TEST(smoothing_leaves_a_perfect_filament_as_it_is),
        TEST(tracks_that_run_against_the_helix_are_negated),
        TEST(a_reversed_filament_keeps_its_priors_and_lowers_its_flip_ratio),
        TEST(an_origin_far_across_from_its_neighbours_moves_to_their_mean),
    };
    firn_log_set_level(FIRN_LOG_WARNINGS);
    return cmocka_run_group_tests(tests, firn_test_enter_folder, firn_test_leave_folder);
}
