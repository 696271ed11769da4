#include "tests/volume/blob.h"
#include "volume/centre.h"

enum { BOX = 13, CENTRE = BOX / 2, VOXELS = BOX * BOX * BOX };

static float *at(float *map, int x, int y, int z)
{
    return &map[((z + CENTRE) * BOX + y + CENTRE) * BOX + x + CENTRE];
}

static void centre(int dimensions, double limit_px, float *values)
{
    firn_error err;
    assert_ok(firn_map_centre(BOX, dimensions, 0, limit_px, values, (double[3]){0}, &err), &err);
}

static void only_positive_values_have_mass(void **state)
{
    (void)state;
    float map[VOXELS] = {0}, expected[VOXELS] = {0};
    *at(map, 3, -2, 1) = *at(expected, 0, 0, 0) = 2;
    *at(map, 1, 1, 5) = *at(expected, -2, 3, 4) = -9;
    *at(map, -6, 0, 0) = -1; /* leaves the box, and does not come back on the other side */
    centre(3, 10, map);
    assert_close(largest_difference(map, expected, VOXELS), 0, 1e-6);
}

static void the_limit_shortens_the_shift_and_keeps_its_direction(void **state)
{
    (void)state;
    float map[VOXELS] = {0}, expected[VOXELS] = {0};
    *at(map, -2, 4, -4) = 1; /* 6 pixels away, so it moves by (0.25, -0.5, 0.5) */
    for (int corner = 0; corner < 8; corner++)
        *at(expected, -2 + corner % 2, 3 + corner / 2 % 2, -4 + corner / 4) =
            (corner % 2 ? 0.25f : 0.75f) / 4;
    centre(3, 0.75, map);
    assert_close(largest_difference(map, expected, VOXELS), 0, 1e-6);
}

static void pixels_from_beyond_the_last_one_are_zero(void **state)
{
    (void)state;
    float image[BOX * BOX];
    for (int i = 0; i < BOX * BOX; i++)
        image[i] = -1;
    float *middle = image + CENTRE * BOX + CENTRE;
    middle[0] = middle[1] = 3;
    centre(2, 10, image);
    assert_close(middle[-1], 1, 1e-6);
    assert_close(middle[0], 3, 1e-6);
    assert_close(middle[1], 1, 1e-6);
    assert_close(middle[-CENTRE], -1, 1e-6);
    assert_close(middle[CENTRE], 0, 0);
    assert_close(middle[CENTRE * BOX], -1, 1e-6);
}

static void a_map_without_mass_stays(void **state)
{
    (void)state;
    float map[VOXELS] = {-1}, expected[VOXELS] = {-1};
    centre(3, 10, map);
    assert_memory_equal(map, expected, sizeof map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_positive_values_have_mass),
        cmocka_unit_test(the_limit_shortens_the_shift_and_keeps_its_direction),
        cmocka_unit_test(pixels_from_beyond_the_last_one_are_zero),
        cmocka_unit_test(a_map_without_mass_stays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
