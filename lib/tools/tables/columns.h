/* Changing the columns of a sheet. A label that only its optics table has is changed there. */
#ifndef FIRN_TOOLS_TABLES_COLUMNS_H
#define FIRN_TOOLS_TABLES_COLUMNS_H

#include "tools/tables/sheet.h"

FIRN_NODISCARD firn_status firn_column_require(const firn_sheet *sheet, const char *label,
                                               firn_error *err);

/* Gives every row a value, which must suit the label. Adds the column if it is absent. */
FIRN_NODISCARD firn_status firn_column_fill(firn_sheet *sheet, const char *label, const char *value,
                                            firn_error *err);

/* The same with the values of another column of the sheet's table. */
FIRN_NODISCARD firn_status firn_column_copy(firn_sheet *sheet, const char *label,
                                            const char *source_label, firn_error *err);

/* value * factor + addend. A column of integers keeps the whole part. */
FIRN_NODISCARD firn_status firn_column_scale(firn_sheet *sheet, const char *label, double factor,
                                             double addend, firn_error *err);

FIRN_NODISCARD firn_status firn_column_remove(firn_sheet *sheet, const char *label,
                                              firn_error *err);

#endif
