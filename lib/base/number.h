/* Strict, fast reading of decimal numbers, whatever the locale.
 *
 * The whole text must be one number: no spaces, separators, hexadecimal, "inf" or "nan". */
#ifndef FIRN_BASE_NUMBER_H
#define FIRN_BASE_NUMBER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Gives the nearest double. False if the text is malformed or the value overflows. */
bool firn_parse_real(const char *text, size_t length, double *value);

/* Also accepts a real that is a whole number, such as "3.000000", as other programs write. */
bool firn_parse_integer(const char *text, size_t length, int64_t *value);

enum { FIRN_MAX_EXACT_POWER = 22 }; /* of ten, in a double */

/* value * 10^power, correctly rounded, for a power within that limit either way. */
static inline double firn_scale_by_ten(double value, int power)
{
    static const double powers[FIRN_MAX_EXACT_POWER + 1] = {
        1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
        1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    return power < 0 ? value / powers[-power] : value * powers[power];
}

#endif
