/* cryoSPARC's particles as a STAR document. docs/tables.md lists what is converted. */
#ifndef FIRN_TOOLS_TABLES_CRYOSPARC_H
#define FIRN_TOOLS_TABLES_CRYOSPARC_H

#include "star/star.h"

/* The first path gives the particles, in their order; the others are its passthrough files. Warns
 * of what it leaves out. Errors name the file. The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_cryosparc_read(const char *const *paths, int path_count,
                                               firn_star **out, firn_error *err);

#endif
