#include "base/random.h"
#include "tests/support/support.h"
#include "volume/local_filter.h"

enum { LARGEST = 41 };

static firn_error err;
static float map[LARGEST * LARGEST * LARGEST], part[LARGEST * LARGEST * LARGEST];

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
        part[i] = map[i] + deviation * draw.im;
    }
    firn_band_task task = {box, box / 2, 1, ones, ones, part, map};
    assert_ok(firn_map_filter_locally(&task, &err), &err);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_without_noise_is_unchanged),
        cmocka_unit_test(noise_goes_where_there_is_no_signal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
