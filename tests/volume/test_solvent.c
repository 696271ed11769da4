#include "backend/maps.h"
#include "tests/volume/blob.h"

enum { BOX = 12, VOXELS = BOX * BOX * BOX };

static void flatten(const float *mask, firn_solvent_regions regions, float *map)
{
    firn_error err;
    firn_maps maps = {.box_px = BOX};
    firn_map_filter filter = {.flatten = true, .mask = mask};
    assert_ok(firn_maps_flatten_solvent(&maps, &filter, &regions, map, &err), &err);
    firn_maps_release(&maps);
}

static float wave(int cycles, int position)
{
    return (float)cos(2 * FIRN_PI * cycles * position / BOX);
}

/* The region times the map has 4 cycles along x, and 0 or 3 along y. The filter halves (4, 0) and
 * removes (4, 3), which it would not if it came before the mask. */
static void the_region_is_cut_out_then_filtered_then_added(void **state)
{
    (void)state;
    float map[VOXELS], mask[VOXELS], region[VOXELS], expected[VOXELS];
    for (int i = 0; i < VOXELS; i++) {
        map[i] = wave(4, i % BOX);
        mask[i] = i < VOXELS / 2;
        region[i] = 0.5f + 0.5f * wave(3, i / BOX % BOX);
        expected[i] = (mask[i] + 0.25f) * map[i];
    }
    flatten(mask, (firn_solvent_regions){.lowpass_mask = region, .lowpass_shell = 4}, map);
    assert_close(largest_difference(map, expected, VOXELS), 0, 1e-5);
}

static void the_second_mask_takes_the_mean_of_the_flattened_map(void **state)
{
    (void)state;
    float map[VOXELS] = {9, 4, 5, 7}, mask[VOXELS] = {1, 0.5f, 1, 0};
    float second[VOXELS] = {0, 0.5f, 1, 0}, expected[VOXELS] = {9, 3, 4, 0};
    flatten(mask, (firn_solvent_regions){.second_mask = second}, map);
    assert_close(largest_difference(map, expected, VOXELS), 0, 1e-6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_region_is_cut_out_then_filtered_then_added),
        cmocka_unit_test(the_second_mask_takes_the_mean_of_the_flattened_map),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
