#include "base/random.h"

#include "tests/support/support.h"

/* The known-answer vector of Philox 4x32-10 for a key and counter of zeros (Salmon et al., 2011).
 * If this changes, every seeded result does. */
static void the_generator_is_philox(void **state)
{
    (void)state;
    philox4x32_ctr_t bits = firn_random_bits((firn_draw_key){0}, 0);
    const uint32_t expected[4] = {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8};
    assert_memory_equal(expected, bits.v, sizeof expected);
}

static void every_part_of_a_key_matters(void **state)
{
    (void)state;
    const firn_draw_key keys[] = {
        {1, FIRN_DRAW_TEST, 1, 1},    {2, FIRN_DRAW_TEST, 1, 1},
        {1, FIRN_DRAW_SHUFFLE, 1, 1}, {1, FIRN_DRAW_TEST, 2, 1},
        {1, FIRN_DRAW_TEST, 1, 2},    {1, FIRN_DRAW_TEST, 1, (INT64_C(1) << 32) + 1},
    };
    enum { DRAWS = 3 * sizeof keys / sizeof *keys };
    for (int a = 0; a < DRAWS; a++)
        for (int b = 0; b < a; b++)
            assert_true(firn_random_uniform(keys[a / 3], a % 3) !=
                        firn_random_uniform(keys[b / 3], b % 3));
}

static void draws_have_the_right_moments(void **state)
{
    (void)state;
    enum { COUNT = 100000 };
    double uniform = 0, uniform2 = 0, normal = 0, normal2 = 0, normal4 = 0, product = 0;
    for (int item = 0; item < COUNT; item++) {
        firn_draw_key key = {.seed = 3, .purpose = FIRN_DRAW_TEST, .item = item};
        double u = firn_random_uniform(key, 0);
        firn_complex pair = firn_random_normal_pair(key, 1);
        assert_true(u > 0 && u < 1);
        uniform += u / COUNT;
        uniform2 += u * u / COUNT;
        normal += (pair.re + pair.im) / (2.0 * COUNT);
        normal2 += (pair.re * pair.re + pair.im * pair.im) / (2.0 * COUNT);
        normal4 += (pow(pair.re, 4) + pow(pair.im, 4)) / (2.0 * COUNT);
        product += pair.re * pair.im / COUNT;
    }
    double error = 4 / sqrt(COUNT); /* four standard errors, for a standard deviation of 1 */
    assert_close(uniform, 1.0 / 2, 0.3 * error);
    assert_close(uniform2, 1.0 / 3, 0.3 * error);
    assert_close(normal, 0, error);
    assert_close(normal2, 1, error);
    assert_close(normal4, 3, 7 * error);
    assert_close(product, 0, error);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_generator_is_philox),
        cmocka_unit_test(every_part_of_a_key_matters),
        cmocka_unit_test(draws_have_the_right_moments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
