/* Where the particles of each micrograph come from: a file of picks, or the rows of one table
 * for all, such as an earlier particle file. Every rank holds the same. */
#ifndef FIRN_TOOLS_EXTRACT_PICKS_H
#define FIRN_TOOLS_EXTRACT_PICKS_H

#include "base/buffer.h"
#include "io/particles/particles.h"
#include "tools/extract/micrographs.h"
#include "tools/extract/settings.h"

typedef struct {
    const firn_extract_settings *settings;
    firn_micrographs micrographs;
    firn_table *optics; /* of the new particles */
    bool keeps_optics;  /* its groups are those of the old particles, not of the micrographs */

    char **paths; /* of each micrograph's picks; NULL where there is no file */

    /* The one table, if any. Micrograph m has the rows rows[starts[m]] to rows[starts[m + 1] - 1].
     */
    firn_table *table;
    const char *table_path;
    firn_particles *particles; /* the same rows, in a re-extraction */
    int64_t *rows, *starts;
    firn_pool pool;
} firn_picks;

/* Borrows the settings. The caller releases *picks, also after a failure. */
FIRN_NODISCARD firn_status firn_picks_open(const firn_extract_settings *settings, firn_picks *picks,
                                           firn_error *err);

void firn_picks_release(firn_picks *picks); /* accepts {0} */

/* A micrograph's particles, with their final coordinates, or NULL if it has no file of picks. The
 * caller frees *out, also after a failure. */
FIRN_NODISCARD firn_status firn_picks_of(const firn_picks *picks, int micrograph, firn_table **out,
                                         firn_error *err);

/* For a re-extraction: loads settings->particles_path, which needs only a micrograph, x and y in
 * each row. Origins count from the coordinates, also after a subtraction. *has_optics says whether
 * the file describes the microscope as fully as the micrographs do. The caller frees *out, also
 * after a failure. */
FIRN_NODISCARD firn_status firn_old_particles_load(const firn_extract_settings *settings,
                                                   const firn_micrographs *micrographs,
                                                   firn_particles **out, bool *has_optics,
                                                   firn_error *err);

#endif
