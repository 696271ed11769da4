/* Private to star/: numbers as RELION writes them, many times faster than printf.
 *
 * Each call writes at most FIRN_DIGITS_CAPACITY bytes, right-aligned in 12 columns, and returns
 * their end. */
#ifndef FIRN_STAR_DIGITS_H
#define FIRN_STAR_DIGITS_H

#include <stdbool.h>
#include <stdint.h>

enum { FIRN_FIELD_WIDTH = 12, FIRN_DIGITS_CAPACITY = 32 };

char *firn_print_integer(char *out, int64_t value);

/* Six decimals, or five if negative; with an exponent below 0.001 and above 100000. With
 * keep_digits, more decimals where the value would otherwise not read back exactly. */
char *firn_print_real(char *out, double value, bool keep_digits);

#endif
