/* Many faults of one kind, reported as one error: the first twenty, and the total.
 *
 *     firn_offenders offenders = {0};
 *     for (...)
 *         if (bad)
 *             firn_offenders_add(&offenders, "line %ld: image 0 does not exist", line);
 *     return firn_offenders_report(&offenders, err, "image numbers start at 1");
 *
 * It holds nothing to release. One thread at a time may add to it. */
#ifndef FIRN_BASE_OFFENDERS_H
#define FIRN_BASE_OFFENDERS_H

#include <stdint.h>

#include "base/error.h"

enum { FIRN_OFFENDERS_LISTED = 20, FIRN_OFFENDER_CAPACITY = 320 };

typedef struct {
    int64_t count;
    char listed[FIRN_OFFENDERS_LISTED][FIRN_OFFENDER_CAPACITY];
} firn_offenders;

/* A description that is too long loses its middle. */
FIRN_PRINTF(2, 3) void firn_offenders_add(firn_offenders *offenders, const char *format, ...);

/* FIRN_OK if none was added. Otherwise FIRN_BAD_INPUT, with the heading (which should give the
 * cause and remedy), an indented line for each listed offender, and the total if above one. */
FIRN_NODISCARD FIRN_PRINTF(3, 4) firn_status
    firn_offenders_report(const firn_offenders *offenders, firn_error *err,
                          const char *heading_format, ...);

#endif
