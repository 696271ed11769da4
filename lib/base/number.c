#include "base/number.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/bytes.h"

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

/* The same for decimals. If they are the last few of a long enough text, as in nearly every real
 * of a STAR file, they are taken in one step. */
static const char *scan_decimals(const char *text, const char *c, const char *end, uint64_t *number)
{
    static const uint32_t scales[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000};
    ptrdiff_t count = end - c;
    if (end - text < 8 || count < 1 || count > 7)
        return scan_digits(c, end, number);
    uint64_t digits = (firn_load_eight(end - 8) ^ FIRN_EVERY_BYTE('0')) & UINT64_MAX
                                                                              << (64 - 8 * count);
    if ((digits | (digits + FIRN_EVERY_BYTE(6))) & FIRN_EVERY_BYTE(0xF0)) /* a byte above 9 */
        return scan_digits(c, end, number);
    *number = *number * scales[count] + firn_gather_digits(digits);
    return end;
}

static const char *scan_sign(const char *c, const char *end, bool *negative)
{
    char first = c < end ? *c : ' ';
    *negative = first == '-';
    return c + (*negative | (first == '+')); /* signs are random, so avoid a branch */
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
        last = scan_decimals(text, point + 1, end, &mantissa);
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
    *value = copysign(size, 0.5 - negative);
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
