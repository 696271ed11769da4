/* From lines of fields to tables. A faulty line is noted and reading goes on, so that one error
 * can list them all. */
#include "star/star.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/number.h"
#include "base/offenders.h"
#include "star/document.h"
#include "star/scan.h"

enum { MOST_COLUMNS = 4096, LONGEST_QUOTATION = 60 };

typedef enum {
    ABOVE_BLOCKS,
    IN_PAIRS, /* or just after a data_ line */
    IN_LABELS,
    IN_ROWS,
    IN_BROKEN_BLOCK, /* whose further lines would only repeat a fault */
} place;

typedef struct {
    firn_scanner scanner;
    firn_star *star;
    firn_table *table; /* the last block */
    place place;
    int64_t previous_line; /* the last that had fields */
    int64_t row_capacity;
    firn_text word; /* the last name or label, NUL-terminated */
    firn_offenders faults;
    bool all_may_be_undefined, may_have_footer;
    int64_t footer_line; /* its first, or 0 */
} parser;

#define note_fault(p, format, ...)                                                                 \
    firn_offenders_add(&(p)->faults, "line %" PRId64 ": " format, (p)->scanner.line, __VA_ARGS__)

/* The arguments of "%.*s" that quote a field. */
#define QUOTATION(field)                                                                           \
    (int)((field).length < LONGEST_QUOTATION ? (field).length : LONGEST_QUOTATION), (field).text

static bool starts_with(firn_field field, const char *keyword)
{
    size_t length = strlen(keyword);
    return !field.quoted && field.length >= length && strncasecmp(field.text, keyword, length) == 0;
}

static bool is_word(firn_field field, const char *keyword)
{
    return field.length == strlen(keyword) && starts_with(field, keyword);
}

/* Copies the line's first field, without a prefix, to p->word. */
static firn_status take_word(parser *p, const char *prefix, firn_error *err)
{
    firn_field field = p->scanner.fields[0];
    p->word.length = 0;
    firn_text_append(&p->word, field.text + strlen(prefix), field.length - strlen(prefix));
    return firn_text_check(&p->word, err);
}

/* ---- Values ---- */

bool firn_star_parse_undefined(const char *text, size_t length, double *value)
{
    size_t sign = length > 0 && (text[0] == '-' || text[0] == '+');
    firn_field word = {.text = text + sign, .length = length - sign};
    bool is_nan = is_word(word, "nan") || is_word(word, "<NA>");
    *value = is_nan ? NAN : sign && text[0] == '-' ? -INFINITY : INFINITY;
    return is_nan || is_word(word, "inf") || is_word(word, "infinity");
}

static inline firn_status store_value(parser *p, const firn_column *column, int64_t row,
                                      firn_field field, firn_error *err)
{
    firn_cells *cells = column->cells;
    if (cells->type == FIRN_STAR_REAL) {
        if (!firn_parse_real(field.text, field.length, &cells->reals[row]) &&
            !(column->may_be_undefined &&
              firn_star_parse_undefined(field.text, field.length, &cells->reals[row])))
            note_fault(p, "_%s is '%.*s', not a finite number", column->label, QUOTATION(field));
    } else if (cells->type == FIRN_STAR_INTEGER) {
        double undefined = 0;
        if (firn_parse_integer(field.text, field.length, &cells->integers[row]))
            return FIRN_OK;
        cells->integers[row] = FIRN_STAR_NO_INTEGER;
        if (!column->may_be_undefined ||
            !firn_star_parse_undefined(field.text, field.length, &undefined) || !isnan(undefined))
            note_fault(p, "_%s is '%.*s', not a whole number", column->label, QUOTATION(field));
    } else if (!firn_cells_set_text(cells, row, field.text, field.length)) {
        return firn_fail(err, FIRN_NO_MEMORY, "out of memory");
    }
    return FIRN_OK;
}

