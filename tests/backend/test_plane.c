/* The packed list of Fourier pixels, against the definitions of its bands. */
#include "backend/plane.h"
#include "tests/support/support.h"
#include "volume/image_math.h"

typedef struct {
    firn_geometry geometry;
    firn_plane_sizes sizes;
    int coarse_size, alignment_size, current_size; /* expected, on the images' grid */
} layout;

static const layout LAYOUTS[] = {
    {{32, 3, {{1, 0}, {0, 1}}}, {32, 3, 2, 14, 20, 26, false}, 14, 20, 26},
    {{32, 3, {{1, 0}, {0, 1}}}, {32, 3, 1, 32, 32, 32, false}, 32, 32, 32},
    {{32, 3, {{1, 0}, {0, 1}}}, {32, 3, 2, 10, 20, 20, true}, 10, 20, 20},
    {{33, 3, {{1, 0}, {0, 1}}}, {33, 3, 2, 2, 32, 32, false}, 2, 32, 32},
    {{32, 3, {{1.04, 0.03}, {-0.02, 0.95}}}, {32, 3, 2, 14, 24, 24, false}, 14, 24, 24},
    {{48, 2.3, {{1, 0}, {0, 1}}}, {32, 3, 2, 14, 20, 32, false}, 18, 24, 38}, /* 1.15 as long */
    {{20, 4.8, {{1, 0}, {0, 1}}}, {32, 3, 2, 14, 20, 32, false}, 14, 20, 20}, /* binned */
};

static firn_plane *plane_for(const layout *l)
{
    firn_plane *plane = NULL;
    firn_error err;
    assert_ok(firn_plane_create(&l->geometry, &l->sizes, &plane, &err), &err);
    return plane;
}

static bool in_half_disc(int kx, int ky, int size)
{
    return kx >= 0 && ky > -size / 2 && lround(hypot(kx, ky)) <= size / 2 && (kx > 0 || ky >= 0);
}

static void each_pixel_of_the_half_disc_is_listed_once(void **state)
{
    (void)state;
    for (const layout *l = LAYOUTS; l < LAYOUTS + sizeof LAYOUTS / sizeof *LAYOUTS; l++) {
        firn_plane *plane = plane_for(l);
        int box = l->geometry.box_px, width = box / 2 + 1, listed[48 * 25] = {0};
        assert_int_equal(l->coarse_size, plane->coarse_size);
        assert_int_equal(l->alignment_size, plane->alignment_size);
        assert_int_equal(l->current_size / 2, plane->radius);
        for (int i = 0; i < plane->count; i++) {
            listed[plane->source[i]]++;
            assert_close(plane->kx[i], plane->source[i] % width, 0);
            assert_close(plane->ky[i], firn_frequency(plane->source[i] / width, box), 0);
            assert_int_equal(lroundf(hypotf(plane->kx[i], plane->ky[i])), plane->shell[i]);
        }
        for (int i = 0; i < box * width; i++)
            assert_int_equal(
                in_half_disc(i % width, firn_frequency(i / width, box), l->current_size),
                listed[i]);
        firn_plane_free(plane);
    }
}

static double expected_match(const layout *l, int kx, int ky, int size)
{
    if (!in_half_disc(kx, ky, size))
        return 0;
    if (l->sizes.correlation)
        return kx == 0 && ky > 0 && -ky > -size / 2 ? 2 : 1;
    return kx != 0 || ky != 0;
}

static void check_pixel(const layout *l, const firn_plane *plane, int i)
{
    int kx = (int)plane->kx[i], ky = (int)plane->ky[i];
    const double(*m)[2] = l->geometry.magnification;
    double length = l->geometry.box_px * l->geometry.pixel_angstrom;
    double model_length = l->sizes.box_px * l->sizes.pixel_angstrom;
    double sx = (m[0][0] * kx + m[0][1] * ky) / length, sy = (m[1][0] * kx + m[1][1] * ky) / length;
    assert_close(plane->sx[i], sx, 1e-7);
    assert_close(plane->sy[i], sy, 1e-7);

    bool inside = hypot(sx, sy) * model_length <= l->sizes.current_size / 2.0 + 1e-9;
    assert_close(plane->insert[i], inside, 0);
    assert_close(plane->qx[i], inside * l->sizes.padding * sx * model_length, 1e-5);
    assert_close(plane->qy[i], inside * l->sizes.padding * sy * model_length, 1e-5);

    double diameter = 2 * hypot(kx, ky);
    assert_int_equal(inside && diameter <= l->coarse_size, i < plane->coarse_count);
    assert_int_equal(inside && diameter <= l->alignment_size, i < plane->alignment_count);
    assert_int_equal(inside && diameter <= l->current_size, i < plane->predicted_count);
    assert_close(plane->match[i], expected_match(l, kx, ky, l->alignment_size), 0);
    assert_close(plane->coarse_match[i],
                 i < plane->coarse_count ? expected_match(l, kx, ky, l->coarse_size) : 0, 0);
}

static void bands_and_weights_follow_their_definitions(void **state)
{
    (void)state;
    for (const layout *l = LAYOUTS; l < LAYOUTS + sizeof LAYOUTS / sizeof *LAYOUTS; l++) {
        firn_plane *plane = plane_for(l);
        for (int i = 0; i < plane->count; i++)
            check_pixel(l, plane, i);
        firn_plane_free(plane);
    }
}

static void arrays_are_aligned_and_padded_with_zeros(void **state)
{
    (void)state;
    firn_plane *plane = plane_for(&LAYOUTS[0]);
    const void *arrays[] = {plane->kx,    plane->ky,           plane->qx,    plane->qy,
                            plane->sx,    plane->sy,           plane->match, plane->insert,
                            plane->shell, plane->coarse_match, plane->source};
    int blocks = (plane->count + FIRN_PLANE_BLOCK - 1) / FIRN_PLANE_BLOCK + 1;
    for (size_t a = 0; a < sizeof arrays / sizeof *arrays; a++) {
        assert_int_equal(0, (uintptr_t)arrays[a] % 64);
        for (int i = 4 * plane->count; i < 4 * blocks * FIRN_PLANE_BLOCK; i++)
            assert_int_equal(0, ((const unsigned char *)arrays[a])[i]);
    }
    firn_plane_free(plane);
}

static void shells_have_the_known_sizes(void **state)
{
    (void)state;
    const int expected[] = {1, 4, 6, 8, 16, 14, 20, 20, 24};
    int counts[17] = {0};
    firn_plane *plane = plane_for(&LAYOUTS[1]);
    for (int i = 0; i < plane->count; i++)
        counts[plane->shell[i]]++;
    assert_memory_equal(expected, counts, sizeof expected);
    firn_plane_free(plane);
}

static void shells_are_exact_in_large_boxes(void **state)
{
    (void)state;
    for (int j = 0; j < 2048; j++) {
        assert_int_equal(j, firn_shell(j * j + j));
        assert_int_equal(j + 1, firn_shell(j * j + j + 1));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_pixel_of_the_half_disc_is_listed_once),
        cmocka_unit_test(bands_and_weights_follow_their_definitions),
        cmocka_unit_test(arrays_are_aligned_and_padded_with_zeros),
        cmocka_unit_test(shells_have_the_known_sizes),
        cmocka_unit_test(shells_are_exact_in_large_boxes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
