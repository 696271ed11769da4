/* Private to this folder: reading the columns of its tables. Errors do not name the file. */
#ifndef FIRN_IO_TOMOGRAPHY_COLUMNS_H
#define FIRN_IO_TOMOGRAPHY_COLUMNS_H

#include <math.h>

#include "base/buffer.h"
#include "star/table.h"

/* A column of numbers. It is needed if it has no fallback, which is NAN then. */
typedef struct {
    const char *label;
    double lowest, highest, fallback;
} firn_number_column;

/* Lists the needed columns that are absent, or else the values out of range. */
FIRN_NODISCARD firn_status firn_number_columns_check(const firn_table *table,
                                                     const firn_number_column *columns, int count,
                                                     firn_error *err);

/* Gives values[c] from columns[c]. */
void firn_number_columns_read(const firn_table *table, const firn_number_column *columns, int count,
                              int64_t row, double *values);

/* Copies a cell into the pool. *out stays NULL without the column. */
FIRN_NODISCARD firn_status firn_copy_cell(const firn_table *table, const char *label, int64_t row,
                                          firn_pool *pool, const char **out, firn_error *err);

#endif
