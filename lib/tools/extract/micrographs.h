/* The STAR file that lists micrographs. One without an optics table is converted. */
#ifndef FIRN_TOOLS_EXTRACT_MICROGRAPHS_H
#define FIRN_TOOLS_EXTRACT_MICROGRAPHS_H

#include "io/key_set.h"
#include "star/star.h"

typedef struct {
    const char *path;
    firn_star *document;
    firn_table *optics; /* has rlnMicrographPixelSize; its groups are numbered from 1 */
    firn_table *table;  /* has rlnMicrographName and rlnOpticsGroup */
    int count;
    /* Each micrograph's name without its job folder and extension; numbered like the rows. The
     * outputs are named after it, and other files refer to the micrograph by it. */
    firn_key_set stems;
} firn_micrographs;

/* Borrows the path. The caller releases *out, also after a failure. */
FIRN_NODISCARD firn_status firn_micrographs_read(const char *path, firn_micrographs *out,
                                                 firn_error *err);

void firn_micrographs_release(firn_micrographs *micrographs); /* accepts {0} */

const char *firn_micrograph_name(const firn_micrographs *micrographs, int row);
double firn_micrograph_pixel_angstrom(const firn_micrographs *micrographs, int row);

/* The row of the micrograph that has the stem of this name, or -1. */
FIRN_NODISCARD firn_status firn_micrographs_find(firn_micrographs *micrographs, const char *name,
                                                 int *row, firn_error *err);

#endif
