#include "tests/volume/blob.h"
#include "volume/filter.h"

static void a_b_factor_widens_a_gaussian(void **state)
{
    (void)state;
    for (int box = 24; box <= 25; box++) {
        /* B = 8 pi^2 sigma^2, and the variances add. */
        float *map = make_blob(box, 1.5, 1, 0, -2), *wide = make_blob(box, 2, 1, 0, -2);
        firn_filter filter;
        firn_error err;
        assert_ok(firn_filter_start(box, 3, &filter, &err), &err);
        firn_filter_bfactor(&filter, 8 * FIRN_PI * FIRN_PI * (4 - 2.25) * 9, 3);
        assert_ok(firn_filter_map(&filter, map, &err), &err);
        for (int i = 0; i < box * box * box; i++)
            map[i] *= 8 / 3.375f;
        assert_true(largest_difference(map, wide, box * box * box) < 1e-4);
        firn_filter_release(&filter);
        free(map);
        free(wide);
    }
}

static void edges_are_at_half_height_in_their_shell(void **state)
{
    (void)state;
    firn_filter filter;
    firn_error err;
    assert_int_equal(firn_nearest_shell(32, 2, 6.7), 10);
    assert_ok(firn_filter_start(32, 2, &filter, &err), &err);
    firn_filter_lowpass(&filter, 10, 5);
    firn_filter_highpass(&filter, 3, 2);
    const double expected[] = {0, 0, 0, 0.5, 1, 1, 1, 1, 1, 0.853553, 0.5, 0.146447, 0, 0};
    for (int r = 0; r < 14; r++)
        assert_close(filter.gains[r * r], expected[r], 1e-6);
    firn_filter_release(&filter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_b_factor_widens_a_gaussian),
        cmocka_unit_test(edges_are_at_half_height_in_their_shell),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
