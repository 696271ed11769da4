/* The particles of a re-extraction, whose old images are never needed. */
#ifndef FIRN_TOOLS_EXTRACT_OLD_PARTICLES_H
#define FIRN_TOOLS_EXTRACT_OLD_PARTICLES_H

#include "io/particles/particles.h"
#include "tools/extract/micrographs.h"
#include "tools/extract/settings.h"

/* Loads settings->particles_path, which needs only a micrograph, x and y in each row. Origins count
 * from the coordinates, also after a subtraction. *has_optics says whether the file describes the
 * microscope as fully as the micrographs do. The caller frees *out, also after a failure. */
FIRN_NODISCARD firn_status firn_old_particles_load(const firn_extract_settings *settings,
                                                   const firn_micrographs *micrographs,
                                                   firn_particles **out, bool *has_optics,
                                                   firn_error *err);

#endif