static firn_status set_row_capacity(parser *p, int64_t capacity, firn_error *err)
{
    for (int i = 0; i < p->table->column_count; i++)
        FIRN_TRY(firn_cells_resize(p->table->columns[i].cells, capacity, err));
    p->row_capacity = capacity;
    return firn_cells_resize(p->table->lines, capacity, err);
}

static firn_status read_row(parser *p, firn_error *err)
{
    firn_table *table = p->table;
    const firn_scanner *scanner = &p->scanner;
    p->place = IN_ROWS;
    if (scanner->field_count != table->column_count) {
        note_fault(p, "%d fields, but block data_%s has %d labels%s", scanner->field_count,
                   table->name, table->column_count,
                   scanner->field_count > table->column_count ? " (text with spaces needs quotes)"
                                                              : "");
        return FIRN_OK;
    }
    if (table->row_count == p->row_capacity)
        FIRN_TRY(set_row_capacity(p, 2 * p->row_capacity + 64, err));
    int64_t row = table->row_count++;
    table->lines->integers[row] = scanner->line;
    for (int i = 0; i < table->column_count; i++)
        FIRN_TRY(store_value(p, &table->columns[i], row, scanner->fields[i], err));
    return FIRN_OK;
}

/* ---- Structure ---- */

static firn_status finish_block(parser *p, firn_error *err)
{
    return p->table && p->table->is_loop ? set_row_capacity(p, p->table->row_count, err) : FIRN_OK;
}

static firn_status start_block(parser *p, firn_error *err)
{
    FIRN_TRY(finish_block(p, err));
    FIRN_TRY(take_word(p, "data_", err));
    firn_table *table = NULL;
    FIRN_TRY(firn_table_create_pairs(p->word.bytes, &table, err));
    FIRN_TRY(firn_star_insert(p->star, p->star->block_count, table, err));
    FIRN_TRY(firn_cells_create(FIRN_STAR_INTEGER, 1, &table->lines, err));
    table->heading_line = table->lines->integers[0] = p->scanner.line;
    p->table = table;
    p->place = IN_PAIRS;
    return FIRN_OK;
}

static void abandon_block(parser *p, const char *cause)
{
    note_fault(p, "'%.*s' %s", QUOTATION(p->scanner.fields[0]), cause);
    p->place = IN_BROKEN_BLOCK;
}

static void start_loop(parser *p)
{
    if (p->place != IN_PAIRS || p->table->column_count > 0) {
        abandon_block(p, "needs a data_ line of its own before it");
    } else if (p->scanner.field_count > 1) {
        abandon_block(p, "must stand alone on its line");
    } else {
        p->table->is_loop = true;
        p->table->row_count = p->row_capacity = 0;
        p->place = IN_LABELS;
    }
}

/* One of RELION's labels with a "#", a comma or a no-break space stuck to it would pass for an
 * unknown label, and its column be lost. */
static bool is_spoilt_label(const char *label)
{
    if (strncasecmp(label, "rln", 3) != 0)
        return false;
    for (const char *c = label; *c; c++)
        if (strchr("#,;", *c) || (unsigned char)*c > '~')
            return true;
    return false;
}

