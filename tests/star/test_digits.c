#include "star/digits.h"

#include <float.h>
#include <inttypes.h>

#include "tests/support/draws.h"
#include "tests/support/support.h"

typedef struct {
    char text[FIRN_DIGITS_CAPACITY + 1];
} field;

static field print_real(double value, bool keep_digits)
{
    field out;
    *firn_print_real(out.text, value, keep_digits) = '\0';
    return out;
}

static void check_real(double value)
{
    char expected[64];
    double size = fabs(value);
    bool scientific = size != 0 && (size < 0.001 || size > 100000);
    snprintf(expected, sizeof expected, scientific ? "%12.*e" : "%12.*f", value < 0 ? 5 : 6,
             value == 0 ? 0 : value);
    assert_string_equal(expected, print_real(value, false).text);

    field exact = print_real(value, true);
    if (strtod(exact.text, NULL) != value)
        firn_test_fail("%.17g was printed as %s", value, exact.text);
    if (strtod(expected, NULL) == value)
        assert_string_equal(expected, exact.text);
}

static void reals_print_like_printf_or_with_all_digits(void **state)
{
    (void)state;
    firn_test_draws draws = {.seed = 1};
    for (int trial = 0; trial < 50000; trial++)
        check_real(firn_test_real(&draws));
}

static void ties_and_powers_of_ten_round_like_printf(void **state)
{
    (void)state;
    const double stems[] = {1,         9.9999,   9.9999995, 9.999995,
                            1.0000005, 1.000005, 1.0078125, 1.015625};
    for (size_t i = 0; i < sizeof stems / sizeof *stems; i++)
        for (int power = -30; power <= 30; power++)
            for (int sign = -1; sign <= 1; sign += 2) {
                double value = sign * stems[i] * pow(10, power);
                check_real(value);
                check_real(nextafter(value, 0));
                check_real(nextafter(value, 2 * value));
            }
    const double extremes[] = {0, DBL_MAX, DBL_MIN, DBL_TRUE_MIN};
    for (int i = 0; i < 4; i++) {
        check_real(extremes[i]);
        check_real(-extremes[i]);
    }
}

static void reals_look_like_relions(void **state)
{
    (void)state;
    assert_string_equal("  300.000000", print_real(300, false).text);
    assert_string_equal("   -12.34568", print_real(-12.345678, false).text);
    assert_string_equal("  -12.345678", print_real(-12.345678, true).text);
    assert_string_equal("1.234567e+05", print_real(123456.7, false).text);
    assert_string_equal("-5.00000e-04", print_real(-0.0005, false).text);
}

static void check_integer(int64_t value)
{
    char expected[32];
    field out;
    snprintf(expected, sizeof expected, "%12" PRId64, value);
    *firn_print_integer(out.text, value) = '\0';
    assert_string_equal(expected, out.text);
}

static void integers_print_like_printf(void **state)
{
    (void)state;
    firn_test_draws draws = {.seed = 2};
    for (int trial = 0; trial < 5000; trial++)
        check_integer((int64_t)firn_test_bits(&draws) >> firn_test_below(&draws, 64));
    for (int64_t power = 1000000000000000000; power > 0; power /= 10) {
        check_integer(power);
        check_integer(power - 1);
        check_integer(-power);
    }
    check_integer(INT64_MAX);
    check_integer(INT64_MIN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reals_print_like_printf_or_with_all_digits),
        cmocka_unit_test(ties_and_powers_of_ten_round_like_printf),
        cmocka_unit_test(reals_look_like_relions),
        cmocka_unit_test(integers_print_like_printf),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
