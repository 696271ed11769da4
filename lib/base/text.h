/* Building text. */
#ifndef FIRN_BASE_TEXT_H
#define FIRN_BASE_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* Prints into a new string that the caller frees. *out is NULL on failure. */
FIRN_NODISCARD FIRN_PRINTF(3, 4) firn_status
    firn_format(char **out, firn_error *err, const char *format, ...);

/* A growing string; start from {0}. After a failed allocation further appends do nothing, so one
 * call of firn_text_check at the end is enough. */
typedef struct {
    char *bytes; /* NUL-terminated; NULL before the first append */
    size_t length, capacity;
    bool failed;
} firn_text;

void firn_text_append(firn_text *text, const char *bytes, size_t length);
FIRN_PRINTF(2, 3) void firn_text_printf(firn_text *text, const char *format, ...);
FIRN_PRINTF(2, 0) void firn_text_vprintf(firn_text *text, const char *format, va_list arguments);

/* Makes room for more bytes and a NUL, for a caller that writes them itself. */
bool firn_text_reserve(firn_text *text, size_t more);

/* Appends one word so that a POSIX shell reads it back exactly. The result is a single line. */
void firn_text_append_shell_word(firn_text *text, const char *word);

/* The content so far; never NULL. */
const char *firn_text_string(const firn_text *text);

FIRN_NODISCARD firn_status firn_text_check(const firn_text *text, firn_error *err);

/* Releases the bytes and leaves an empty text. */
void firn_text_free(firn_text *text);

/* A short string returned by value, for use as an argument:
 * firn_log_line("%s", firn_describe_bytes(size).text). */
typedef struct {
    char text[32];
} firn_phrase;

firn_phrase firn_describe_bytes(double bytes);      /* "512 B", "1.5 GiB" */
firn_phrase firn_describe_duration(double seconds); /* "0.42 s", "3 min 05 s", "2 h 10 min" */

bool firn_ends_with(const char *text, const char *suffix);

/* Takes a suffix off a text, and says whether it was there. */
bool firn_cut_suffix(char *text, const char *suffix);

#endif
