#include "star/scan.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/bytes.h"

enum {
    READ_BYTES = 1 << 17, /* small enough to be scanned while still in cache */
    /* Fields are searched eight bytes at a time, which may look past a line's newline. */
    WINDOW_BYTES = FIRN_STAR_LONGEST_LINE + READ_BYTES + 16,
};

/* Spreadsheets on a Mac end lines with CR alone. In other files a CR is only a blank, since tools
 * that add a column to a Windows file leave one in the middle of each line. */
static void translate_line_ends(firn_scanner *scanner, char *fresh, size_t size)
{
    if (scanner->line == 0 && size > 1)
        scanner->ends_lines_with_cr = !memchr(fresh, '\n', size - 1);
    for (size_t i = 0; scanner->ends_lines_with_cr && i < size; i++)
        if (fresh[i] == '\r')
            fresh[i] = '\n';
}

static firn_status refill(firn_scanner *scanner, firn_error *err)
{
    size_t kept = scanner->end - scanner->start, received = 0;
    memmove(scanner->window, scanner->window + scanner->start, kept);
    char *fresh = scanner->window + kept;
    FIRN_TRY(firn_reader_read(scanner->reader, fresh, READ_BYTES, &received, err));
    scanner->has_nul = scanner->has_nul || memchr(fresh, '\0', received);
    translate_line_ends(scanner, fresh, received);
    scanner->at_end = received < READ_BYTES;
    scanner->start = 0;
    scanner->end = kept + received;
    if (scanner->at_end)
        scanner->window[scanner->end++] = '\n';
    return FIRN_OK;
}

/* Files that users take for STAR files. */
static firn_status refuse_other_formats(const firn_scanner *scanner, firn_error *err)
{
    static const char utf16[] = "is saved as UTF-16 (\"Unicode\"); save it as UTF-8";
    static const char *const formats[][2] = {
        {"\xFF\xFE", utf16},
        {"\xFE\xFF", utf16},
        {"\x93NUMPY", "is a cryoSPARC file; convert it to STAR with firn_star_handler"},
        {"PK\x03\x04", "is a workbook or a ZIP archive; save the table as tab-separated text"},
        {"{\\rtf", "is rich text; save it as plain text"},
    };
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (strncmp(scanner->window, formats[i][0], strlen(formats[i][0])) == 0)
            return firn_fail(err, FIRN_BAD_INPUT, "'%s' %s", scanner->path, formats[i][1]);
    if (scanner->end == 1)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' is empty", scanner->path);
    return FIRN_OK;
}

firn_status firn_scanner_open(firn_scanner *scanner, const char *path, firn_error *err)
{
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    scanner->path = path;
    FIRN_TRY(firn_reader_open(path, &scanner->reader, err));
    FIRN_TRY(FIRN_ALLOCATE(scanner->window, WINDOW_BYTES, err));
    FIRN_TRY(refill(scanner, err));
    if (strncmp(scanner->window, byte_order_mark, strlen(byte_order_mark)) == 0)
        scanner->start = strlen(byte_order_mark);
    return refuse_other_formats(scanner, err);
}

void firn_scanner_close(firn_scanner *scanner)
{
    firn_reader_close(scanner->reader);
    free(scanner->window);
    free(scanner->fields);
}

/* Finds the newline of the line at start; NULL at the end of the file. */
static firn_status find_line_end(firn_scanner *scanner, const char **newline, firn_error *err)
{
    scanner->line++;
    for (;;) {
        const char *first = scanner->window + scanner->start;
        size_t available = scanner->end - scanner->start;
        *newline = memchr(first, '\n', available);
        size_t length = *newline ? (size_t)(*newline - first) : available;
        if (scanner->has_nul && memchr(first, '\0', length))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s', line %" PRId64 " holds zero bytes: the file is damaged, or is "
                             "not a STAR file in plain text",
                             scanner->path, scanner->line);
        if (length > FIRN_STAR_LONGEST_LINE)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s', line %" PRId64 " is longer than 1 MB: the file is damaged, or "
                             "is not a STAR file",
                             scanner->path, scanner->line);
        if (*newline || scanner->at_end)
            return FIRN_OK;
        FIRN_TRY(refill(scanner, err));
    }
}

/* These two stop at the newline at the latest. */
static const char *skip_spaces(const char *c)
{
    for (;; c += 8) {
        uint64_t others = firn_load_eight(c) ^ FIRN_EVERY_BYTE(' ');
        if (others)
            return c + __builtin_ctzll(others) / 8;
    }
}

static const char *find_blank(const char *c)
{
    for (;; c += 8) {
        /* The subtraction first borrows at the first byte that is at most a space. */
        uint64_t word = firn_load_eight(c);
        uint64_t blanks = (word - FIRN_EVERY_BYTE(' ' + 1)) & ~word & FIRN_EVERY_BYTE(0x80);
        if (blanks)
            return c + __builtin_ctzll(blanks) / 8;
    }
}

/* A quote closes only before a blank, so "it"s" needs no escapes. If none does, gives the next
 * line break of either kind, since no value that holds one could be written again. */
static const char *find_closing_quote(const char *opening)
{
    const char *c = opening + 1;
    while (*c != '\n' && *c != '\r' && !(*c == *opening && firn_star_is_blank(c[1])))
        c++;
    return c;
}

static firn_status split_line(firn_scanner *scanner, const char *c, const char *newline,
                              firn_error *err)
{
    int count = 0;
    scanner->has_open_quote = false;
    for (; c < newline; c++) {
        c = skip_spaces(c);
        if (firn_star_is_blank(*c))
            continue;
        if (*c == '#')
            break;
        if (count == scanner->field_capacity) {
            FIRN_TRY(FIRN_RESIZE(scanner->fields, 2 * count + 32, err));
            scanner->field_capacity = 2 * count + 32;
        }
        bool quoted = *c == '"' || *c == '\'';
        const char *text = c + quoted;
        c = quoted ? find_closing_quote(c) : find_blank(c);
        scanner->fields[count++] = (firn_field){text, (size_t)(c - text), quoted};
        if (quoted && *c != text[-1]) {
            scanner->has_open_quote = true;
            break;
        }
    }
    scanner->field_count = count;
    return FIRN_OK;
}

firn_status firn_scanner_advance(firn_scanner *scanner, firn_error *err)
{
    scanner->field_count = 0;
    while (scanner->field_count == 0) {
        const char *newline = NULL;
        FIRN_TRY(find_line_end(scanner, &newline, err));
        if (!newline)
            break;
        FIRN_TRY(split_line(scanner, scanner->window + scanner->start, newline, err));
        scanner->start = (size_t)(newline - scanner->window) + 1;
    }
    return FIRN_OK;
}
