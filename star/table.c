/* Making and reading tables. table_edit.c changes them. */
#include "star/table.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/number.h"
#include "base/offenders.h"
#include "base/text.h"
#include "star/column.h"

firn_status firn_table_create_loop(const char *name, int64_t row_count, firn_table **out,
                                   firn_error *err)
{
    assert(row_count >= 0);
    *out = NULL;
    firn_table *table = NULL;
    FIRN_TRY(FIRN_ALLOCATE(table, 1, err));
    table->is_loop = true;
    table->row_count = row_count;
    firn_status status = firn_table_rename(table, name, err);
    if (status == FIRN_OK)
        *out = table;
    else
        firn_table_free(table);
    return status;
}

firn_status firn_table_create_pairs(const char *name, firn_table **out, firn_error *err)
{
    FIRN_TRY(firn_table_create_loop(name, 1, out, err));
    (*out)->is_loop = false;
    return FIRN_OK;
}

firn_status firn_table_copy(const firn_table *table, firn_table **out, firn_error *err)
{
    FIRN_TRY(firn_table_create_loop(table->name, table->row_count, out, err));
    firn_table *copy = *out;
    copy->is_loop = table->is_loop;
    copy->failure = table->failure;
    memcpy(copy->cause, table->cause, sizeof copy->cause);
    copy->lines = firn_cells_share(table->lines);
    firn_status status = FIRN_ALLOCATE(copy->columns, table->column_count, err);
    for (int i = 0; i < table->column_count && status == FIRN_OK; i++) {
        firn_column *column = &copy->columns[copy->column_count++];
        *column = table->columns[i];
        firn_cells_share(column->cells);
        status = firn_format(&column->label, err, "%s", table->columns[i].label);
    }
    if (status != FIRN_OK) {
        firn_table_free(copy);
        *out = NULL;
    }
    return status;
}

void firn_table_free(firn_table *table)
{
    if (!table)
        return;
    for (int i = 0; i < table->column_count; i++) {
        free(table->columns[i].label);
        firn_cells_release(table->columns[i].cells);
    }
    firn_cells_release(table->lines);
    free(table->columns);
    free(table->name);
    free(table);
}

const char *firn_table_name(const firn_table *table)
{
    return table->name;
}

bool firn_table_is_loop(const firn_table *table)
{
    return table->is_loop;
}

int64_t firn_table_row_count(const firn_table *table)
{
    return table->row_count;
}

int firn_table_column_count(const firn_table *table)
{
    return table->column_count;
}

const char *firn_table_label(const firn_table *table, int column)
{
    assert(column >= 0 && column < table->column_count);
    return table->columns[column].label;
}

firn_star_type firn_table_type(const firn_table *table, int column)
{
    assert(column >= 0 && column < table->column_count);
    return table->columns[column].cells->type;
}

int firn_table_find(const firn_table *table, const char *label)
{
    for (int i = 0; i < table->column_count; i++)
        if (strcasecmp(table->columns[i].label, label) == 0)
            return i;
    return -1;
}

bool firn_table_has(const firn_table *table, const char *label)
{
    return firn_table_find(table, label) >= 0;
}

int64_t firn_table_line(const firn_table *table, int64_t row)
{
    assert(row >= 0 && row < table->row_count);
    return table->lines ? table->lines->integers[row] : 0;
}

static const firn_cells *find_cells(const firn_table *table, const char *label, firn_star_type type)
{
    int column = firn_table_find(table, label);
    assert(column < 0 || table->columns[column].cells->type == type);
    return column < 0 ? NULL : table->columns[column].cells;
}

const int64_t *firn_table_integers(const firn_table *table, const char *label)
{
    const firn_cells *cells = find_cells(table, label, FIRN_STAR_INTEGER);
    return cells ? cells->integers : NULL;
}

const double *firn_table_reals(const firn_table *table, const char *label)
{
    const firn_cells *cells = find_cells(table, label, FIRN_STAR_REAL);
    return cells ? cells->reals : NULL;
}

const char *const *firn_table_texts(const firn_table *table, const char *label)
{
    const firn_cells *cells = find_cells(table, label, FIRN_STAR_TEXT);
    return cells ? cells->texts : NULL;
}

static double number_at(const firn_cells *cells, int64_t row)
{
    return cells->type == FIRN_STAR_REAL ? cells->reals[row]
                                         : firn_star_integer_as_real(cells->integers[row]);
}

firn_status firn_table_require_finite(const firn_table *table, const char *const *labels,
                                      const char *path, firn_error *err)
{
    firn_offenders offenders = {0};
    for (; *labels; labels++) {
        int column = firn_table_find(table, *labels);
        if (column < 0 || firn_table_type(table, column) == FIRN_STAR_TEXT)
            continue;
        const firn_cells *cells = table->columns[column].cells;
        for (int64_t row = 0; row < table->row_count; row++)
            if (!isfinite(number_at(cells, row)))
                firn_offenders_add(&offenders, "line %" PRId64 ": _%s is '%g', not a finite number",
                                   firn_table_line(table, row), *labels, number_at(cells, row));
    }
    firn_status status = firn_offenders_report(
        &offenders, err,
        "numbers that this job uses are missing; correct them, or drop their rows with "
        "firn_star_handler --select and the column's name");
    if (status != FIRN_OK && path)
        firn_error_context(err, "'%s'", path);
    return status;
}

static firn_status require_cell(const firn_table *table, const char *label, int64_t row,
                                const firn_cells **cells, firn_error *err)
{
    int column = firn_table_find(table, label);
    if (column < 0)
        return firn_fail(err, FIRN_BAD_INPUT, "block data_%s lacks _%s", table->name, label);
    if (row < 0 || row >= table->row_count)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "block data_%s has %" PRId64 " rows, but row %" PRId64 " is needed",
                         table->name, table->row_count, row + 1);
    *cells = table->columns[column].cells;
    return FIRN_OK;
}

firn_status firn_table_get_integer(const firn_table *table, const char *label, int64_t row,
                                   int64_t *value, firn_error *err)
{
    const firn_cells *cells = NULL;
    FIRN_TRY(require_cell(table, label, row, &cells, err));
    assert(cells->type != FIRN_STAR_REAL);
    if (cells->type == FIRN_STAR_INTEGER)
        *value = cells->integers[row];
    else if (!firn_parse_integer(cells->texts[row], strlen(cells->texts[row]), value))
        return firn_fail(err, FIRN_BAD_INPUT, "block data_%s: _%s is '%.60s', not a whole number",
                         table->name, label, cells->texts[row]);
    return FIRN_OK;
}

firn_status firn_table_get_real(const firn_table *table, const char *label, int64_t row,
                                double *value, firn_error *err)
{
    const firn_cells *cells = NULL;
    FIRN_TRY(require_cell(table, label, row, &cells, err));
    if (cells->type != FIRN_STAR_TEXT)
        *value = number_at(cells, row);
    else if (!firn_parse_real(cells->texts[row], strlen(cells->texts[row]), value))
        return firn_fail(err, FIRN_BAD_INPUT, "block data_%s: _%s is '%.60s', not a finite number",
                         table->name, label, cells->texts[row]);
    return FIRN_OK;
}

firn_status firn_table_get_text(const firn_table *table, const char *label, int64_t row,
                                const char **value, firn_error *err)
{
    const firn_cells *cells = NULL;
    FIRN_TRY(require_cell(table, label, row, &cells, err));
    assert(cells->type == FIRN_STAR_TEXT);
    *value = cells->texts[row];
    return FIRN_OK;
}
