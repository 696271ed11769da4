/* What firn_postprocess does, from two half maps to its files. */
#ifndef FIRN_TOOLS_POSTPROCESS_POSTPROCESS_H
#define FIRN_TOOLS_POSTPROCESS_POSTPROCESS_H

#include "parallel/team.h"

/* Lengths in angstrom. A radius or an edge that is negative follows from the spacing. */
typedef struct {
    bool enabled;
    double spacing, radius, edge, randomise_from, coarsest;
} firn_local_settings;

/* Sizes and masses that are not positive count as not given, unless said otherwise. */
typedef struct {
    int argument_count;
    char *const *arguments; /* with the program's name first */

    const char *half_paths[2]; /* the second may be NULL */
    const char *output_root, *mask_path, *mtf_path;
    double pixel_angstrom, mtf_pixel_angstrom, mass_kilodalton;
    bool writes_halves, forces_mask, trusts_halves, interpolates;

    double randomise_below_fsc, randomise_from_angstrom;
    int seed; /* negative: from the clock */

    bool fits_b_factor, skips_weighting;
    double fit_coarsest_angstrom, fit_finest_angstrom, b_angstrom2;
    double lowpass_angstrom; /* negative: the resolution found */
    int edge_shells;

    firn_local_settings local;
} firn_postprocess_settings;

/* Collective. The ranks share the spheres of local resolution; the leader does all else. */
FIRN_NODISCARD firn_status firn_postprocess(const firn_postprocess_settings *settings,
                                            firn_team *team, firn_error *err);

#endif
