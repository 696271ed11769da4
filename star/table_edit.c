/* Changing tables. */
#include "star/table.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "star/column.h"

static firn_status replace_string(char **string, const char *value, firn_error *err)
{
    char *copy = NULL;
    FIRN_TRY(firn_format(&copy, err, "%s", value));
    free(*string);
    *string = copy;
    return FIRN_OK;
}

static firn_status label_column(firn_column *column, const char *label, firn_error *err)
{
    const firn_label *known = firn_label_find(label);
    assert(!known || known->type == column->cells->type);
    column->may_be_undefined = known && known->may_be_undefined;
    return replace_string(&column->label, known ? known->name : label, err);
}

firn_status firn_table_append_column(firn_table *table, const char *label, firn_star_type type,
                                     firn_error *err)
{
    FIRN_TRY(FIRN_RESIZE(table->columns, table->column_count + 1, err));
    const firn_label *known = firn_label_find(label);
    firn_column column = {0};
    FIRN_TRY(firn_cells_create(known ? known->type : type, table->row_count, &column.cells, err));
    firn_status status = label_column(&column, label, err);
    if (status == FIRN_OK)
        table->columns[table->column_count++] = column;
    else
        firn_cells_release(column.cells);
    return status;
}

/* Replaces cells by a selection of their rows that no other table shares. */
static firn_status replace_cells(firn_cells **cells, const int64_t *rows, int64_t count,
                                 firn_error *err)
{
    firn_cells *gathered = NULL;
    FIRN_TRY(firn_cells_gather(*cells, rows, count, &gathered, err));
    firn_cells_release(*cells);
    *cells = gathered;
    return FIRN_OK;
}

/* Whether a column that was read as text, for want of a known label, is now wanted as numbers. */
static bool needs_conversion(const firn_column *column, firn_star_type type)
{
    return column->cells->type == FIRN_STAR_TEXT && type != FIRN_STAR_TEXT &&
           !firn_label_find(column->label);
}

static firn_status convert_column(firn_table *table, firn_column *column, firn_star_type type,
                                  firn_error *err)
{
    firn_cells *numbers = NULL;
    FIRN_TRY(firn_cells_create(type, table->row_count, &numbers, err));
    firn_status status = FIRN_OK;
    for (int64_t row = 0; row < table->row_count && status == FIRN_OK; row++)
        status =
            type == FIRN_STAR_REAL
                ? firn_table_get_real(table, column->label, row, &numbers->reals[row], err)
                : firn_table_get_integer(table, column->label, row, &numbers->integers[row], err);
    firn_cells_release(status == FIRN_OK ? column->cells : numbers);
    if (status == FIRN_OK)
        column->cells = numbers;
    return status;
}

/* The cells of a label, appended if absent, for this table alone to change. */
static firn_status own_cells(firn_table *table, const char *label, firn_star_type type,
                             firn_cells **cells, firn_error *err)
{
    int index = firn_table_find(table, label);
    if (index < 0) {
        index = table->column_count;
        FIRN_TRY(firn_table_append_column(table, label, type, err));
    }
    firn_column *column = &table->columns[index];
    if (needs_conversion(column, type))
        FIRN_TRY(convert_column(table, column, type, err));
    else if (column->cells->owners > 1)
        FIRN_TRY(replace_cells(&column->cells, NULL, table->row_count, err));
    column->keeps_digits = false;
    *cells = column->cells;
    return FIRN_OK;
}

firn_status firn_table_edit_integers(firn_table *table, const char *label, int64_t **values,
                                     firn_error *err)
{
    firn_cells *cells = NULL;
    FIRN_TRY(own_cells(table, label, FIRN_STAR_INTEGER, &cells, err));
    assert(cells->type == FIRN_STAR_INTEGER);
    *values = cells->integers;
    return FIRN_OK;
}

firn_status firn_table_edit_reals(firn_table *table, const char *label, double **values,
                                  firn_error *err)
{
    firn_cells *cells = NULL;
    FIRN_TRY(own_cells(table, label, FIRN_STAR_REAL, &cells, err));
    assert(cells->type == FIRN_STAR_REAL);
    *values = cells->reals;
    return FIRN_OK;
}

void firn_table_keep_digits(firn_table *table, const char *label)
{
    int index = table ? firn_table_find(table, label) : -1;
    if (index >= 0)
        table->columns[index].keeps_digits = true;
}

void firn_table_keep_undefined(firn_table *table, const char *label)
{
    const double *values = firn_table_reals(table, label);
    bool finite = true;
    for (int64_t row = 0; values && row < table->row_count; row++)
        finite &= isfinite(values[row]) != 0;
    if (!finite)
        firn_table_keep_digits(table, label);
}

void firn_table_remove(firn_table *table, const char *label)
{
    int index = firn_table_find(table, label);
    if (index < 0)
        return;
    firn_column *column = &table->columns[index];
    free(column->label);
    firn_cells_release(column->cells);
    memmove(column, column + 1, (size_t)(--table->column_count - index) * sizeof *column);
}

