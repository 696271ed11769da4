#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void firn_error_set(firn_error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
}

void firn_error_context(firn_error *err, const char *format, ...)
{
    char context[FIRN_ERROR_CAPACITY / 4];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);

    size_t length = strlen(context);
    size_t kept = strnlen(err->message, sizeof err->message - length - 3);
    memmove(err->message + length + 2, err->message, kept);
    err->message[length + 2 + kept] = '\0';
    memcpy(err->message, context, length);
    err->message[length] = ':';
    err->message[length + 1] = ' ';
}
