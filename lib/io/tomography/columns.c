#include "io/tomography/columns.h"

#include <inttypes.h>
#include <string.h>

#include "base/offenders.h"

static double value_at(const firn_table *table, const firn_number_column *column, int64_t row)
{
    int place = firn_table_find(table, column->label);
    if (place < 0)
        return column->fallback;
    return firn_table_type(table, place) == FIRN_STAR_REAL
               ? firn_table_reals(table, column->label)[row]
               : firn_star_integer_as_real(firn_table_integers(table, column->label)[row]);
}

firn_status firn_number_columns_check(const firn_table *table, const firn_number_column *columns,
                                      int count, firn_error *err)
{
    firn_offenders offenders = {0};
    for (int c = 0; c < count; c++)
        if (isnan(columns[c].fallback) && !firn_table_has(table, columns[c].label))
            firn_offenders_add(&offenders, "%s", columns[c].label);
    FIRN_TRY(firn_offenders_report(&offenders, err, "block data_%s lacks columns that are needed",
                                   firn_table_name(table)));
    for (const firn_number_column *column = columns; column < columns + count; column++) {
        int64_t rows = firn_table_has(table, column->label) ? firn_table_row_count(table) : 0;
        for (int64_t row = 0; row < rows; row++) {
            double value = value_at(table, column, row);
            if (!(value >= column->lowest && value <= column->highest))
                firn_offenders_add(&offenders, "line %" PRId64 ": %s is %g, outside %g to %g",
                                   firn_table_line(table, row), column->label, value,
                                   column->lowest, column->highest);
        }
    }
    return firn_offenders_report(&offenders, err, "rows have impossible values; correct them");
}

void firn_number_columns_read(const firn_table *table, const firn_number_column *columns, int count,
                              int64_t row, double *values)
{
    for (int c = 0; c < count; c++)
        values[c] = value_at(table, &columns[c], row);
}

firn_status firn_copy_cell(const firn_table *table, const char *label, int64_t row, firn_pool *pool,
                           const char **out, firn_error *err)
{
    const char *const *texts = firn_table_texts(table, label);
    char *copy = NULL;
    if (!texts)
        return FIRN_OK;
    size_t bytes = strlen(texts[row]) + 1;
    FIRN_TRY(FIRN_TAKE(pool, copy, (int64_t)bytes, err));
    *out = memcpy(copy, texts[row], bytes);
    return FIRN_OK;
}
