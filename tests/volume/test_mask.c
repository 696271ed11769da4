#include "tests/support/support.h"
#include "volume/image_math.h"
#include "volume/mask.h"

static void clipping_reports_the_old_range(void **state)
{
    (void)state;
    float mask[] = {0.5f, -0.25f, 1.5f, 1};
    firn_value_range range = firn_mask_clip(mask, 4);
    assert_true(range.lowest == -0.25f && range.highest == 1.5f);
    assert_true(mask[0] == 0.5f && mask[1] == 0 && mask[2] == 1 && mask[3] == 1);
}

static void the_soft_edge_lies_outside_the_radius(void **state)
{
    (void)state;
    firn_shift no_axis = {0, 0};
    assert_close(firn_image_mask(5, 0, 4, no_axis, 5, 0).inside, 1, 1e-6);
    assert_close(firn_image_mask(5, 0, 4, no_axis, -7, 0).inside, 0.5, 1e-6);
    assert_close(firn_image_mask(5, 0, 4, no_axis, 0, 7).inside, 0.5, 1e-6);
    assert_close(firn_image_mask(5, 0, 4, no_axis, 0, -9).inside, 0, 1e-6);
}

static void the_inside_becomes_its_weighted_mean(void **state)
{
    (void)state;
    const float mask[] = {0, 0.5f, 1};
    float values[] = {9, 2, 5}; /* the mean is (0.5 * 2 + 5) / 1.5 = 4 */
    firn_mask_flatten_inside(mask, 3, values);
    assert_close(values[0], 9, 1e-6);
    assert_close(values[1], 3, 1e-6);
    assert_close(values[2], 4, 1e-6);

    firn_mask_flatten_inside(mask, 1, values); /* nothing is inside */
    assert_close(values[0], 9, 1e-6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clipping_reports_the_old_range),
        cmocka_unit_test(the_soft_edge_lies_outside_the_radius),
        cmocka_unit_test(the_inside_becomes_its_weighted_mean),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
