/* The STAR file that lists micrographs. One without an optics table is converted. */
#ifndef FIRN_TOOLS_EXTRACT_MICROGRAPHS_H
#define FIRN_TOOLS_EXTRACT_MICROGRAPHS_H

#include "io/particles/key_set.h"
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
    firn_key_set bare_names; /* the stems without their folders */
    int *bare_rows;          /* for each of those; -1 if several micrographs have it */
    int bare_count;
} firn_micrographs;

/* Borrows the path. The caller releases *out, also after a failure. */
FIRN_NODISCARD firn_status firn_micrographs_read(const char *path, firn_micrographs *out,
                                                 firn_error *err);

void firn_micrographs_release(firn_micrographs *micrographs); /* accepts {0} */

const char *firn_micrograph_name(const firn_micrographs *micrographs, int row);
double firn_micrograph_pixel_angstrom(const firn_micrographs *micrographs, int row);

/* Whether another file means this micrograph by a name: they have the same stem, or the name has no
 * folder, as Topaz's, or it is that of a link which cryoSPARC made, and the rest is the same. */
bool firn_micrograph_is_named(const firn_micrographs *micrographs, int row, const char *name);

/* The row of the micrograph that is meant in that way, or -1. Fails if several are. */
FIRN_NODISCARD firn_status firn_micrographs_find(firn_micrographs *micrographs, const char *name,
                                                 int *row, firn_error *err);

#endif
