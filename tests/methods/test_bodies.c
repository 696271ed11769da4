/* The geometry of rigid bodies, and the prior on their turns. */
#include "backend/peak_climb.h"
#include "methods/bodies/body.h"
#include "tests/support/support.h"

static void a_turn_has_relions_value(void **state)
{
    (void)state;
    const firn_matrix expected = {{{0.996805, 0.064977, -0.046454},
                                   {-0.054364, 0.977996, 0.201414},
                                   {0.058519, -0.198245, 0.978404}}};
    firn_body body = {.axes = firn_body_axes((firn_vector){6, 3, -2})};
    firn_matrix turn = firn_body_turn(&body, (firn_euler){10, 85, 5});
    assert_true(firn_matrix_difference(&turn, &expected) < 1e-6);
}

static void angles_come_back_for_any_axis(void **state)
{
    (void)state;
    const firn_vector outward[] = {{0, 0, 0}, {3, 0, 0}, {-1, 0, 0}, {0, 0, 2}, {1, -2, 5}};
    const firn_matrix identity = firn_matrix_identity();
    for (size_t i = 0; i < sizeof outward / sizeof *outward; i++) {
        firn_body body = {.axes = firn_body_axes(outward[i])};
        firn_matrix turn = firn_body_turn(&body, FIRN_BODY_AT_REST.angles);
        assert_true(firn_matrix_difference(&turn, &identity) < 1e-12);
        turn = firn_body_turn(&body, (firn_euler){-12, 97, 31});
        firn_euler back = firn_body_angles(&body, &turn);
        assert_true(fabs(back.rot_deg + 12) + fabs(back.tilt_deg - 97) + fabs(back.psi_deg - 31) <
                    1e-9);
    }
}

enum { BOX = 6, VOXELS = BOX * BOX * BOX, BODIES = 3 };

/* Whichever body is aligned, the shares of a voxel never add up to more than the whole. */
static void overlaps_are_counted_once(void **state)
{
    (void)state;
    float masks[BODIES][VOXELS], share[VOXELS];
    firn_body items[BODIES];
    for (int b = 0; b < BODIES; b++) {
        items[b] = (firn_body){.mask = masks[b]};
        for (int i = 0; i < VOXELS; i++)
            masks[b][i] = (float)(i / (b * b + 1) % 5) / 4;
    }
    for (int n = 0; n < 2 * BODIES; n++) {
        firn_bodies bodies = {BODIES, items, {BOX, 1}, .share_overlaps = n % 2};
        double total[VOXELS] = {0};
        for (int b = 0; b < BODIES; b++) {
            firn_body_reference(&bodies, b, n / 2, NULL, NULL, share);
            for (int i = 0; i < VOXELS; i++) {
                total[i] += share[i];
                assert_true(b != n / 2 || bodies.share_overlaps || share[i] == masks[b][i]);
            }
        }
        for (int i = 0; i < VOXELS; i++) {
            double x = masks[0][i], y = masks[1][i], z = masks[2][i];
            double covered =
                bodies.share_overlaps ? fmin(1, x + y + z) : 1 - (1 - x) * (1 - y) * (1 - z);
            assert_true(fabs(total[i] - covered) < 1e-6);
        }
    }
}

static void a_centred_map_moves_back(void **state)
{
    (void)state;
    float mask[VOXELS], map[VOXELS], centred[VOXELS];
    for (int i = 0; i < VOXELS; i++) {
        mask[i] = 1;
        map[i] = (float)i + 1;
    }
    firn_body body = {.mask = mask, .centre_px = {1, -2, 1}};
    firn_bodies bodies = {1, &body, {BOX, 1}, false};
    firn_body_reference(&bodies, 0, 0, map, NULL, centred);
    assert_true(centred[(3 * BOX + 3) * BOX + 3] == map[(4 * BOX + 1) * BOX + 4]);
    firn_body_move_back(&bodies, 0, centred);
    for (int i = 0; i < VOXELS; i++) {
        bool kept = i % BOX >= 1 && i / BOX % BOX < BOX - 2 && i / BOX / BOX >= 1;
        assert_true(centred[i] == (kept ? map[i] : 0));
    }
}

static firn_peak_frame frame_at(firn_euler angles, firn_vector axis, double turn_rad)
{
    firn_matrix a = firn_euler_to_matrix(angles), turn = firn_axis_rotation(axis, turn_rad);
    firn_matrix turned = firn_matrix_product(&a, &turn);
    firn_peak_frame frame = {0};
    for (int i = 0; i < 9; i++)
        frame.axes[i / 3][i % 3] = (float)turned.m[i / 3][i % 3];
    return frame;
}

/* Without an image, a climb ends at the centre of the prior, with its widths. */
static void the_prior_on_turns_is_a_gaussian_about_the_maps_axes(void **state)
{
    (void)state;
    const firn_euler angles = {40, 70, -110};
    const firn_peak_rule rule = {.coarse_turn_rad = 100,
                                 .fine_turn_rad = 1,
                                 .fine_shift_px = 1,
                                 .shift_reach = {1, 1},
                                 .temperature = 1,
                                 .restrains_turns = true,
                                 .turn_precision = {{400}, {0, 900}, {0, 0, 2500}}};
    firn_peak_frame centre = frame_at(angles, (firn_vector){1, 0, 0}, 0);
    firn_pose_start start = {.turn_centre = firn_frame_axes(&centre)};
    const float nothing[FIRN_PEAK_SUM_COUNT] = {0};
    for (int axis = 0; axis < 3; axis++) {
        firn_peak peak = {
            .frame = frame_at(angles, (firn_vector){axis == 0, axis == 1, axis == 2}, 0.05)};
        firn_peak_advance(&rule, &start, false, true, nothing, &peak);
        double expected = -rule.turn_precision[axis][axis] * 0.05 * 0.05 / 2;
        assert_true(fabs(peak.height_before_step / expected - 1) < 1e-3);
        assert_true(firn_frame_distance_rad2(&peak.frame, &centre) < 1e-5);
        assert_true(
            fabs(firn_peak_turn_variance(&peak) / (1 / 400.0 + 1 / 900.0 + 1 / 2500.0) - 1) < 1e-3);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_turn_has_relions_value),
        cmocka_unit_test(angles_come_back_for_any_axis),
        cmocka_unit_test(overlaps_are_counted_once),
        cmocka_unit_test(a_centred_map_moves_back),
        cmocka_unit_test(the_prior_on_turns_is_a_gaussian_about_the_maps_axes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
