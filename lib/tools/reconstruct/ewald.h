/* Correction for the curvature of the Ewald sphere by single-sideband processing (Russo and
 * Henderson 2018, Ultramicroscopy 187, 26).
 *
 * Defocus moves a particle's two sidebands apart. A complex CTF brings one of them back, a mask
 * removes the other, and each is inserted on its own side of the central slice. */
#ifndef FIRN_TOOLS_RECONSTRUCT_EWALD_H
#define FIRN_TOOLS_RECONSTRUCT_EWALD_H

#include "cpu/spreading.h"
#include "tools/reconstruct/bench.h"

typedef struct {
    double mask_diameter_angstrom;
    int mask_edge_px, sector_count;
    bool reversed, skip_mask, skip_weighting;
} firn_ewald_options;

typedef struct firn_ewald firn_ewald;

/* Borrows both. The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_ewald_create(const firn_views *views,
                                             const firn_ewald_options *options, firn_ewald **out,
                                             firn_error *err);

void firn_ewald_free(firn_ewald *ewald); /* accepts NULL */

/* Makes ready for the particles of one geometry. */
FIRN_NODISCARD firn_status firn_ewald_begin(firn_ewald *ewald, int geometry, firn_error *err);

/* Takes the image's plain transform in bench->spectrum, and fills in the terms and the curvature of
 * both sidebands. Any thread may call it. */
void firn_ewald_split(const firn_ewald *ewald, int64_t id, float weight, firn_bench *bench,
                      firn_slice_terms sidebands[2]);

#endif
