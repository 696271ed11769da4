#include "methods/helix/offsets.h"
#include "tests/support/support.h"
#include "volume/image_math.h"

static firn_error err;

static void assert_grid(firn_axial_grid grid, double step_angstrom, int reach)
{
    assert_close(grid.step_angstrom, step_angstrom, 1e-9);
    assert_int_equal(reach, grid.reach);
}

static void assert_offset(firn_offset offset, double x_angstrom, double y_angstrom)
{
    assert_close(offset.x_angstrom, x_angstrom, 1e-6);
    assert_close(offset.y_angstrom, y_angstrom, 1e-6);
}

static void a_global_grid_spans_one_rise(void **state)
{
    (void)state;
    assert_grid(firn_axial_grid_for(84, 21, -1, false), 21, 2);
    assert_grid(firn_axial_grid_for(15, 8, -1, false), 5, 1);
    assert_grid(firn_axial_grid_for(15, 8, 2, false), 2, 3);
}

static void a_local_grid_takes_one_or_two_steps(void **state)
{
    (void)state;
    firn_axial_grid grid = {4, 3};
    assert_grid(firn_axial_grid_for(15, 8, -1, true), 5, 1);
    assert_grid(firn_axial_grid_refine(grid, 60, 5, false), 4, 7);
    assert_grid(firn_axial_grid_refine(grid, 60, 3, false), 2, 15);
    assert_grid(firn_axial_grid_refine(grid, 60, 3, true), 2, 2);
    assert_grid(firn_axial_grid_refine(grid, 15, 3, true), 2, 1);
    assert_grid(firn_axial_grid_refine(grid, 60, 1, true), 1, 4);
    assert_grid(firn_axial_grid_refine(grid, 19, 1, true), 1, 3);
    assert_close(firn_helix_rot_widening((firn_helix){-60, 12}, grid, 1), 4, 0);
    assert_close(firn_helix_rot_widening((firn_helix){0, 12}, grid, 1), 1, 0);
}

static void each_side_of_the_rectangle_has_its_own_step(void **state)
{
    (void)state;
    firn_offsets *offsets = NULL;
    firn_axial_grid along = {4, 1};
    assert_ok(firn_helix_offsets_create(along, 20, 8, 1, 0.25, &offsets, &err), &err);
    assert_true(offsets->count == 3 * 5 && offsets->children == 4);
    assert_offset(offsets->plain[0], -4, -16);
    assert_offset(offsets->plain[14], 4, 16);
    assert_offset(offsets->coarse[7], 1, 2);
    assert_offset(offsets->fine[28], 0, 0);
    assert_offset(offsets->fine[31], 2, 4);
    firn_offsets_free(offsets);
    along.reach = 1 << 28;
    assert_fails(firn_helix_offsets_create(along, 20, 8, 1, 0, &offsets, &err), &err, "too many");
    assert_fails(firn_helix_offsets_create(along, 20, 0, 1, 0, &offsets, &err), &err, "positive");
}

static void the_frame_is_the_backends_and_follows_the_projected_axis(void **state)
{
    (void)state;
    firn_matrix view = firn_euler_to_matrix((firn_euler){20, 90, 30});
    firn_offset axis = {view.m[0][2], view.m[1][2]}, offset = {3, -2};
    assert_offset(firn_offset_to_filament(30, axis), -1, 0);

    firn_shift theirs = firn_filament_frame((firn_shift){sqrtf(0.75f), 0.5f}, 3, -2);
    firn_offset ours = firn_offset_to_filament(30, offset);
    assert_offset(ours, theirs.x, theirs.y);
    assert_offset(firn_offset_to_image(30, ours), 3, -2);
    assert_offset(firn_helix_starting_origin(30, offset, true), 3, -2);
    assert_offset(firn_offset_to_filament(30, firn_helix_starting_origin(30, offset, false)), 0,
                  ours.y_angstrom);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_global_grid_spans_one_rise),
        cmocka_unit_test(a_local_grid_takes_one_or_two_steps),
        cmocka_unit_test(each_side_of_the_rectangle_has_its_own_step),
        cmocka_unit_test(the_frame_is_the_backends_and_follows_the_projected_axis),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
