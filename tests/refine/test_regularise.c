#include "base/random.h"
#include "refine/regularise_bands.h"
#include "refine/regularise_quarters.h"
#include "tests/support/support.h"

enum { LARGEST = 41 };

static firn_error err;
static float map[LARGEST * LARGEST * LARGEST], noise[LARGEST * LARGEST * LARGEST];

/* A wave of 12 cycles a box along z, which fades out along x, and a slow one along y. */
static double signal_at(int i, int box)
{
    int x = i % box, y = i / box % box, z = i / box / box;
    double turn = 2 * FIRN_PI / box;
    return pow(sin(turn * x / 2), 8) * cos(12 * turn * z) + cos(2 * turn * y);
}

static void filter(int box, float deviation)
{
    double ones[LARGEST];
    for (int j = 0; j < LARGEST; j++)
        ones[j] = 1;
    for (int i = 0; i < box * box * box; i++) {
        firn_complex draw = firn_random_normal_pair((firn_draw_key){1, FIRN_DRAW_TEST, 0, i}, 0);
        map[i] = (float)signal_at(i, box) + deviation * draw.re;
        noise[i] = deviation * draw.im;
    }
    firn_band_task task = {box, box / 2, 1, ones, ones, noise, map};
    assert_ok(firn_bands_regularise(&task, &err), &err);
}

static double error_in_plane(int box, int x)
{
    double squares = 0;
    for (int i = x; i < box * box * box; i += box)
        squares += pow(map[i] - signal_at(i, box), 2);
    return sqrt(squares) / box;
}

static void a_map_without_noise_is_unchanged(void **state)
{
    (void)state;
    for (int box = LARGEST - 1; box <= LARGEST; box++) {
        filter(box, 0);
        for (int x = 0; x < box; x++)
            assert_close(error_in_plane(box, x), 0, 1e-3);
    }
}

/* The wave's band holds noise of 0.3, which a filter that is the same everywhere would keep. */
static void noise_goes_where_there_is_no_signal(void **state)
{
    (void)state;
    filter(40, 1);
    assert_close(error_in_plane(40, 0), 0, 0.1);
    assert_close(error_in_plane(40, 20), 0, 0.35);
}

static void filaments_and_copies_stay_in_one_quarter(void **state)
{
    (void)state;
    int32_t half[] = {1, 1, 1, 1, 2, 2, 2, 1};
    int64_t original[] = {0, 1, 2, 3, 4, 5, 6, 1}, count = 0;
    firn_particles particles = {.path = "a.star", .count = 8, .half = half, .original = original};
    firn_dataset data = {.particles = &particles};
    bool chosen[8];
    assert_ok(firn_quarters_choose(&data, 1, chosen, &count, &err), &err);
    assert_memory_equal(chosen, ((bool[]){0, 1, 0, 1, 0, 1, 0, 1}), sizeof chosen);
    assert_int_equal(4, count);

    int64_t starts[] = {0, 3, 5, 7, 8}, members[] = {0, 1, 7, 2, 3, 4, 5, 6};
    data.filaments = &(firn_filaments){4, starts, members};
    assert_ok(firn_quarters_choose(&data, 0, chosen, &count, &err), &err);
    assert_memory_equal(chosen, ((bool[]){1, 1, 0, 0, 1, 1, 0, 1}), sizeof chosen);
    data.filaments = &(firn_filaments){3, (int64_t[]){0, 3, 5, 8}, members};
    assert_fails(firn_quarters_choose(&data, 0, chosen, &count, &err), &err, "only one filament");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_without_noise_is_unchanged),
        cmocka_unit_test(noise_goes_where_there_is_no_signal),
        cmocka_unit_test(filaments_and_copies_stay_in_one_quarter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
