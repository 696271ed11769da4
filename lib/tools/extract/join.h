/* The STAR files of a whole extraction, from those of its micrographs. */
#ifndef FIRN_TOOLS_EXTRACT_JOIN_H
#define FIRN_TOOLS_EXTRACT_JOIN_H

#include "tools/extract/picks.h"

/* Writes the particle file and the list of picks, as far as the settings name them. counts gives
 * the particles of each micrograph, not all 0. Columns that only some micrographs have are left
 * out, with a warning. */
FIRN_NODISCARD firn_status firn_extract_join(const firn_picks *picks, const double *counts,
                                             firn_error *err);

#endif
