/* The record of how subtractions moved a particle's image, in columns of its table.
 *
 * firnImageShiftX and Y are how far the image has moved since it was cut out, and firnMapCentreX,
 * Y and Z the point of the first map that is now its centre; all in angstrom. The same with
 * "firnOriginal" describe rlnImageOriginalName. Absent columns stand for 0. */
#ifndef FIRN_IO_PARTICLES_RECENTRING_H
#define FIRN_IO_PARTICLES_RECENTRING_H

#include "star/table.h"

/* The shift's x and y, then the centre's x, y and z. */
enum { FIRN_RECENTRING_VALUES = 5 };

bool firn_recentring_has_label(const char *label);
bool firn_recentring_is_recorded(const firn_table *table);

/* For a subtraction: the record of the present images becomes that of the original ones too. */
FIRN_NODISCARD firn_status firn_recentring_inherit(firn_table *table, firn_error *err);

/* The columns of the present or of the original images, for reading and changing. They are added if
 * absent, and valid as those of firn_table_edit_reals are. */
FIRN_NODISCARD firn_status firn_recentring_columns(firn_table *table, bool original,
                                                   double *columns[FIRN_RECENTRING_VALUES],
                                                   firn_error *err);

/* For a re-extraction: makes the origins those of boxes cut at the coordinates, for the present
 * map, and removes the record. */
FIRN_NODISCARD firn_status firn_recentring_return_to_coordinates(firn_table *table,
                                                                 firn_error *err);

#endif
