#include "base/offenders.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { HEADING_CAPACITY = 1024 };

void firn_offenders_add(firn_offenders *offenders, const char *format, ...)
{
    if (offenders->count++ >= FIRN_OFFENDERS_LISTED)
        return;
    char whole[FIRN_ERROR_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(whole, sizeof whole, format, arguments);
    va_end(arguments);

    char *entry = offenders->listed[offenders->count - 1];
    size_t length = strlen(whole);
    enum { KEPT = (FIRN_OFFENDER_CAPACITY - sizeof "...") / 2 };
    if (length < FIRN_OFFENDER_CAPACITY)
        memcpy(entry, whole, length + 1);
    else
        snprintf(entry, FIRN_OFFENDER_CAPACITY, "%.*s...%.*s", KEPT, whole, KEPT,
                 whole + length - KEPT);
}

firn_status firn_offenders_report(const firn_offenders *offenders, firn_error *err,
                                  const char *heading_format, ...)
{
    _Static_assert(HEADING_CAPACITY + FIRN_OFFENDERS_LISTED * (FIRN_OFFENDER_CAPACITY + 3) + 64 <
                       FIRN_ERROR_CAPACITY,
                   "a full report must fit a message");
    if (offenders->count == 0)
        return FIRN_OK;

    va_list arguments;
    va_start(arguments, heading_format);
    vsnprintf(err->message, HEADING_CAPACITY, heading_format, arguments);
    va_end(arguments);

    char *end = err->message + strlen(err->message);
    for (int i = 0; i < offenders->count && i < FIRN_OFFENDERS_LISTED; i++)
        end += sprintf(end, "\n  %s", offenders->listed[i]);
    if (offenders->count > FIRN_OFFENDERS_LISTED)
        sprintf(end, "\n  (the first %d of %" PRId64 " in all)", FIRN_OFFENDERS_LISTED,
                offenders->count);
    else if (offenders->count > 1)
        sprintf(end, "\n  (%" PRId64 " in all)", offenders->count);
    return FIRN_BAD_INPUT;
}
