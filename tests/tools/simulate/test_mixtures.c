/* Class shares, continuous motion, junk and preferred views. */
#include "geometry/rotation.h"
#include "io/pixels.h"
#include "tests/tools/simulate/simulation.h"

#define STACK "Particles/mic0000.mrcs"

static firn_error err;

static const double *reals(const firn_particles *particles, const char *label)
{
    double *values = NULL;
    assert_ok(firn_table_edit_reals(particles->table, label, &values, &err), &err);
    return values;
}

static const int64_t *integers(const firn_particles *particles, const char *label)
{
    int64_t *values = NULL;
    assert_ok(firn_table_edit_integers(particles->table, label, &values, &err), &err);
    return values;
}

static void classes_junk_and_views_have_their_shares(void **state)
{
    (void)state;
    enum { COUNT = 4000 };
    simulate(
        "--box 12 --particles 4000 --shares 6,3,1 --empty 0.1 --junk 0.2 --preferred_views 0.5 "
        "--preferred_rot 30 --preferred_tilt 70 --preferred_spread 4");
    firn_particles *truth = read_particles("truth.star");
    const int64_t *classes = integers(truth, "rlnClassNumber"),
                  *junk = integers(truth, "firnIsJunk");
    const double *rot = reals(truth, "rlnAngleRot"), *tilt = reals(truth, "rlnAngleTilt");
    double shares[4] = {0}, junk_share = 0, near_share = 0;
    for (int id = 0; id < COUNT; id++) {
        shares[classes[id]] += 1.0 / COUNT;
        junk_share += (double)junk[id] / COUNT;
        assert_false(junk[id] && classes[id]);
        double cosine = firn_vector_dot(firn_viewing_direction(rot[id], tilt[id]),
                                        firn_viewing_direction(30, 70));
        near_share += (cosine > cos(8 * FIRN_RAD_PER_DEG)) / (double)COUNT;
    }
    const double expected[4] = {0.3, 0.42, 0.21, 0.07}, tolerance = 0.03; /* four standard errors */
    for (int k = 0; k < 4; k++)
        assert_close(shares[k], expected[k], tolerance);
    assert_close(junk_share, 0.2, tolerance);
    assert_close(near_share, 0.5 * (1 - exp(-2)), tolerance);
    firn_particles_free(truth);
}

static void junk_has_up_to_five_times_a_particles_variance(void **state)
{
    (void)state;
    simulate("--box 32 --particles 60 --junk 1 --noise none --snr 0.1");
    firn_mrc stack = read_mrc(STACK);
    double least = INFINITY, most = 0;
    for (int i = 0; i < 60; i++) {
        double deviation = firn_pixels_measure(stack.values + i * 1024, NULL, 1024).deviation;
        least = fmin(least, deviation * deviation / 0.1);
        most = fmax(most, deviation * deviation / 0.1);
    }
    assert_true(least > 0.45 && least < 0.8 && most > 3.5 && most < 5);
    firn_mrc_free(&stack);
}

/* Seen along z without a CTF, a blob above the cut circles the axis, and one below it rests. */
static void only_the_upper_half_turns(void **state)
{
    (void)state;
    enum { BOX = 32, COUNT = 6 };
    for (int height = -8; height <= 8; height += 16) {
        static float map[BOX * BOX * BOX];
        for (int i = 0; i < BOX * BOX * BOX; i++) {
            int x = i % BOX - 16 - 7, y = i / BOX % BOX - 16, z = i / BOX / BOX - 16 - height;
            map[i] = (float)exp(-(x * x + y * y + z * z) / 4.5);
        }
        assert_ok(firn_mrc_write_map_at("blob.mrc", map, BOX, 2, (firn_map_origin){0}, &err), &err);
        simulate("--map blob.mrc --particles 6 --motion 120 --no_ctf --noise none --shift 0 "
                 "--preferred_views 1 --preferred_spread 0");
        firn_particles *truth = read_particles("truth.star");
        firn_mrc stack = read_mrc(STACK);
        for (int id = 0; id < COUNT; id++) {
            double x = 0, y = 0;
            for (int i = 0; i < BOX * BOX; i++) {
                int row = i / BOX;
                double weight = pow(stack.values[id * BOX * BOX + i], 2);
                x += weight * (i % BOX - 16);
                y += weight * (row - 16);
            }
            double expected = (height > 0 ? reals(truth, "firnMotionAngle")[id] : 0) -
                              reals(truth, "rlnAngleRot")[id] - reals(truth, "rlnAnglePsi")[id];
            assert_close(firn_wrap_deg(atan2(y, x) / FIRN_RAD_PER_DEG - expected), 0, 0.2);
        }
        firn_mrc_free(&stack);
        firn_particles_free(truth);
    }
}

static void contradictions_are_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"--shares 1,,2", "single commas"},
        {"--shares 1,-2", "positive numbers"},
        {"--shares 1,2 --classes 3", "--classes is 3"},
        {"--junk 0.6 --empty 0.5", "more than 1"},
        {"--motion 10 --helical_rise 10", "--motion cannot be combined"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_int_equal(FIRN_BAD_INPUT, try_simulation(cases[i][0], &err));
        assert_non_null(strstr(err.message, cases[i][1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        firn_test_in_folder(classes_junk_and_views_have_their_shares),
        firn_test_in_folder(junk_has_up_to_five_times_a_particles_variance),
        firn_test_in_folder(only_the_upper_half_turns),
        firn_test_in_folder(contradictions_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
