#include "star/digits.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "base/number.h"

enum { EXPONENT_WIDTH = 4 };

static const char digit_pairs[] = "00010203040506070809101112131415161718192021222324"
                                  "25262728293031323334353637383940414243444546474849"
                                  "50515253545556575859606162636465666768697071727374"
                                  "75767778798081828384858687888990919293949596979899";

static int count_digits(uint64_t number)
{
    static const uint64_t limits[] = {0,
                                      10,
                                      100,
                                      1000,
                                      10000,
                                      100000,
                                      1000000,
                                      10000000,
                                      100000000,
                                      1000000000,
                                      10000000000,
                                      100000000000,
                                      1000000000000,
                                      10000000000000,
                                      100000000000000,
                                      1000000000000000,
                                      10000000000000000,
                                      100000000000000000,
                                      1000000000000000000,
                                      10000000000000000000U};
    int estimate = (64 - __builtin_clzll(number | 1)) * 1233 >> 12; /* 1233 / 4096 = log10(2) */
    return estimate + (number >= limits[estimate]);
}

/* Writes the last count digits of a number so that they stop at end; returns the other digits. */
static inline uint64_t put_digits(char *end, uint64_t number, int count)
{
    for (; count >= 2; count -= 2, number /= 100) {
        end -= 2;
        memcpy(end, digit_pairs + 2 * (number % 100), 2);
    }
    if (count == 0)
        return number;
    end[-1] = (char)('0' + number % 10);
    return number / 10;
}

/* Writes the padding and sign before length further characters, and returns their end. */
static inline char *start_field(char *out, bool negative, int length)
{
    memset(out, ' ', FIRN_FIELD_WIDTH);
    int width = length + negative > FIRN_FIELD_WIDTH ? length + negative : FIRN_FIELD_WIDTH;
    out[width - length - negative] = '-'; /* the first digit replaces it if it is not wanted */
    return out + width;
}

/* Eight characters that end with a signed number below 10^7. Signs and lengths are random in
 * particle files, so the usual cases avoid branching on them. */
static inline uint64_t align_right(uint32_t size, bool negative)
{
    uint64_t digits = firn_spread_digits(size);
    int padding_bits = __builtin_ctzll(digits | UINT64_C(1) << 56) & ~7;
    uint64_t text = digits + FIRN_EVERY_BYTE(' ') + (FIRN_EVERY_BYTE('0' - ' ') << padding_bits);
    return text + ((uint64_t)(negative * ('-' - ' ')) << padding_bits >> 8);
}

char *firn_print_integer(char *out, int64_t value)
{
    uint64_t size = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    if (size < 10000000) {
        firn_store_eight(out, FIRN_EVERY_BYTE(' '));
        firn_store_eight(out + FIRN_FIELD_WIDTH - 8, align_right((uint32_t)size, value < 0));
        return out + FIRN_FIELD_WIDTH;
    }
    int length = count_digits(size);
    char *end = start_field(out, value < 0, length);
    put_digits(end, size, length);
    return end;
}

/* Writes digits with a point before the last decimals of them, and leaves room for a suffix. */
static inline char *put_decimal(char *out, bool negative, uint64_t digits, int decimals,
                                int suffix_length)
{
    int whole_length = count_digits(digits) - decimals;
    if (whole_length < 1)
        whole_length = 1;
    char *end =
        start_field(out, negative, whole_length + 1 + decimals + suffix_length) - suffix_length;
    uint64_t whole = put_digits(end, digits, decimals);
    end[-decimals - 1] = '.';
    put_digits(end - decimals - 1, whole, whole_length);
    return end;
}

static char *print_slowly(char *out, double value, bool scientific, bool keep_digits)
{
    int decimals = value < 0 ? 5 : 6;
    if (!keep_digits)
        return out + snprintf(out, FIRN_DIGITS_CAPACITY, scientific ? "%12.*e" : "%12.*f", decimals,
                              value);
    int length = snprintf(out, FIRN_DIGITS_CAPACITY, "%12.*e", decimals, value);
    if (strtod(out, NULL) != value)
        length = snprintf(out, FIRN_DIGITS_CAPACITY, "%12.17g", value);
    return out + length;
}

/* Near a tie, the rounding of the scaled value could decide the last digit. */
static bool is_near_tie(double scaled, int64_t digits)
{
    return fabs(scaled - (double)digits) > 0.4999;
}

__attribute__((noinline)) static char *print_any_real(char *out, double value, bool keep_digits)
{
    bool negative = value < 0;
    double size = fabs(value);
    bool scientific = size != 0 && (size < 0.001 || size > 100000);
    if (!isfinite(value))
        return print_slowly(out, value, false, false);
    int exponent = scientific ? (int)floor(log10(size)) : 0;

    int decimals = negative ? 5 : 6;
    int64_t digits = 0;
    for (;; decimals++) {
        int power = decimals - exponent;
        double scaled =
            abs(power) <= FIRN_MAX_EXACT_POWER ? firn_scale_by_ten(size, power) : INFINITY;
        if (scaled >= 0x1p53)
            return print_slowly(out, value, scientific, keep_digits);
        digits = (int64_t)(scaled + 0.5);
        if (!keep_digits && is_near_tie(scaled, digits))
            return print_slowly(out, value, scientific, false);
        if (!keep_digits || firn_scale_by_ten((double)digits, -power) == size)
            break;
    }

    if (!scientific)
        return put_decimal(out, negative, (uint64_t)digits, decimals, 0);
    if (count_digits((uint64_t)digits) != decimals + 1) /* rounded across a power of ten */
        return print_slowly(out, value, true, keep_digits);
    char *end = put_decimal(out, negative, (uint64_t)digits, decimals, EXPONENT_WIDTH);
    end[0] = 'e';
    end[1] = exponent < 0 ? '-' : '+';
    put_digits(end + EXPONENT_WIDTH, (uint64_t)abs(exponent), 2);
    return end + EXPONENT_WIDTH;
}

/* Nearly every value fills the field exactly: no exponent and no further decimals. */
char *firn_print_real(char *out, double value, bool keep_digits)
{
    bool negative = value < 0;
    double size = fabs(value);
    if (!(size < 99999) || (size < 0.001 && size != 0))
        return print_any_real(out, value, keep_digits);
    double scale = firn_scale_by_ten(1, 6 - negative), scaled = size * scale;
    int64_t digits = (int64_t)(scaled + 0.5);
    if (keep_digits ? (double)digits / scale != size : is_near_tie(scaled, digits))
        return print_any_real(out, value, keep_digits);

    uint64_t millionths = (uint64_t)digits * (1 + 9 * negative);
    uint64_t decimals = firn_spread_digits(millionths % 1000000) + FIRN_EVERY_BYTE('0');
    firn_store_eight(out, align_right(millionths / 1000000, negative) >> (24 - 8 * negative));
    firn_store_eight(out + 5 + negative, decimals >> 16 << 8 | '.');
    return out + FIRN_FIELD_WIDTH;
}