/* A line of a loop's header, or a label with its value. */
static firn_status read_label(parser *p, firn_error *err)
{
    firn_table *table = p->table;
    const firn_scanner *scanner = &p->scanner;
    FIRN_TRY(take_word(p, "_", err));
    if (p->word.length == 0 || table->column_count == MOST_COLUMNS) {
        abandon_block(p, p->word.length ? "is a label beyond the limit of 4096" : "is not a label");
        return FIRN_OK;
    }
    if (is_spoilt_label(p->word.bytes))
        note_fault(p, "_%s is not a label; only a plain space or a tab may follow one",
                   p->word.bytes);
    if (firn_table_has(table, p->word.bytes))
        note_fault(p, "_%s is given twice in block data_%s; remove one", p->word.bytes,
                   table->name);
    FIRN_TRY(firn_table_append_column(table, p->word.bytes, FIRN_STAR_TEXT, err));
    firn_column *column = &table->columns[table->column_count - 1];
    column->keeps_digits = true;
    column->may_be_undefined |= p->all_may_be_undefined && column->cells->type == FIRN_STAR_REAL;

    if (table->is_loop) {
        /* Some programs number their labels without the "#". */
        int64_t number = 0;
        bool numbered =
            scanner->field_count == 2 &&
            firn_parse_integer(scanner->fields[1].text, scanner->fields[1].length, &number) &&
            number == table->column_count;
        if (scanner->field_count > 1 && !numbered)
            note_fault(p, "_%s must stand alone on its line in a loop", column->label);
        return FIRN_OK;
    }
    if (scanner->field_count > 2)
        note_fault(p, "_%s has %d values (text with spaces needs quotes)", column->label,
                   scanner->field_count - 1);
    /* RELION before 3.1 wrote nothing for empty text. */
    firn_field value = scanner->field_count > 1 ? scanner->fields[1] : (firn_field){.text = ""};
    return store_value(p, column, 0, value, err);
}

/* RELION does not quote a file name such as data_01/a.mrc or _a.mrc, so a line that fits the
 * present loop is a row, unless it is clearly something else. */
static bool fits_loop(const parser *p)
{
    firn_field first = p->scanner.fields[0];
    if ((p->place != IN_LABELS && p->place != IN_ROWS) ||
        p->scanner.field_count != p->table->column_count)
        return false;
    if (first.text[0] == '_')
        return !starts_with(first, "_rln") && p->table->column_count > 2;
    if (p->table->column_count > 1 || memchr(first.text, '/', first.length))
        return true;
    return p->scanner.line == p->previous_line + 1 && memchr(first.text, '.', first.length);
}

/* A damaged row still has its count of fields and a number at the start of one, or has nothing but
 * numbers. */
static bool resembles_row(const parser *p)
{
    int numeric = 0, count = p->scanner.field_count;
    for (int i = 0; i < count; i++) {
        firn_field field = p->scanner.fields[i];
        size_t at = 0;
        while (at < field.length && at < 2 && strchr("+-.", field.text[at]))
            at++;
        numeric += at < field.length && isdigit((unsigned char)field.text[at]);
    }
    return numeric == count || (numeric > 0 && count == p->table->column_count && !p->footer_line);
}

/* Whether the line belongs to text below the last row. */
static bool take_footer(parser *p)
{
    if (!p->may_have_footer || p->place != IN_ROWS)
        return false;
    bool is_row = resembles_row(p);
    if (!p->footer_line && (is_row || starts_with(p->scanner.fields[0], "data_")))
        return false;
    if (!p->footer_line)
        p->footer_line = p->scanner.line;
    if (is_row && p->scanner.field_count == p->table->column_count)
        note_fault(p, "a row follows the text of line %" PRId64, p->footer_line);
    return true;
}

static firn_status read_line(parser *p, firn_error *err)
{
    firn_field first = p->scanner.fields[0];
    if (p->place == ABOVE_BLOCKS && starts_with(first, "data_") &&
        strchr(",;", first.text[first.length - 1]))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s', line %" PRId64 ": '%.*s' looks like CSV; save the file with tabs "
                         "or spaces between its fields",
                         p->scanner.path, p->scanner.line, QUOTATION(first));
    bool is_heading = starts_with(first, "data_") && p->scanner.field_count == 1;
    if (is_heading && !fits_loop(p))
        return start_block(p, err);
    if (p->place == IN_BROKEN_BLOCK)
        return FIRN_OK;
    if (is_word(first, "loop_")) {
        start_loop(p);
    } else if (p->place == ABOVE_BLOCKS) {
        return FIRN_OK;
    } else if (p->scanner.has_open_quote) {
        note_fault(p, "the quote before '%.*s' is never closed",
                   QUOTATION(p->scanner.fields[p->scanner.field_count - 1]));
    } else if (starts_with(first, "_") && !fits_loop(p)) {
        if (p->place != IN_ROWS)
            return read_label(p, err);
        abandon_block(p, "follows the rows of a loop; a new table needs a data_ line");
    } else if (p->place == IN_PAIRS) {
        abandon_block(p, "is neither a label nor part of a loop");
    } else {
        return read_row(p, err);
    }
    return FIRN_OK;
}

