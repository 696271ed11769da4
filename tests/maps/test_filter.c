#include "maps/filter.h"
#include "tests/maps/blob.h"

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

static void random_phases_keep_the_power_of_a_real_map(void **state)
{
    (void)state;
    enum { BOX = 16, COUNT = BOX * BOX * BOX };
    float *map = make_blob(BOX, 0.8, 1, 2, 3), scrambled[COUNT];
    double before[BOX / 2 + 1], after[BOX / 2 + 1];
    firn_fourier *fourier = NULL;
    firn_error err;
    assert_ok(firn_fourier_create(BOX, 3, &fourier, &err), &err);
    firn_fourier_forward(fourier, map);
    firn_fourier_power(fourier, before);
    firn_fourier_randomise_phases(fourier, 3, (firn_draw_key){1, FIRN_DRAW_TEST, 0, 0});
    firn_fourier_inverse(fourier, scrambled);
    firn_fourier_forward(fourier, scrambled);
    firn_fourier_power(fourier, after);
    for (int j = 0; j <= BOX / 2; j++)
        assert_close(after[j] / before[j], 1, 1e-4);
    assert_true(largest_difference(map, scrambled, COUNT) > 0.5);
    firn_fourier_free(fourier);
    free(map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_b_factor_widens_a_gaussian),
        cmocka_unit_test(edges_are_at_half_height_in_their_shell),
        cmocka_unit_test(random_phases_keep_the_power_of_a_real_map),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
