/* Forgiving look-ups in STAR tables of any version. Each accepts a table that is NULL. */
#ifndef FIRN_REPORT_COLUMNS_H
#define FIRN_REPORT_COLUMNS_H

#include <math.h>

#include "star/star.h"

static inline int64_t firn_rows_of(const firn_table *table)
{
    return table ? firn_table_row_count(table) : 0;
}

/* NAN if it is absent. */
static inline double firn_number_of(const firn_table *table, const char *label, int64_t row)
{
    int column = row < firn_rows_of(table) ? firn_table_find(table, label) : -1;
    if (column < 0)
        return NAN;
    if (firn_table_type(table, column) == FIRN_STAR_INTEGER)
        return (double)firn_table_integers(table, label)[row];
    firn_error err;
    double value = NAN;
    return firn_table_get_real(table, label, row, &value, &err) == FIRN_OK ? value : NAN;
}

/* "" if it is absent. */
static inline const char *firn_text_of(const firn_table *table, const char *label, int64_t row)
{
    const char *const *texts = row < firn_rows_of(table) ? firn_table_texts(table, label) : NULL;
    return texts ? texts[row] : "";
}

/* Of a row of data_model_classes. */
static inline bool firn_class_is_junk(const firn_table *classes, int64_t row)
{
    return firn_number_of(classes, "firnIsJunk", row) > 0;
}

#endif
