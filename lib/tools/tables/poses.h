/* Changing the poses in a sheet of particles, of either layout. */
#ifndef FIRN_TOOLS_TABLES_POSES_H
#define FIRN_TOOLS_TABLES_POSES_H

#include "geometry/symmetry.h"
#include "tools/tables/sheet.h"

typedef struct {
    const char *label;
    bool in_pixels;
} firn_origin_column;

/* The column that holds the origins along an axis from 0 to 2, or that would be added for them. */
firn_origin_column firn_origin_column_of(const firn_sheet *sheet, int axis);

/* Shifts each particle so that a point of the map, in its image's pixels, comes to the centre. */
FIRN_NODISCARD firn_status firn_poses_recentre(firn_sheet *sheet, firn_vector point_px,
                                               firn_error *err);

/* Follows each row by its mates: the same image, seen through each other operator. */
FIRN_NODISCARD firn_status firn_poses_expand(firn_sheet *sheet, const firn_symmetry *symmetry,
                                             firn_error *err);

/* Places along a helix, in subunits from a segment's centre: first + i * step. */
typedef struct {
    double twist_deg, rise_angstrom;
    double first, step;
    int count;
} firn_helical_places;

/* Replaces each row by one for each place. */
FIRN_NODISCARD firn_status firn_poses_expand_helix(firn_sheet *sheet,
                                                   const firn_helical_places *places,
                                                   firn_error *err);

#endif
