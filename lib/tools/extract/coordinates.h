/* Files of picks, as tables with rlnCoordinateX and rlnCoordinateY in pixels of the micrograph.
 *
 * The extension gives the format: ".star" is RELION's, ".box" is EMAN's (a corner and a size), and
 * any other is lines that start with x and y, below an optional heading, as Ximdisp writes. */
#ifndef FIRN_TOOLS_EXTRACT_COORDINATES_H
#define FIRN_TOOLS_EXTRACT_COORDINATES_H

#include "star/table.h"
#include "tools/extract/settings.h"

/* With helix->enabled the rows are segments, with their filament, priors and track length. The
 * table may have no rows. The caller owns *out, which is NULL on failure. Errors name the file. */
FIRN_NODISCARD firn_status firn_coordinates_read(const char *path,
                                                 const firn_filament_settings *helix,
                                                 double pixel_angstrom, firn_table **out,
                                                 firn_error *err);

#endif
