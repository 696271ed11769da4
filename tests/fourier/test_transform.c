/* The pruned transforms against the sums that define them. */
#include <omp.h>
#include <string.h>

#include "base/random.h"
#include "fourier/fourier.h"
#include "tests/support/support.h"

typedef struct {
    int box, length, dimensions, squared_radius;
} shape;

/* Even and odd, padded or not, from a small ball to the corners. */
static const shape shapes[] = {{8, 8, 3, 48},  {7, 7, 3, 27},    {6, 12, 3, 36},  {5, 15, 3, 10},
                               {9, 9, 3, 0},   {20, 20, 2, 200}, {19, 19, 2, 70}, {10, 20, 2, 100},
                               {9, 27, 2, 90}, {20, 20, 2, 5}};

enum { SHAPE_COUNT = sizeof shapes / sizeof *shapes, MOST_VOXELS = 27 * 27 * 27 };

static int voxel_count(int side, int dimensions)
{
    return side * side * (dimensions == 3 ? side : 1);
}

static void fill_with_noise(float *values, int count)
{
    for (int i = 0; i < count; i++)
        values[i] = firn_random_normal_pair((firn_draw_key){1, FIRN_DRAW_TEST, 0, 0}, i).re;
}

static firn_fourier *create(shape s)
{
    firn_error err;
    firn_fourier *fourier = NULL;
    assert_ok(firn_fourier_create_padded(s.box, s.length, s.dimensions, &fourier, &err), &err);
    assert_ok(firn_fourier_reserve(fourier, &err), &err);
    return fourier;
}

static void check_coefficient(shape s, const float *values, const int k[3], firn_complex found)
{
    double re = 0, im = 0;
    for (int i = 0, centre = s.box / 2; i < voxel_count(s.box, s.dimensions); i++) {
        int x = i % s.box - centre, y = i / s.box % s.box - centre, z = i / s.box / s.box - centre;
        double angle = -2 * FIRN_PI * (k[0] * x + k[1] * y + k[2] * z) / s.length;
        re += values[i] * cos(angle);
        im += values[i] * sin(angle);
    }
    /* Coefficients are about 20 in size. */
    assert_close(found.re, re, 1e-4);
    assert_close(found.im, im, 1e-4);
}

static void coefficients_are_plain_sums_about_the_centre(void **state)
{
    (void)state;
    static float values[MOST_VOXELS];
    for (const shape *s = shapes; s < shapes + SHAPE_COUNT; s++) {
        firn_fourier *fourier = create(*s);
        firn_ball ball = firn_fourier_ball(fourier, s->squared_radius);
        fill_with_noise(values, voxel_count(s->box, s->dimensions));
        firn_fourier_forward_within(fourier, values, ball);
        for (int z = ball.planar ? 0 : ball.lowest; z <= (ball.planar ? 0 : ball.highest); z++)
            for (int y = ball.lowest; y <= ball.highest; y++)
                for (int x = 0; x < firn_ball_row_length(&ball, y, z); x++)
                    check_coefficient(*s, values, (int[]){x, y, z},
                                      firn_fourier_at(fourier, y, z)[x]);
        firn_fourier_free(fourier);
    }
}

static void an_offset_inverse_reads_the_padding(void **state)
{
    (void)state;
    static float values[MOST_VOXELS], moved[MOST_VOXELS];
    for (const shape *s = shapes; s < shapes + SHAPE_COUNT; s++) {
        int box = s->box, count = voxel_count(box, s->dimensions);
        firn_fourier *fourier = create(*s);
        fill_with_noise(values, count);
        firn_fourier_forward(fourier, values);
        memcpy(fourier->offset_px, (int[]){2, -1, s->dimensions - 2}, sizeof fourier->offset_px);
        firn_fourier_inverse(fourier, moved);
        for (int i = 0; i < count; i++) {
            int x = (i % box + 2) % s->length, y = (i / box % box - 1 + s->length) % s->length;
            int z = (i / box / box + s->dimensions - 2) % s->length;
            bool inside = x < box && y < box && z < box;
            assert_close(moved[i], inside ? values[(z * box + y) * box + x] : 0, 1e-5);
        }
        firn_fourier_free(fourier);
    }
}

static void threads_change_no_bit(void **state)
{
    (void)state;
    enum { COUNT = 514 * 514 };
    static float values[2][COUNT];
    const shape large[] = {{514, 514, 2, 200 * 200}, {30, 60, 3, 25 * 25}};
    for (const shape *s = large; s < large + 2; s++) {
        for (int run = 0; run < 2; run++) {
            omp_set_num_threads(1 + 2 * run);
            firn_fourier *fourier = create(*s);
            fill_with_noise(values[run], COUNT);
            firn_fourier_forward_within(fourier, values[run],
                                        firn_fourier_ball(fourier, s->squared_radius));
            firn_fourier_inverse(fourier, values[run]);
            firn_fourier_free(fourier);
        }
        assert_memory_equal(values[0], values[1], sizeof values[0]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(coefficients_are_plain_sums_about_the_centre),
        cmocka_unit_test(an_offset_inverse_reads_the_padding),
        cmocka_unit_test(threads_change_no_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
