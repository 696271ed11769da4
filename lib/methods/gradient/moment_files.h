/* The moments of a gradient optimisation in MRC files.
 *
 * As in RELION, a moment is a half transform of the padded side n, with real and imaginary parts in
 * turn: n / 2 + 1 pairs from x = 0 in a row, and y and z from -n / 2. With K classes, first moment
 * number c belongs to the first half of class c, and K + c to its second. */
#ifndef FIRN_METHODS_GRADIENT_MOMENT_FILES_H
#define FIRN_METHODS_GRADIENT_MOMENT_FILES_H

#include "methods/gradient/descent.h"

/* The first moments of the two halves are parts 0 and 1. */
enum { FIRN_SECOND_MOMENT = 2 };

/* Writes one part after the other, each for `count` classes. For maps both counts are 1. */
FIRN_NODISCARD firn_status firn_moments_write(const char *path, const firn_moments *moments,
                                              int count, int first_part, int part_count,
                                              double pixel_angstrom, firn_error *err);

/* Reads one part from a map or from "N@stack". The moments grow as far as the file has left its
 * starting state, on a grid that is like `kind` but for its radius. */
FIRN_NODISCARD firn_status firn_moments_read(const char *path, firn_volume_grid kind, int part,
                                             firn_moments *moments, firn_error *err);

#endif
