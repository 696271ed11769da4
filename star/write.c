/* From tables to text, laid out as RELION does. */
#include "star/star.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "star/digits.h"
#include "star/document.h"
#include "star/scan.h"

enum { FLUSH_BYTES = 1 << 18, TEXT_WIDTH = 10, LABEL_GAP = 12, RUN_ROWS = 48 };

static bool has_blank(const char *text, size_t length)
{
    unsigned char lowest = UINT8_MAX;
    for (size_t i = 0; i < length; i++) /* no early exit, so that it is vectorised */
        lowest = (unsigned char)text[i] < lowest ? (unsigned char)text[i] : lowest;
    return firn_star_is_blank((char)lowest);
}

static bool needs_quotes(const char *text, size_t length)
{
    char first = text[0];
    if (length == 0 || first == '#' || first == '_' || first == '"' || first == '\'' ||
        first == ';')
        return true;
    if (length >= 5 && text[4] == '_' &&
        (strncasecmp(text, "data", 4) == 0 || strncasecmp(text, "loop", 4) == 0))
        return true;
    return has_blank(text, length);
}

static bool would_close_early(const char *text, char quote)
{
    for (const char *c = strchr(text, quote); c; c = strchr(c + 1, quote))
        if (c[1] != '\0' && firn_star_is_blank(c[1]))
            return true;
    return false;
}

/* The quote that protects a text, or 0 if neither does. */
static char choose_quote(const char *text)
{
    if (strpbrk(text, "\r\n"))
        return 0;
    if (!strchr(text, '"'))
        return '"';
    if (!would_close_early(text, '\''))
        return '\'';
    return would_close_early(text, '"') ? 0 : '"';
}

static char *print_text(char *out, const char *text, size_t length, char quote)
{
    size_t width = length + (quote ? 2 : 0);
    memset(out, ' ', TEXT_WIDTH);
    if (width < TEXT_WIDTH)
        out += TEXT_WIDTH - width;
    if (quote)
        *out++ = quote;
    out = mempcpy(out, text, length);
    if (quote)
        *out++ = quote;
    return out;
}

static firn_status refuse_value(const firn_table *table, const firn_column *column, int64_t row,
                                firn_error *err)
{
    if (column->cells->type == FIRN_STAR_REAL)
        return firn_fail(err, FIRN_NUMERIC_ERROR,
                         "block data_%s, row %" PRId64 ": _%s is %g, not a finite number",
                         table->name, row + 1, column->label, column->cells->reals[row]);
    return firn_fail(err, FIRN_BAD_INPUT,
                     "block data_%s, row %" PRId64 ": _%s is '%.200s', but a STAR file cannot hold "
                     "a line break, or both kinds of quote before spaces",
                     table->name, row + 1, column->label, column->cells->texts[row]);
}

/* A value that is ready to be copied into its line. */
typedef struct {
    char digits[FIRN_DIGITS_CAPACITY];
    const char *text; /* NULL for a number */
    size_t length;    /* of either */
    char quote;
} ready_value;

/* A run of rows is prepared column by column, so that each loop sees one type and one array. */
static firn_status prepare_values(const firn_table *table, const firn_column *column,
                                  int64_t first_row, int count, ready_value *values,
                                  firn_error *err)
{
    const firn_cells *cells = column->cells;
    if (cells->type == FIRN_STAR_INTEGER) {
        const int64_t *integers = cells->integers + first_row;
        for (int i = 0; i < count; i++) {
            char *digits = values[i].digits;
            bool undefined = integers[i] == FIRN_STAR_NO_INTEGER && column->may_be_undefined;
            values[i].length = (undefined ? firn_print_real(digits, NAN, true)
                                          : firn_print_integer(digits, integers[i])) -
                               digits;
        }
    } else if (cells->type == FIRN_STAR_REAL) {
        const double *reals = cells->reals + first_row;
        bool keeps_digits = column->keeps_digits;
        for (int i = 0; i < count; i++) {
            if (!isfinite(reals[i]) && !(column->may_be_undefined && keeps_digits))
                return refuse_value(table, column, first_row + i, err);
            values[i].length =
                firn_print_real(values[i].digits, reals[i], keeps_digits) - values[i].digits;
        }
    } else {
        for (int i = 0; i < count; i++) {
            ready_value *value = &values[i];
            value->text = cells->texts[first_row + i];
            value->length = strlen(value->text);
            bool quoted = needs_quotes(value->text, value->length);
            value->quote = quoted ? choose_quote(value->text) : 0;
            if (quoted && !value->quote)
                return refuse_value(table, column, first_row + i, err);
        }
    }
    return FIRN_OK;
}

/* Appends count values that lie stride apart, each with a space. */
static firn_status append_values(const ready_value *values, int count, int stride, firn_text *text,
                                 firn_error *err)
{
    size_t room = 0;
    for (int i = 0; i < count; i++)
        room += values[i * stride].length + FIRN_DIGITS_CAPACITY;
    if (!firn_text_reserve(text, room))
        return firn_fail(err, FIRN_NO_MEMORY, "out of memory");
    char *out = text->bytes + text->length;
    for (int i = 0; i < count; i++) {
        const ready_value *value = &values[i * stride];
        if (value->text) {
            out = print_text(out, value->text, value->length, value->quote);
        } else {
            memcpy(out, value->digits, FIRN_DIGITS_CAPACITY);
            out += value->length;
        }
        *out++ = ' ';
    }
    text->length = (size_t)(out - text->bytes);
    return FIRN_OK;
}

