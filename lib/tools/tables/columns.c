#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/number.h"
#include "tools/tables/operations.h"

#define LARGEST_EXACT_INTEGER 9007199254740992.0

/* The file as seen by a label. It borrows everything. */
static firn_table_file view_for(const firn_table_file *file, const char *label)
{
    firn_table_file view = *file;
    if (file->optics && !firn_table_has(file->table, label) &&
        firn_table_has(file->optics, label)) {
        firn_log_note("%s is a column of the optics table, and is changed there", label);
        view.table = file->optics;
    }
    return view;
}

firn_status firn_column_require(const firn_table_file *file, const char *label, firn_error *err)
{
    return file->optics && firn_table_has(file->optics, label)
               ? FIRN_OK
               : firn_input_require(file, label, err);
}

static firn_star_type type_of(const char *label, firn_star_type otherwise)
{
    const firn_label *known = firn_label_find(label);
    return known ? known->type : otherwise;
}

/* The setters add a column only through a row. */
static firn_status require_rows(const firn_table_file *file, firn_error *err)
{
    if (firn_table_row_count(file->table) > 0)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT, "'%s': block data_%s has no rows", file->path,
                     firn_table_name(file->table));
}

firn_status firn_column_fill(firn_table_file *file, const char *label, const char *value,
                             firn_error *err)
{
    firn_table_file view = view_for(file, label);
    FIRN_TRY(require_rows(&view, err));
    firn_star_type type = type_of(label, FIRN_STAR_TEXT);
    double real = 0;
    int64_t integer = 0;
    if (type == FIRN_STAR_REAL && !firn_parse_real(value, strlen(value), &real))
        return firn_fail(err, FIRN_BAD_INPUT, "%s needs a finite number, not '%s'", label, value);
    if (type == FIRN_STAR_INTEGER && !firn_parse_integer(value, strlen(value), &integer))
        return firn_fail(err, FIRN_BAD_INPUT, "%s needs a whole number, not '%s'", label, value);
    for (int64_t row = 0; row < firn_table_row_count(view.table); row++) {
        if (type == FIRN_STAR_REAL)
            firn_table_set_real(view.table, label, row, real);
        else if (type == FIRN_STAR_INTEGER)
            firn_table_set_integer(view.table, label, row, integer);
        else
            firn_table_set_text(view.table, label, row, value);
    }
    firn_table_keep_digits(view.table, label);
    return firn_table_check(view.table, err);
}

static firn_status store_integers(const firn_table_file *file, const char *label,
                                  const double *values, firn_error *err)
{
    int64_t *integers = NULL, cut_count = 0;
    FIRN_TRY(firn_table_edit_integers(file->table, label, &integers, err));
    for (int64_t row = 0; row < firn_table_row_count(file->table); row++) {
        if (!(fabs(values[row]) < LARGEST_EXACT_INTEGER))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s', line %" PRId64 ": %s would be %g, which it cannot hold",
                             file->path, firn_table_line(file->table, row), label, values[row]);
        integers[row] = (int64_t)values[row];
        cut_count += (double)integers[row] != values[row];
    }
    if (cut_count > 0)
        firn_log_warning("%s holds whole numbers, so %" PRId64 " values lose their fractions",
                         label, cut_count);
    return FIRN_OK;
}

/* An unknown label takes the given type. */
static firn_status store_numbers(const firn_table_file *file, const char *label,
                                 firn_star_type type, const double *values, firn_error *err)
{
    type = type_of(label, type);
    if (type == FIRN_STAR_TEXT)
        return firn_fail(err, FIRN_BAD_INPUT, "%s holds text, not numbers", label);
    if (type == FIRN_STAR_INTEGER)
        return store_integers(file, label, values, err);
    double *reals = NULL;
    FIRN_TRY(firn_table_edit_reals(file->table, label, &reals, err));
    memcpy(reals, values, (size_t)firn_table_row_count(file->table) * sizeof *reals);
    return FIRN_OK;
}

firn_status firn_column_copy(firn_table_file *file, const char *label, const char *source_label,
                             firn_error *err)
{
    firn_table *table = file->table;
    FIRN_TRY(firn_input_require(file, source_label, err));
    FIRN_TRY(require_rows(file, err));
    if (firn_table_find(table, label) == firn_table_find(table, source_label))
        return FIRN_OK;
    firn_star_type type = firn_table_type(table, firn_table_find(table, source_label));
    if (type == FIRN_STAR_TEXT && type_of(label, type) == type) {
        const char *const *texts = firn_table_texts(table, source_label);
        for (int64_t row = 0; row < firn_table_row_count(table); row++)
            firn_table_set_text(table, label, row, texts[row]);
        return firn_table_check(table, err);
    }
    double *values = NULL;
    firn_status status = firn_input_numbers(file, source_label, &values, err);
    if (!firn_label_find(label)) /* it may hold text that is no number */
        firn_table_remove(table, label);
    if (status == FIRN_OK)
        status = store_numbers(file, label, type, values, err);
    firn_table_keep_digits(table, label);
    free(values);
    return status;
}

firn_status firn_column_scale(firn_table_file *file, const char *label, double factor,
                              double addend, firn_error *err)
{
    firn_table_file view = view_for(file, label);
    double *values = NULL;
    firn_status status = firn_input_numbers(&view, label, &values, err);
    for (int64_t row = 0; status == FIRN_OK && row < firn_table_row_count(view.table); row++)
        values[row] = values[row] * factor + addend;
    if (status == FIRN_OK)
        status = store_numbers(&view, label, FIRN_STAR_REAL, values, err);
    free(values);
    return status;
}

firn_status firn_column_remove(firn_table_file *file, const char *label, firn_error *err)
{
    firn_table_file view = view_for(file, label);
    FIRN_TRY(firn_input_require(&view, label, err));
    firn_table_remove(view.table, label);
    return FIRN_OK;
}
