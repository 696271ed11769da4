/* Private to star/: cutting a file into lines, and a line into fields. */
#ifndef FIRN_STAR_SCAN_H
#define FIRN_STAR_SCAN_H

#include <stddef.h>
#include <stdint.h>

#include "base/file.h"

enum { FIRN_STAR_LONGEST_LINE = 1 << 20 };

typedef struct {
    const char *text; /* without quotes, and not NUL-terminated */
    size_t length;
    bool quoted;
} firn_field;

/* Holds a window of the file, so that memory does not grow with its size. Start from {0}. */
typedef struct {
    /* The present line: */
    int64_t line;
    firn_field *fields;
    int field_count;
    bool has_open_quote;

    const char *path;
    firn_reader *reader;
    char *window;
    size_t start, end; /* of the bytes not yet scanned */
    bool at_end, has_nul, ends_lines_with_cr;
    int field_capacity;
} firn_scanner;

/* Borrows path. The scanner must be closed even after a failure. */
FIRN_NODISCARD firn_status firn_scanner_open(firn_scanner *scanner, const char *path,
                                             firn_error *err);

/* Moves to the next line that has fields; at the end of the file field_count is 0. */
FIRN_NODISCARD firn_status firn_scanner_advance(firn_scanner *scanner, firn_error *err);

void firn_scanner_close(firn_scanner *scanner);

/* What separates fields: space, tab, CR and the other control characters. */
static inline bool firn_star_is_blank(char c)
{
    return (unsigned char)c <= ' ';
}

#endif