firn_status firn_table_rename_column(firn_table *table, const char *label, const char *new_label,
                                     firn_error *err)
{
    int index = firn_table_find(table, label);
    if (index < 0)
        return firn_fail(err, FIRN_BAD_INPUT, "block data_%s lacks _%s", table->name, label);
    if (firn_table_has(table, new_label))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "block data_%s has both _%s and _%s; remove one of them", table->name,
                         label, new_label);
    return label_column(&table->columns[index], new_label, err);
}

firn_status firn_table_rename(firn_table *table, const char *name, firn_error *err)
{
    return replace_string(&table->name, name, err);
}

firn_status firn_table_select_rows(firn_table *table, const int64_t *rows, int64_t count,
                                   firn_error *err)
{
    bool unchanged = count == table->row_count;
    for (int64_t i = 0; i < count; i++) {
        assert(rows[i] >= 0 && rows[i] < table->row_count);
        unchanged = unchanged && rows[i] == i;
    }
    table->is_loop = true;
    if (unchanged)
        return FIRN_OK;
    for (int i = 0; i < table->column_count; i++)
        FIRN_TRY(replace_cells(&table->columns[i].cells, rows, count, err));
    if (table->lines)
        FIRN_TRY(replace_cells(&table->lines, rows, count, err));
    table->row_count = count;
    return FIRN_OK;
}

static firn_status append_cells(firn_column *column, int64_t count, const firn_cells *more,
                                int64_t more_count, firn_error *err)
{
    if (column->cells->owners > 1)
        FIRN_TRY(replace_cells(&column->cells, NULL, count, err));
    firn_cells *cells = column->cells;
    assert(cells->type == more->type);
    FIRN_TRY(firn_cells_resize(cells, count + more_count, err));
    return firn_cells_copy(more, NULL, more_count, cells, count, err);
}

firn_status firn_table_append_rows(firn_table *table, const firn_table *more, firn_error *err)
{
    for (int i = 0; i < table->column_count; i++) {
        firn_column *column = &table->columns[i];
        int place = firn_table_find(more, column->label);
        assert(place >= 0);
        column->keeps_digits = column->keeps_digits || more->columns[place].keeps_digits;
        column->may_be_undefined |= more->columns[place].may_be_undefined;
        FIRN_TRY(append_cells(column, table->row_count, more->columns[place].cells, more->row_count,
                              err));
    }
    firn_cells_release(table->lines);
    table->lines = NULL;
    table->row_count += more->row_count;
    table->is_loop = true;
    return FIRN_OK;
}

static void remember_failure(firn_table *table, firn_status status, const char *cause)
{
    table->failure = status;
    snprintf(table->cause, sizeof table->cause, "%.*s", (int)sizeof table->cause - 1, cause);
}

/* NULL after a failure, which the table remembers. */
static firn_cells *cells_to_set(firn_table *table, const char *label, int64_t row,
                                firn_star_type type)
{
    if (!table || table->failure != FIRN_OK)
        return NULL;
    assert(row >= 0 && row < table->row_count);
    firn_error err;
    firn_cells *cells = NULL;
    firn_status status = own_cells(table, label, type, &cells, &err);
    if (status != FIRN_OK)
        remember_failure(table, status, err.message);
    return cells;
}

void firn_table_set_integer(firn_table *table, const char *label, int64_t row, int64_t value)
{
    firn_cells *cells = cells_to_set(table, label, row, FIRN_STAR_INTEGER);
    if (!cells)
        return;
    assert(cells->type != FIRN_STAR_TEXT);
    if (cells->type == FIRN_STAR_INTEGER)
        cells->integers[row] = value;
    else
        cells->reals[row] = (double)value;
}

void firn_table_set_real(firn_table *table, const char *label, int64_t row, double value)
{
    firn_cells *cells = cells_to_set(table, label, row, FIRN_STAR_REAL);
    if (!cells)
        return;
    assert(cells->type == FIRN_STAR_REAL);
    cells->reals[row] = value;
}

void firn_table_set_text(firn_table *table, const char *label, int64_t row, const char *value)
{
    firn_cells *cells = cells_to_set(table, label, row, FIRN_STAR_TEXT);
    if (!cells)
        return;
    assert(cells->type == FIRN_STAR_TEXT);
    if (!firn_cells_set_text(cells, row, value, strlen(value)))
        remember_failure(table, FIRN_NO_MEMORY, "out of memory");
}

void firn_table_put_integer(firn_table *table, const char *label, int64_t value)
{
    firn_table_set_integer(table, label, 0, value);
}

void firn_table_put_real(firn_table *table, const char *label, double value)
{
    firn_table_set_real(table, label, 0, value);
}

void firn_table_put_text(firn_table *table, const char *label, const char *value)
{
    firn_table_set_text(table, label, 0, value ? value : "None");
}

firn_status firn_table_check(const firn_table *table, firn_error *err)
{
    if (!table)
        return firn_fail(err, FIRN_NO_MEMORY, "out of memory while building a STAR table");
    if (table->failure != FIRN_OK)
        return firn_fail(err, table->failure, "building a STAR table: %s", table->cause);
    return FIRN_OK;
}
