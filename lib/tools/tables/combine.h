/* Joining sheets end to end. */
#ifndef FIRN_TOOLS_TABLES_COMBINE_H
#define FIRN_TOOLS_TABLES_COMBINE_H

#include "tools/tables/sheet.h"

/* Leaves the rows of all in the first sheet; the others can then only be closed. Columns that some
 * lack are dropped with a warning, unless they are aberrations, which are zero where absent. Optics
 * groups are joined if their names and all their values agree. Particles of the old layout are
 * converted if others have an optics table. */
FIRN_NODISCARD firn_status firn_sheets_combine(firn_sheet *sheets, int count, firn_error *err);

/* Warns of the texts that a column has more than once. */
FIRN_NODISCARD firn_status firn_sheet_warn_of_repeats(const firn_sheet *sheet, const char *label,
                                                      firn_error *err);

#endif
