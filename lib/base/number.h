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

#endif