static int compare_blocks(const void *first, const void *second)
{
    const firn_table *a = *(firn_table *const *)first, *b = *(firn_table *const *)second;
    int order = strcasecmp(a->name, b->name);
    return order ? order : a->heading_line < b->heading_line ? -1 : 1;
}

/* Files that were joined end to end would otherwise lose all but one of their tables. */
static firn_status find_repeated_blocks(parser *p, firn_error *err)
{
    int count = p->star->block_count;
    firn_table **blocks = NULL;
    FIRN_TRY(FIRN_ALLOCATE(blocks, count, err));
    for (int i = 0; i < count; i++)
        blocks[i] = p->star->blocks[i];
    qsort((void *)blocks, (size_t)count, sizeof(firn_table *), compare_blocks);
    for (int i = 1; i < count; i++)
        if (strcasecmp(blocks[i - 1]->name, blocks[i]->name) == 0)
            firn_offenders_add(&p->faults,
                               "line %" PRId64 ": block data_%s appears again; join its rows into "
                               "one table",
                               blocks[i]->heading_line, blocks[i]->name);
    free((void *)blocks);
    return FIRN_OK;
}

static firn_status parse_file(parser *p, const char *path, int block_count, firn_error *err)
{
    FIRN_TRY(firn_star_create(&p->star, err));
    FIRN_TRY(firn_scanner_open(&p->scanner, path, err));
    while (p->star->block_count <= block_count) {
        FIRN_TRY(firn_scanner_advance(&p->scanner, err));
        if (p->scanner.field_count == 0)
            break;
        if (!take_footer(p))
            FIRN_TRY(read_line(p, err));
        p->previous_line = p->scanner.line;
    }
    FIRN_TRY(finish_block(p, err));
    FIRN_TRY(find_repeated_blocks(p, err));
    if (p->star->block_count > block_count)
        firn_table_free(firn_star_take(p->star, block_count));
    FIRN_TRY(firn_offenders_report(
        &p->faults, err, "'%s' is not a valid STAR file; correct or remove these lines:", path));
    if (p->star->block_count == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' is not a STAR file: it has no data_ line",
                         path);
    if (p->footer_line)
        firn_log_note("'%s': the text below the last row, from line %" PRId64 " on, is ignored",
                      path, p->footer_line);
    return FIRN_OK;
}

static firn_status read_file(parser *p, const char *path, int block_count, firn_star **out,
                             firn_error *err)
{
    firn_status status = parse_file(p, path, block_count, err);
    firn_scanner_close(&p->scanner);
    firn_text_free(&p->word);
    if (status == FIRN_NO_MEMORY)
        firn_error_context(err, "reading '%s'", path);
    if (status != FIRN_OK)
        firn_star_free(p->star);
    *out = status == FIRN_OK ? p->star : NULL;
    return status;
}

firn_status firn_star_read(const char *path, firn_star **out, firn_error *err)
{
    return read_file(&(parser){0}, path, INT_MAX, out, err);
}

firn_status firn_star_read_start(const char *path, int block_count, firn_star **out,
                                 firn_error *err)
{
    return read_file(&(parser){0}, path, block_count, out, err);
}

firn_status firn_star_read_for_editing(const char *path, firn_star **out, firn_error *err)
{
    return read_file(&(parser){.all_may_be_undefined = true}, path, INT_MAX, out, err);
}

firn_status firn_star_read_curve(const char *path, firn_star **out, firn_error *err)
{
    return read_file(&(parser){.may_have_footer = true}, path, INT_MAX, out, err);
}
