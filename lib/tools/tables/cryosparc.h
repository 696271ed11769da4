/* cryoSPARC's particles, picks or exposures as a STAR document. docs/tables.md lists what is
 * converted. */
#ifndef FIRN_TOOLS_TABLES_CRYOSPARC_H
#define FIRN_TOOLS_TABLES_CRYOSPARC_H

#include "star/star.h"

typedef struct {
    /* The rows are for micrographs that are mirrored in y, and so name no images. */
    bool upside_down;
    bool allow_dark_images, drop_aberrations;
} firn_cryosparc_options;

/* The first path gives the rows, in their order; the others are its passthrough files. Says
 * what it leaves out. Errors name the file. The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_cryosparc_read(const char *const *paths, int path_count,
                                               firn_cryosparc_options options, firn_star **out,
                                               firn_error *err);

#endif
