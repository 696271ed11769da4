/* HEALPix, and the lists of directions. */
#include "geometry/healpix.h"
#include "tests/geometry/random_views.h"
#include "tests/geometry/relion_directions.h"

static void pixels_have_their_known_angles(void **state)
{
    (void)state;
    firn_symmetry *group = group_named("C1");
    firn_directions *first = directions_of(group, 1, NO_TILT_LIMIT);
    firn_directions *second = directions_of(group, 2, NO_TILT_LIMIT);
    assert_close(firn_directions_angles(first, 0).rot_deg, 45, 1e-4);
    assert_close(firn_directions_angles(first, 0).tilt_deg, 70.5288, 1e-4);
    assert_close(firn_directions_angles(second, 100).rot_deg, -157.5, 1e-4);
    assert_close(firn_directions_angles(second, 100).tilt_deg, 99.5941, 1e-4);
    firn_directions_free(first);
    firn_directions_free(second);
    firn_symmetry_free(group);
}

static void rings_hold_each_pixel_once(void **state)
{
    (void)state;
    enum { ORDER = 4, PIXELS = FIRN_HEALPIX_FACES << (2 * ORDER) };
    int seen[PIXELS] = {0};
    for (int number = 1; number < 4 << ORDER; number++) {
        firn_ring ring = firn_healpix_ring(ORDER, number);
        double tilt_rad = atan2(ring.sin_tilt, ring.cos_tilt);
        assert_close(firn_healpix_ring_at(ORDER, tilt_rad), number, 1e-9);
        for (int i = 0; i < 4 * ring.quarter; i++) {
            int32_t pixel = firn_ring_pixel(&ring, i);
            firn_vector expected = firn_viewing_direction((i + ring.phase) * 90 / ring.quarter,
                                                          tilt_rad / FIRN_RAD_PER_DEG);
            assert_that(pixel >= 0 && pixel < PIXELS);
            assert_close(firn_vector_angle_rad(firn_healpix_vector(ORDER, pixel), expected), 0,
                         1e-12);
            seen[pixel]++;
        }
    }
    for (int pixel = 0; pixel < PIXELS; pixel++)
        assert_int_equal(1, seen[pixel]);
}

/* The searches that prune the tree of pixels rely on this. */
static void descendants_lie_within_the_pixel_radius(void **state)
{
    (void)state;
    for (int order = 0; order <= 3; order++) {
        double farthest = 0, radius = firn_healpix_radius_rad(order);
        for (int32_t pixel = 0; pixel < FIRN_HEALPIX_FACES << (2 * (order + 4)); pixel++)
            farthest =
                fmax(farthest, firn_vector_angle_rad(firn_healpix_vector(order + 4, pixel),
                                                     firn_healpix_vector(order, pixel >> 8)));
        assert_true(farthest <= radius && farthest > 0.9 * radius);
    }
}

static void lists_are_those_of_relion(void **state)
{
    (void)state;
    int wrong = 0;
    for (int n = 0; n < COUNT_OF(RELION_LISTS); n++) {
        const relion_list *expected = &RELION_LISTS[n];
        firn_symmetry *group = group_named(expected->symmetry);
        firn_directions *list = directions_of(group, expected->order, expected->limit_tilt_deg);
        double checksum = 0;
        for (int32_t i = 0; i < list->count; i++) {
            firn_euler angles = firn_directions_angles(list, i);
            checksum += (i % 7 + 1) * (angles.rot_deg + 2 * angles.tilt_deg);
        }
        /* The files have six digits or more. One other pixel changes the sum by over 0.5. */
        if (list->count != expected->count || fabs(checksum - expected->checksum) > 0.1) {
            print_error(
                "%s, order %d, limit %g: %d directions with checksum %.3f, not %d and %.3f\n",
                group->name, expected->order, expected->limit_tilt_deg, list->count, checksum,
                expected->count, expected->checksum);
            wrong++;
        }
        firn_directions_free(list);
        firn_symmetry_free(group);
    }
    assert_int_equal(0, wrong);
}

/* These lists are long enough to keep their near-duplicates. */
static void long_lists_hold_the_whole_asymmetric_unit(void **state)
{
    (void)state;
    static const char *const names[] = {"C3", "D1", "D2", "D7", "T", "O", "I1", "I2", "I3", "I4"};
    for (int n = 0; n < COUNT_OF(names); n++) {
        firn_symmetry *group = group_named(names[n]);
        int order = group->order > 12 ? 8 : 6;
        firn_directions *list = directions_of(group, order, NO_TILT_LIMIT);
        for (int32_t pixel = 0; pixel < FIRN_HEALPIX_FACES << (2 * order); pixel += 3) {
            double depth = firn_symmetry_depth(group, firn_healpix_vector(order, pixel));
            int32_t index = firn_directions_find(list, pixel);
            assert_true(index >= 0 ? depth > -1e-9 : depth < 1e-9);
            assert_true(index < 0 || list->pixels[index] == pixel);
            assert_true(index < 0 || firn_directions_before(list, pixel) == index);
        }
        assert_int_equal(list->count,
                         firn_directions_before(list, FIRN_HEALPIX_FACES << (2 * order)));
        firn_directions_free(list);
        firn_symmetry_free(group);
    }
}

static void impossible_lists_are_refused(void **state)
{
    (void)state;
    firn_symmetry *group = group_named("C1");
    firn_directions *list = NULL;
    firn_error err;
    assert_fails(firn_directions_create(group, -1, NO_TILT_LIMIT, &list, &err), &err, "order -1");
    assert_fails(firn_directions_create(group, 13, NO_TILT_LIMIT, &list, &err), &err, "order 13");
    assert_fails(firn_directions_create(group, 1, -2, &list, &err), &err, "--limit_tilt");
    assert_null(list);
    firn_symmetry_free(group);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pixels_have_their_known_angles),
        cmocka_unit_test(rings_hold_each_pixel_once),
        cmocka_unit_test(descendants_lie_within_the_pixel_radius),
        cmocka_unit_test(lists_are_those_of_relion),
        cmocka_unit_test(long_lists_hold_the_whole_asymmetric_unit),
        cmocka_unit_test(impossible_lists_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
