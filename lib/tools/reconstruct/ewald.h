/* Correction for the curvature of the Ewald sphere by single-sideband processing (Russo and
 * Henderson 2018, Ultramicroscopy 187, 26).
 *
 * Defocus moves a particle's two sidebands apart. A complex CTF brings one of them back, a mask
 * removes the other, and each is inserted on its own side of the central slice. */
#ifndef FIRN_TOOLS_RECONSTRUCT_EWALD_H
#define FIRN_TOOLS_RECONSTRUCT_EWALD_H

#include "cpu/spreading.h"
#include "tools/reconstruct/prediction.h"

typedef struct {
    double mask_diameter_angstrom;
    int mask_edge_px, sector_count;
    bool reversed, skip_mask, skip_weighting;
} firn_ewald_options;

/* Starts with the views and the options alone. The caller releases the pool. */
typedef struct {
    const firn_views *views;
    firn_ewald_options options;

    const firn_fft *fft; /* of the geometry that the rest is for */
    firn_pool pool;
    firn_plane whole;        /* every pixel of the half transform, in its order */
    const firn_plane *plane; /* those that are inserted */
    float *mask;
    double outside_area;
    int32_t *sector;        /* by pixel of the plane */
    firn_complex *centring; /* the same; with the scale of all the transforms */
} firn_ewald;

/* Makes ready for the particles of one geometry. */
FIRN_NODISCARD firn_status firn_ewald_begin(firn_ewald *ewald, int geometry, firn_error *err);

/* Takes the image's plain transform in scratch->spectrum, and fills in the terms and the curvature
 * of both sidebands. Any thread may call it. */
void firn_ewald_split(const firn_ewald *ewald, int64_t id, float weight,
                      firn_thread_scratch *scratch, firn_slice_terms sidebands[2]);

#endif
