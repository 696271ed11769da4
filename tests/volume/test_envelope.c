#include "base/math.h"
#include "tests/support/draws.h"
#include "tests/support/support.h"
#include "volume/distance.h"
#include "volume/envelope.h"

enum { BOX = 13, COUNT = BOX * BOX * BOX };

static float nearest_by_search(const float *set, int i)
{
    float best = INFINITY;
    for (int j = 0; j < COUNT; j++) {
        int x = i % BOX - j % BOX, y = i / BOX % BOX - j / BOX % BOX;
        int z = i / (BOX * BOX) - j / (BOX * BOX);
        if (set[j] != 0)
            best = fminf(best, (float)(x * x + y * y + z * z));
    }
    return best;
}

static void distances_equal_those_of_a_search(void **state)
{
    (void)state;
    const int seeds[] = {0, 1, 3, 12, 60, 900};
    const double limits[] = {9, 1000, 1000, 4.5, 3, 2.1};
    firn_test_draws draws = {.seed = 7};
    firn_error err;
    for (int c = 0; c < 6; c++) {
        float set[COUNT] = {0}, values[COUNT];
        for (int i = 0; i < seeds[c]; i++)
            set[firn_test_below(&draws, COUNT)] = 1;
        memcpy(values, set, sizeof set);
        assert_ok(firn_map_squared_distances(BOX, limits[c], values, &err), &err);
        for (int i = 0; i < COUNT; i++) {
            float expected = nearest_by_search(set, i);
            assert_true(values[i] == (expected < limits[c] * limits[c] ? expected : INFINITY));
        }
    }
}

static void a_point_grows_into_a_ball_with_a_soft_edge(void **state)
{
    (void)state;
    float mask[COUNT] = {0};
    firn_error err;
    mask[COUNT / 2] = 0.5f;
    mask[0] = 0.49f;
    assert_int_equal(firn_mask_threshold(0.5, COUNT, mask), 1);
    assert_ok(firn_mask_grow(BOX, 3, 3, mask, &err), &err);
    const double expected[] = {1, 1, 1, 0.75, 0.25, 0, 0};
    for (int r = 0; r <= BOX / 2; r++)
        assert_close(mask[COUNT / 2 - r * BOX], expected[r], 1e-6);
}

static void shrinking_ignores_the_faces_of_the_box(void **state)
{
    (void)state;
    float mask[COUNT];
    firn_error err;
    for (int i = 0; i < COUNT; i++)
        mask[i] = i != COUNT / 2 ? 1 : 0;
    assert_ok(firn_mask_grow(BOX, -2, 0, mask, &err), &err);
    assert_int_equal(firn_mask_threshold(0.5, COUNT, mask), COUNT - 27);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(distances_equal_those_of_a_search),
        cmocka_unit_test(a_point_grows_into_a_ball_with_a_soft_edge),
        cmocka_unit_test(shrinking_ignores_the_faces_of_the_box),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
