/* Files of picks, as tables with rlnCoordinateX and rlnCoordinateY in pixels of the micrograph.
 *
 * A STAR file, RELION's or crYOLO's, is known by its content. Other files are plain tables: of
 * corners and sizes if named ".box" or ".cbox", and otherwise of centres. docs/images.md has the
 * rules. */
#ifndef FIRN_TOOLS_EXTRACT_COORDINATES_H
#define FIRN_TOOLS_EXTRACT_COORDINATES_H

#include "star/table.h"
#include "tools/extract/settings.h"

/* With helix->enabled the rows are segments, with their filament, priors and track length. The
 * table may have no rows. Coordinates are finite. A picker's score becomes
 * rlnAutopickFigureOfMerit, and its name for the image rlnMicrographName. The caller owns *out,
 * which is NULL on failure. Errors name the file. */
FIRN_NODISCARD firn_status firn_coordinates_read(const char *path,
                                                 const firn_filament_settings *helix,
                                                 double pixel_angstrom, firn_table **out,
                                                 firn_error *err);

/* Whether a file is to be read as STAR; also if it cannot be read at all. */
bool firn_coordinates_are_star(const char *path);

#endif
