/* The distribution of a column's values. */
#ifndef FIRN_TOOLS_TABLES_HISTOGRAM_H
#define FIRN_TOOLS_TABLES_HISTOGRAM_H

#include "tools/tables/output.h"

enum { FIRN_MOST_BINS = 5000 };

typedef struct {
    int bin_count;          /* if not positive, by the rule of Freedman and Diaconis */
    double lowest, highest; /* if infinite, those of the values */
    bool in_percent, cumulative;
} firn_histogram;

/* Logs the quartiles and the bins, and draws them in a file named like the output, with ".eps". */
FIRN_NODISCARD firn_status firn_sheet_histogram(const firn_sheet *sheet, const char *label,
                                                firn_histogram histogram,
                                                const firn_sheet_output *output, firn_error *err);

#endif
