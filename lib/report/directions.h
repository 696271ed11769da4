/* The verdict on preferred views, and the resolution by direction, as three blocks of a STAR file:
 *
 *   views            the sampling compensation factor, the verdict as a word and as sentences, and
 *                    the resolution in the best and the worst direction
 *   directions       the resolution in evenly spread cones
 *   directional_fsc  the curves of all directions, of the best and the worst, and along x, y and z
 *
 * The verdict follows from the coverage alone, since a long particle or a helix has better and
 * worse directions whatever its views are. */
#ifndef FIRN_REPORT_DIRECTIONS_H
#define FIRN_REPORT_DIRECTIONS_H

#include "star/star.h"
#include "volume/views/cones.h"

typedef struct {
    const firn_cones *cones;
    double pixel_angstrom;
    bool masked;
    /* [shell]: the FSC that the mask alone makes, for which each curve is corrected; may be NULL.
     */
    const double *mask_fsc;

    firn_coverage coverage;
    bool from_poses; /* otherwise from the noise */
    bool helical;    /* it can then have only side views */
} firn_direction_findings;

FIRN_NODISCARD firn_status firn_directions_add_blocks(const firn_direction_findings *findings,
                                                      firn_star *star, firn_error *err);

/* Takes a document with those blocks. Strongly preferred views are a warning too. */
void firn_directions_log(const firn_star *star);

/* The verdict as "Even", "Somewhat preferred" or "Strongly preferred"; NULL if the document, which
 * may be NULL, has none. */
const char *firn_directions_verdict(const firn_star *star);

#endif
