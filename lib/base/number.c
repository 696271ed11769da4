#include "base/number.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_WHOLE_DIGITS = 19,  /* that cannot overflow 64 bits */
    MAX_DIGITS = 400,       /* enough for any double written without an exponent */
    MAX_EXPONENT = 1000000, /* far beyond overflow and underflow */
};

static bool is_digit(char c)
{
    return (unsigned char)(c - '0') < 10;
}

/* Appends a run of digits to *number, which may wrap, and returns the end of the run. */
static const char *scan_digits(const char *c, const char *end, uint64_t *number)
{
    uint64_t sum = *number;
    for (; c < end && is_digit(*c); c++)
        sum = 10 * sum + (uint64_t)(*c - '0');
    *number = sum;
    return c;
}

static const char *scan_sign(const char *c, const char *end, bool *negative)
{
    *negative = c < end && *c == '-';
    return c < end && (*c == '-' || *c == '+') ? c + 1 : c;
}

static bool parse_exponent(const char *c, const char *end, int *exponent)
{
    if (*c != 'e' && *c != 'E')
        return false;
    bool negative = false;
    c = scan_sign(c + 1, end, &negative);
    if (c == end)
        return false;
    int size = 0;
    for (; c < end && is_digit(*c); c++)
        size = size < MAX_EXPONENT ? 10 * size + (*c - '0') : size;
    *exponent = negative ? -size : size;
    return c == end;
}

/* The digits between first and last, times a power of ten. The point is left out of what strtod
 * sees, because its spelling depends on the locale. */
static double convert_slowly(const char *first, const char *last, int exponent)
{
    char text[MAX_DIGITS + 16];
    int length = 0;
    for (const char *c = first; c < last; c++)
        if (*c != '.')
            text[length++] = *c;
    snprintf(text + length, sizeof text - length, "e%d", exponent);
    return strtod(text, NULL);
}

bool firn_parse_real(const char *text, size_t length, double *value)
{
    const char *end = text + length;
    bool negative = false;
    uint64_t mantissa = 0;
    const char *first = scan_sign(text, end, &negative);
    const char *last = scan_digits(first, end, &mantissa);
    ptrdiff_t digits = last - first, decimals = 0;
    if (last < end && *last == '.') {
        const char *point = last;
        last = scan_digits(point + 1, end, &mantissa);
        decimals = last - point - 1;
        digits += decimals;
    }
    int exponent = 0;
    if (digits == 0 || digits > MAX_DIGITS || (last < end && !parse_exponent(last, end, &exponent)))
        return false;
    exponent -= (int)decimals;

    /* With both operands exact, one operation rounds correctly (Clinger, 1990). */
    double size = 0;
    if (digits > MAX_WHOLE_DIGITS || mantissa > UINT64_C(1) << 53 ||
        abs(exponent) > FIRN_MAX_EXACT_POWER)
        size = convert_slowly(first, last, exponent);
    else
        size = firn_scale_by_ten((double)(int64_t)mantissa, exponent);
    *value = negative ? -size : size;
    return isfinite(size);
}

bool firn_parse_integer(const char *text, size_t length, int64_t *value)
{
    const char *end = text + length;
    bool negative = false;
    uint64_t size = 0;
    const char *first = scan_sign(text, end, &negative);
    const char *last = scan_digits(first, end, &size);
    if (last == end && last > first && last - first <= MAX_WHOLE_DIGITS) {
        *value = (int64_t)(negative ? 0 - size : size);
        return size <= (uint64_t)INT64_MAX + negative;
    }
    double real = 0;
    if (!firn_parse_real(text, length, &real) || real != trunc(real) || fabs(real) >= 0x1p53)
        return false;
    *value = (int64_t)real;
    return true;
}
