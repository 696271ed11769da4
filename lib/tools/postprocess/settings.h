/* What the programs that work on whole maps are asked to do. */
#ifndef FIRN_TOOLS_POSTPROCESS_SETTINGS_H
#define FIRN_TOOLS_POSTPROCESS_SETTINGS_H

#include "geometry/rotation.h"
#include "tools/program/program.h"

/* ---- Post-processing of two half maps ---- */

/* Lengths in angstrom. A radius or an edge that is negative follows from the spacing. */
typedef struct {
    bool enabled;
    double spacing, radius, edge, randomise_from, coarsest;
} firn_local_settings;

/* Each value that the command line does not give is chosen. */
typedef struct {
    bool enabled;
    double threshold, extension_px, edge_px;
} firn_auto_mask_settings;

/* Sizes and masses that are not positive count as not given, unless said otherwise. */
typedef struct {
    firn_common_args common;

    const char *half_paths[2]; /* the second may be NULL, and with a set both */
    const char *set_path;
    const char *output_root, *mask_path, *mtf_path;
    double pixel_angstrom, mtf_pixel_angstrom, mass_kilodalton;
    bool writes_halves, forces_mask, trusts_halves, interpolates;

    double randomise_below_fsc, randomise_from_angstrom;
    int seed; /* negative: from the clock */

    bool fits_b_factor, skips_weighting;
    double fit_coarsest_angstrom, fit_finest_angstrom, b_angstrom2;
    double lowpass_angstrom; /* negative: the resolution found */
    int edge_shells;

    firn_auto_mask_settings auto_mask;
    firn_local_settings local;
} firn_postprocess_settings;

extern const firn_command firn_postprocess_command;

/* The ranks share the spheres of local resolution; the leader does all else. */
extern const firn_program firn_postprocess_program;

/* ---- Making a mask ---- */

typedef enum {
    FIRN_COMBINE_AND,
    FIRN_COMBINE_OR,
    FIRN_COMBINE_AND_NOT,
    FIRN_COMBINE_OR_NOT,
    FIRN_COMBINATION_COUNT,
} firn_combination;

/* Sizes in angstrom that are not positive count as not given. */
typedef struct {
    firn_common_args common;
    const char *map_path, *output_path;
    const char *second_paths[FIRN_COMBINATION_COUNT]; /* at most one is not NULL */
    double pixel_angstrom, lowpass_angstrom, threshold, extension_px, edge_px;
    bool invert, helix;
    double helix_fraction;

    bool draws_shell; /* in place of reading a map */
    int box_px;
    double inner_radius_px, outer_radius_px;
    firn_vector centre_px;
} firn_mask_settings;

extern const firn_program firn_mask_create_program;

#endif
