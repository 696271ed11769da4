/* Choosing rows of sheets. Marks have an entry for each row, and start as false. */
#ifndef FIRN_TOOLS_TABLES_ROWS_H
#define FIRN_TOOLS_TABLES_ROWS_H

#include "tools/tables/sheet.h"

/* The ends are included; nan and inf lie in no range. */
FIRN_NODISCARD firn_status firn_mark_range(const firn_sheet *sheet, const char *label,
                                           double lowest, double highest, bool *marks,
                                           firn_error *err);

FIRN_NODISCARD firn_status firn_mark_substring(const firn_sheet *sheet, const char *label,
                                               const char *part, bool *marks, firn_error *err);

/* The particles that have a later one of their micrograph within a distance, once both are shifted
 * to their origins. Coordinates are in pixels of micrograph_pixel_angstrom or, if that is not
 * positive, in those of the first optics group's micrographs or else images. */
FIRN_NODISCARD firn_status firn_mark_duplicates(const firn_sheet *sheet, double distance_angstrom,
                                                double micrograph_pixel_angstrom, bool *marks,
                                                firn_error *err);

/* In each of two sheets, the rows that have a match in the other. One label of text must be equal;
 * up to three of numbers, ending at the first NULL, form points within a distance. */
FIRN_NODISCARD firn_status firn_mark_matches(const firn_sheet sheets[2],
                                             const char *const labels[3], double distance,
                                             bool *const marks[2], firn_error *err);

/* The images whose mean or deviation is not finite, or lies more than so many standard deviations
 * from that of the others. The label names images of stacks, or whole MRC or TIFF files. */
FIRN_NODISCARD firn_status firn_mark_outliers(const firn_sheet *sheet, const char *label,
                                              double deviations, bool *marks, firn_error *err);

#endif
