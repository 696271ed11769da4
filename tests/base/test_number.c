#include "base/number.h"

#include <inttypes.h>

#include "tests/support/draws.h"
#include "tests/support/support.h"

static void assert_reads_like_strtod(const char *text)
{
    double value = NAN, expected = strtod(text, NULL);
    bool accepted = firn_parse_real(text, strlen(text), &value);
    if (accepted != (bool)isfinite(expected))
        firn_test_fail("'%s' was %s", text, accepted ? "accepted" : "refused");
    if (accepted && (value != expected || !signbit(value) != !signbit(expected)))
        firn_test_fail("'%s' gave %a, not %a", text, value, expected);
}

static void printed_reals_are_read_to_the_nearest_double(void **state)
{
    (void)state;
    firn_test_draws draws = {.seed = 1};
    for (int trial = 0; trial < 20000; trial++) {
        char text[400];
        double value = firn_test_real(&draws);
        int precision = firn_test_below(&draws, 22);
        snprintf(text, sizeof text, trial % 2 ? "%.*f" : "%.*e", precision, value);
        assert_reads_like_strtod(text);
    }
}

static void hard_reals_are_read_to_the_nearest_double(void **state)
{
    (void)state;
    /* Ties, the ends of the range, and the limits of the fast path. */
    char cases[] = "0 -0 -0.0 +1 1. .5 -.5e1 1E3 1e+3 007 1e22 1e23 1e-22 1e-23 9007199254740992 "
                   "9007199254740993 9007199254740993.0000001 18446744073709551616 "
                   "18446744073709551617.5 4.9e-324 2e-324 2.2250738585072011e-308 "
                   "1.7976931348623157e308 1.7976931348623159e308 1e999 1e-999 0e999 "
                   "1e99999999999999999999 1e-99999999999999999999 0.000000000000000000000001";
    for (char *text = strtok(cases, " "); text; text = strtok(NULL, " "))
        assert_reads_like_strtod(text);
}

static void malformed_numbers_are_refused(void **state)
{
    (void)state;
    static const char *const cases[] = {
        "",      "-",     "+",        ".",    "e5",        "1e",        "1e+",        "1e5x",
        "1.2.3", "--1",   "27,000.0", "0x10", "inf",       "nan",       " 1",         "1 ",
        "1d3",   "1e2.5", "1-2",      "None", "12.3456:8", "12.345/78", "1.23456\xb0"};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        double real = 0;
        int64_t integer = 0;
        if (firn_parse_real(cases[i], strlen(cases[i]), &real) ||
            firn_parse_integer(cases[i], strlen(cases[i]), &integer))
            firn_test_fail("'%s' was accepted", cases[i]);
    }
}

static void only_the_given_length_is_read(void **state)
{
    (void)state;
    double real = 0;
    int64_t integer = 0;
    assert_true(firn_parse_real("1.25e3", 3, &real));
    assert_close(real, 1.2, 0);
    assert_true(firn_parse_integer("123@stack", 2, &integer));
    assert_int_equal(12, integer);
}

static bool reads_as(const char *text, int64_t expected)
{
    int64_t value = 0;
    return firn_parse_integer(text, strlen(text), &value) && value == expected;
}

static void integers_are_read_exactly(void **state)
{
    (void)state;
    firn_test_draws draws = {.seed = 2};
    for (int trial = 0; trial < 5000; trial++) {
        int64_t value = (int64_t)firn_test_bits(&draws) >> firn_test_below(&draws, 64);
        char text[32];
        snprintf(text, sizeof text, "%" PRId64, value);
        assert_true(reads_as(text, value));
    }
    assert_true(reads_as("9223372036854775807", INT64_MAX));
    assert_true(reads_as("-9223372036854775808", INT64_MIN));
    assert_true(reads_as("000000000000000000000012", 12));
    assert_true(reads_as("3.000000", 3));
    assert_true(reads_as("-1e3", -1000));
}

static void fractions_and_overflow_are_no_integers(void **state)
{
    (void)state;
    /* The last would silently lose its final digit as a double. */
    static const char *const cases[] = {"2.5",  "9223372036854775808",  "-9223372036854775809",
                                        "1e30", "18446744073709551617", "9007199254740993.0"};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        int64_t value = 0;
        if (firn_parse_integer(cases[i], strlen(cases[i]), &value))
            firn_test_fail("'%s' was accepted", cases[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(printed_reals_are_read_to_the_nearest_double),
        cmocka_unit_test(hard_reals_are_read_to_the_nearest_double),
        cmocka_unit_test(malformed_numbers_are_refused),
        cmocka_unit_test(only_the_given_length_is_read),
        cmocka_unit_test(integers_are_read_exactly),
        cmocka_unit_test(fractions_and_overflow_are_no_integers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
