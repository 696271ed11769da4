/* What firn_postprocess does, from two half maps to its files. */
#ifndef FIRN_TOOLS_POSTPROCESS_SETTINGS_H
#define FIRN_TOOLS_POSTPROCESS_SETTINGS_H

#include "tools/program/program.h"

/* Lengths in angstrom. A radius or an edge that is negative follows from the spacing. */
typedef struct {
    bool enabled;
    double spacing, radius, edge, randomise_from, coarsest;
} firn_local_settings;

/* Sizes and masses that are not positive count as not given, unless said otherwise. */
typedef struct {
    firn_common_args common;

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

/* The ranks share the spheres of local resolution; the leader does all else. */
extern const firn_program firn_postprocess_program;

#endif
