#include "base/random.h"
#include "tests/volume/blob.h"
#include "volume/filter.h"
#include "volume/shells.h"

static firn_fourier *create(int box, int dimensions)
{
    firn_error err;
    firn_fourier *fourier = NULL;
    assert_ok(firn_fourier_create(box, dimensions, &fourier, &err), &err);
    return fourier;
}

static void fill_with_noise(float *values, int count, int64_t item)
{
    for (int i = 0; i < count; i++)
        values[i] = firn_random_normal_pair((firn_draw_key){1, FIRN_DRAW_TEST, 0, item}, i).re;
}

static void inverse_undoes_forward_for_even_and_odd_boxes(void **state)
{
    (void)state;
    static float values[15 * 15 * 15], again[15 * 15 * 15];
    for (int box = 14; box <= 15; box++) {
        for (int dimensions = 2; dimensions <= 3; dimensions++) {
            int count = (int)pow(box, dimensions);
            firn_fourier *fourier = create(box, dimensions);
            fill_with_noise(values, count, 0);
            firn_fourier_forward(fourier, values);
            firn_fourier_inverse(fourier, again);
            assert_close(largest_difference(values, again, count), 0, 1e-5);
            firn_fourier_free(fourier);
        }
    }
}

static void unit_white_noise_has_the_known_variance(void **state)
{
    (void)state;
    enum { BOX = 32, IMAGES = 400 };
    float image[BOX * BOX];
    double power[BOX / 2 + 1], mean[BOX / 2 + 1] = {0};
    firn_fourier *fourier = create(BOX, 2);
    for (int i = 0; i < IMAGES; i++) {
        fill_with_noise(image, BOX * BOX, i);
        firn_fourier_forward(fourier, image);
        firn_fourier_power(fourier, power);
        for (int j = 0; j <= BOX / 2; j++)
            mean[j] += power[j] / IMAGES;
    }
    /* Four standard errors of a mean over about pi j pixels an image. */
    for (int j = 1; j <= BOX / 2; j++)
        assert_close(mean[j] / 4.883e-4, 1, 4 / sqrt(FIRN_PI * j * IMAGES));
    firn_fourier_free(fourier);
}

static void lowpass_is_at_half_height_at_its_shell(void **state)
{
    (void)state;
    enum { BOX = 16, COUNT = BOX * BOX * BOX };
    static float wave[COUNT], filtered[COUNT];
    const double gains[] = {[3] = 1, [4] = 1, [5] = 0.5, [6] = 0, [7] = 0};
    firn_fourier *fourier = create(BOX, 3);
    for (int frequency = 3; frequency <= 7; frequency++) {
        for (int i = 0; i < COUNT; i++)
            wave[i] = (float)cos(2 * FIRN_PI * frequency * (i / (BOX * BOX)) / BOX);
        firn_fourier_forward_lowpass(fourier, wave, 5);
        firn_fourier_inverse(fourier, filtered);
        for (int i = 0; i < COUNT; i++)
            assert_close(filtered[i], gains[frequency] * wave[i], 1e-5);
    }
    firn_fourier_free(fourier);
}

static void a_filtered_transform_has_the_power_of_the_filtered_map(void **state)
{
    (void)state;
    enum { BOX = 20, COUNT = BOX * BOX * BOX };
    static float values[COUNT];
    double pruned[BOX / 2 + 1], whole[BOX / 2 + 1];
    firn_fourier *fourier = create(BOX, 3);
    for (int quarter = 0; quarter < 4; quarter++) {
        fill_with_noise(values, COUNT, quarter);
        firn_fourier_forward_lowpass(fourier, values, 4 + quarter / 4.0);
        firn_fourier_power(fourier, pruned);
        firn_fourier_inverse(fourier, values);
        firn_fourier_forward(fourier, values);
        firn_fourier_power(fourier, whole);
        assert_true(whole[5] > 1e-6 * whole[2]);
        for (int j = 0; j <= BOX / 2; j++)
            assert_close(pruned[j], whole[j], 1e-4 * whole[j] + 1e-10 * whole[2]);
    }
    firn_fourier_free(fourier);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inverse_undoes_forward_for_even_and_odd_boxes),
        cmocka_unit_test(unit_white_noise_has_the_known_variance),
        cmocka_unit_test(lowpass_is_at_half_height_at_its_shell),
        cmocka_unit_test(a_filtered_transform_has_the_power_of_the_filtered_map),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
