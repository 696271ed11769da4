#include "tests/volume/blob.h"
#include "volume/resample.h"

/* Off the centre by a different length on each axis, so that a wrong order of axes shows. */
static float *blob_on(firn_map_grid grid)
{
    double pixel = grid.pixel_angstrom;
    return make_blob(grid.box_px, 5 / pixel, 3 / pixel, -2 / pixel, 1 / pixel);
}

static double resampling_error(firn_map_grid from, firn_map_grid to)
{
    firn_error err;
    float *map = blob_on(from), *expected = blob_on(to), *moved = NULL;
    assert_ok(firn_map_resample(map, from, to, &moved, &err), &err);
    double error = largest_difference(moved, expected, to.box_px * to.box_px * to.box_px);
    free(map);
    free(expected);
    free(moved);
    return error;
}

/* The blob is below 1e-4 at every box's faces and at every grid's Nyquist frequency. */
static void a_smooth_map_keeps_its_place_size_and_level(void **state)
{
    (void)state;
    const firn_map_grid grids[] = {{32, 2}, {24, 3}, {41, 1.37}, {27, 2}};
    for (int from = 0; from < 4; from++)
        for (int to = 0; to < 4; to++)
            assert_close(resampling_error(grids[from], grids[to]), 0, 1e-4);
}

static void cropping_copies_values_exactly(void **state)
{
    (void)state;
    assert_close(resampling_error((firn_map_grid){16, 2}, (firn_map_grid){9, 2}), 0, 0);
}

static void detail_that_the_new_grid_cannot_hold_is_removed(void **state)
{
    (void)state;
    enum { BOX = 16 };
    static float stripes[BOX * BOX * BOX], zeros[8 * 8 * 8];
    for (int i = 0; i < BOX * BOX * BOX; i++)
        stripes[i] = i % 2 ? -1.0f : 1.0f; /* every second voxel alone would give a constant */
    firn_error err;
    float *moved = NULL;
    assert_ok(
        firn_map_resample(stripes, (firn_map_grid){BOX, 1}, (firn_map_grid){8, 2}, &moved, &err),
        &err);
    assert_close(largest_difference(moved, zeros, 8 * 8 * 8), 0, 1e-5);
    free(moved);
}

static void images_are_resampled_like_maps(void **state)
{
    (void)state;
    const firn_map_grid from = {32, 2}, to = {41, 1.37};
    firn_error err;
    firn_image_resampler *resampler = NULL;
    assert_ok(firn_image_resampler_create(from, to, &resampler, &err), &err);
    float *map = blob_on(from), *expected = blob_on(to), moved[41 * 41];
    firn_image_resampler_apply(resampler, map + 16 * 32 * 32, moved);
    assert_close(largest_difference(moved, expected + 20 * 41 * 41, 41 * 41), 0, 1e-4);
    firn_image_resampler_free(resampler);
    free(map);
    free(expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_smooth_map_keeps_its_place_size_and_level),
        cmocka_unit_test(cropping_copies_values_exactly),
        cmocka_unit_test(detail_that_the_new_grid_cannot_hold_is_removed),
        cmocka_unit_test(images_are_resampled_like_maps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
