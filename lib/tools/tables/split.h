/* Dividing a sheet among files. */
#ifndef FIRN_TOOLS_TABLES_SPLIT_H
#define FIRN_TOOLS_TABLES_SPLIT_H

#include "tools/tables/output.h"

enum { FIRN_MOST_PARTS = 100000 };

/* At least one of the counts is positive; the other then follows from the number of rows. */
typedef struct {
    int64_t part_count, part_rows;
    bool shuffled;
    uint32_t seed;
} firn_split;

/* Fills the files "_split1", "_split2"... in turn. If the output's path has a folder,
 * RELION_OUTPUT_NODES.star there lists them for RELION's pipeliner. */
FIRN_NODISCARD firn_status firn_sheet_split(const firn_sheet *sheet, firn_split split,
                                            const firn_sheet_output *output, firn_error *err);

#endif
