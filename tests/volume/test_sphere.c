#include "tests/support/draws.h"
#include "tests/volume/blob.h"
#include "volume/correlation.h"
#include "volume/envelope.h"
#include "volume/sphere.h"

enum { LARGEST = 21, ROOM = LARGEST * LARGEST * LARGEST };

typedef struct {
    int box, radius, edge;
    firn_sphere_centre centre;
} placement;

/* Inside the box, cut by its faces, and larger than it. */
static const placement placements[] = {{20, 2, 3, {1, -2, 3}},  {21, 3, 4, {-2, 0, 1}},
                                       {20, 3, 5, {7, -8, 9}},  {21, 1, 6, {-9, 8, -6}},
                                       {16, 20, 30, {2, 1, 0}}, {18, 8, 3, {0, 0, 0}}};

static float maps[4][ROOM], mask[ROOM];

static firn_sphere *set_up(const placement *p)
{
    firn_test_draws draws = {.seed = 3};
    for (int m = 0; m < 4; m++)
        for (int i = 0; i < ROOM; i++)
            maps[m][i] = (float)firn_test_fraction(&draws) - 0.5f + (m % 2 ? maps[m - 1][i] : 0);
    firn_vector centre = {p->centre.x, p->centre.y, p->centre.z};
    firn_mask_draw_shell(p->box, centre, 0, p->radius, p->edge, mask);
    firn_sphere *sphere = NULL;
    firn_error err;
    assert_ok(firn_sphere_create(p->box, p->radius, p->edge, &sphere, &err), &err);
    return sphere;
}

static void curves_equal_those_of_the_whole_box(void **state)
{
    (void)state;
    for (const placement *p = placements; p < placements + 6; p++) {
        firn_sphere *sphere = set_up(p);
        const float *const all[4] = {maps[0], maps[1], maps[2], maps[3]};
        double curves[2][LARGEST], expected[LARGEST];
        double *const both[2] = {curves[0], curves[1]};
        firn_sphere_correlate(sphere, (firn_sphere_centre){0}, all, both); /* leaves no trace */
        firn_sphere_correlate(sphere, p->centre, all, both);
        firn_correlator *correlator = NULL;
        firn_error err;
        assert_ok(firn_correlator_create(p->box, &correlator, &err), &err);
        for (int pair = 0; pair < 2; pair++) {
            assert_ok(firn_correlate_maps(correlator, all + 2 * pair, mask, p->box, expected, &err),
                      &err);
            for (int j = 0; j <= p->box / 2; j++)
                assert_close(curves[pair][j], expected[j], 1e-5);
        }
        firn_correlator_free(correlator);
        firn_sphere_free(sphere);
    }
}

static void the_filtered_map_equals_that_of_the_whole_box(void **state)
{
    (void)state;
    for (const placement *p = placements; p < placements + 6; p++) {
        firn_sphere *sphere = set_up(p);
        int count = p->box * p->box * p->box;
        firn_filter first, second;
        firn_error err;
        assert_ok(firn_filter_start(p->box, 3, &first, &err), &err);
        assert_ok(firn_filter_start(p->box, 3, &second, &err), &err);
        for (int squared = 0; squared < first.count; squared++)
            first.gains[squared] = sqrt(squared) < p->box / 2 + 0.5 ? (float)(1 + squared % 3) : 0;
        firn_filter_lowpass(&second, p->radius * 4, 2);
        assert_ok(firn_sphere_set_source(sphere, maps[0], &first, &err), &err);
        memset(maps[1], 0, sizeof maps[1]);
        assert_ok(firn_sphere_add_filtered(sphere, p->centre, &second, maps[1], &err), &err);
        firn_sphere_add(sphere, p->centre, 2, maps[1]);

        assert_ok(firn_filter_map(&first, maps[0], &err), &err);
        assert_ok(firn_filter_map(&second, maps[0], &err), &err);
        for (int i = 0; i < count; i++)
            maps[0][i] = mask[i] * (maps[0][i] + 2);
        assert_true(largest_difference(maps[0], maps[1], count) < 1e-5);
        firn_filter_release(&first);
        firn_filter_release(&second);
        firn_sphere_free(sphere);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(curves_equal_those_of_the_whole_box),
        cmocka_unit_test(the_filtered_map_equals_that_of_the_whole_box),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
