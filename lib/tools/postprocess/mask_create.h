/* What firn_mask_create does, from its files to the mask's. */
#ifndef FIRN_TOOLS_POSTPROCESS_MASK_CREATE_H
#define FIRN_TOOLS_POSTPROCESS_MASK_CREATE_H

#include "geometry/rotation.h"
#include "tools/program/program.h"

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
