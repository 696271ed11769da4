/* The viewing directions of a search: the HEALPix pixels of one order in an asymmetric unit.
 *
 * A list is immutable, so threads may share it. Build it once for each order. */
#ifndef FIRN_GEOMETRY_DIRECTIONS_H
#define FIRN_GEOMETRY_DIRECTIONS_H

#include "geometry/orientation_math.h"
#include "geometry/symmetry.h"

/* Steps of 0.015 degrees. Pixel numbers of this order fit 32 bits. */
enum { FIRN_LARGEST_HEALPIX_ORDER = 12 };

typedef struct firn_pixel_block firn_pixel_block;

typedef struct {
    const firn_symmetry *symmetry;
    int healpix_order;
    int32_t count;
    int32_t *pixels;          /* nested numbers, ascending, which is RELION's order */
    firn_pixel_block *blocks; /* private: finds a pixel's place in the list */
} firn_directions;

/* Whether the limit below leaves out any direction. */
bool firn_tilt_is_limited(double limit_tilt_deg);

/* With |limit_tilt_deg| < 90, keeps only directions at least that far from the z axis (positive) or
 * at most that far from it (negative). An order out of range, or a list that would be empty, is an
 * error. Borrows symmetry for the life of the list. The caller owns *out, NULL on failure. */
FIRN_NODISCARD firn_status firn_directions_create(const firn_symmetry *symmetry, int healpix_order,
                                                  double limit_tilt_deg, firn_directions **out,
                                                  firn_error *err);

void firn_directions_free(firn_directions *directions); /* accepts NULL */

/* As in a sampling file: rot in (-180, 180], tilt, and a psi of 0. */
firn_euler firn_directions_angles(const firn_directions *directions, int32_t index);

/* The index of a pixel of the list's order, or -1 if it is not listed. Takes constant time. */
int32_t firn_directions_find(const firn_directions *directions, int32_t pixel);

/* How many listed pixels have a lower number; pixel may be 12 * 4^order. Takes constant time. */
int32_t firn_directions_before(const firn_directions *directions, int32_t pixel);

#endif
