/* What a micrograph's stack was made from, kept as a comment in its STAR file, so that
 * --only_do_unfinished keeps only what this run would make too. */
#ifndef FIRN_TOOLS_EXTRACT_STAMP_H
#define FIRN_TOOLS_EXTRACT_STAMP_H

#include "tools/extract/picks.h"

typedef struct {
    char text[96];
} firn_stamp;

/* A checksum of the settings, the picks and the micrograph's row, and then the size and date of the
 * micrograph's file. If that file is gone, the stamp ends before them, and so fits any. */
FIRN_NODISCARD firn_status firn_stamp_make(const firn_picks *picks, int micrograph,
                                           const firn_table *rows, const char *stack_path,
                                           firn_stamp *stamp, firn_error *err);

bool firn_stamp_is_in(const firn_stamp *stamp, const char *star_path);

#endif