static firn_status end_line(const firn_table *table, size_t line_start, firn_text *text,
                            firn_error *err)
{
    if (text->length - line_start > FIRN_STAR_LONGEST_LINE)
        return firn_fail(err, FIRN_BAD_INPUT, "block data_%s has a line longer than 1 MB",
                         table->name);
    firn_text_append(text, "\n", 1);
    return FIRN_OK;
}

static firn_status format_pairs(const firn_table *table, firn_text *text, firn_error *err)
{
    int width = 0;
    for (int i = 0; i < table->column_count; i++) {
        int length = (int)strlen(table->columns[i].label);
        width = length > width ? length : width;
    }
    for (int i = 0; i < table->column_count; i++) {
        size_t line_start = text->length;
        firn_text_printf(text, "_%-*s", width + LABEL_GAP, table->columns[i].label);
        ready_value value = {0};
        FIRN_TRY(prepare_values(table, &table->columns[i], 0, 1, &value, err));
        FIRN_TRY(append_values(&value, 1, 1, text, err));
        text->length--; /* these lines have no final space */
        FIRN_TRY(end_line(table, line_start, text, err));
    }
    return FIRN_OK;
}

static firn_status format_rows(const firn_table *table, int64_t first_row, int count,
                               ready_value *values, firn_text *text, firn_error *err)
{
    for (int i = 0; i < table->column_count; i++)
        FIRN_TRY(prepare_values(table, &table->columns[i], first_row, count, &values[i * RUN_ROWS],
                                err));
    for (int row = 0; row < count; row++) {
        size_t line_start = text->length;
        FIRN_TRY(append_values(&values[row], table->column_count, RUN_ROWS, text, err));
        FIRN_TRY(end_line(table, line_start, text, err));
    }
    return FIRN_OK;
}

/* With a writer, empties the text into it whenever a stretch is full. */
static firn_status format_loop(const firn_table *table, firn_text *text, firn_writer *writer,
                               firn_error *err)
{
    firn_text_printf(text, "loop_ \n");
    for (int i = 0; i < table->column_count; i++)
        firn_text_printf(text, "_%s #%d \n", table->columns[i].label, i + 1);

    ready_value *values = NULL;
    firn_status status = FIRN_ALLOCATE(values, table->column_count * RUN_ROWS, err);
    int64_t rows = table->column_count > 0 ? table->row_count : 0;
    for (int64_t row = 0; row < rows && status == FIRN_OK; row += RUN_ROWS) {
        int count = rows - row < RUN_ROWS ? (int)(rows - row) : RUN_ROWS;
        status = format_rows(table, row, count, values, text, err);
        if (status == FIRN_OK && writer && text->length >= FLUSH_BYTES) {
            firn_writer_write(writer, text->bytes, text->length);
            text->length = 0;
            status = firn_writer_check(writer, err);
        }
    }
    free(values);
    return status;
}

static firn_status check_names(const firn_table *table, firn_error *err)
{
    if (has_blank(table->name, strlen(table->name)))
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' cannot name a block: it holds a space",
                         table->name);
    for (int i = 0; i < table->column_count; i++) {
        const char *label = table->columns[i].label;
        if (!*label || has_blank(label, strlen(label)))
            return firn_fail(err, FIRN_BAD_INPUT, "'%s' cannot be a label: it must be one word",
                             label);
    }
    return FIRN_OK;
}

static firn_status format_block(const firn_table *table, firn_text *text, firn_writer *writer,
                                firn_error *err)
{
    FIRN_TRY(firn_table_check(table, err));
    FIRN_TRY(check_names(table, err));
    FIRN_TRY(table->is_loop ? format_loop(table, text, writer, err)
                            : format_pairs(table, text, err));
    firn_text_printf(text, " \n");
    return firn_text_check(text, err);
}

firn_status firn_table_format(const firn_table *table, firn_text *text, firn_error *err)
{
    return format_block(table, text, NULL, err);
}

void firn_star_write_heading(firn_writer *writer, const char *name)
{
    firn_writer_printf(writer, "\n# version 30001\n\ndata_%s\n\n", name);
}

firn_status firn_star_write_to(const firn_star *star, firn_writer *writer, firn_error *err)
{
    firn_status status = firn_star_check(star, err);
    firn_writer_write(writer, firn_text_string(&star->comments), star->comments.length);
    firn_text text = {0};
    for (int i = 0; i < star->block_count && status == FIRN_OK; i++) {
        firn_star_write_heading(writer, star->blocks[i]->name);
        status = format_block(star->blocks[i], &text, writer, err);
        if (status == FIRN_OK)
            firn_writer_write(writer, text.bytes, text.length);
        text.length = 0;
    }
    firn_text_free(&text);
    return status;
}

firn_status firn_star_write(const firn_star *star, const char *path, firn_error *err)
{
    firn_writer *writer = NULL;
    FIRN_TRY(firn_writer_open(path, &writer, err));
    return firn_writer_end(writer, firn_star_write_to(star, writer, err), err);
}
