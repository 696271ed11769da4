/* What the programs that align maps are asked to do. */
#ifndef FIRN_TOOLS_ALIGN_SETTINGS_H
#define FIRN_TOOLS_ALIGN_SETTINGS_H

#include "tools/program/program.h"

/* ---- Aligning a map with its symmetry axes ---- */

/* Sizes in angstrom that are not positive count as not given. */
typedef struct {
    firn_common_args common;
    const char *input_path;                           /* a map, or a model file */
    const char *second_path;                          /* the other half map; may be NULL */
    const char *output_path, *symmetry;               /* "auto" for the one that the map supports */
    bool selects_largest_class, selects_finest_class; /* otherwise the most symmetric one */
    bool symmetrises, forces_symmetry, only_about_z, keeps_centre;
    double pixel_angstrom, finest_angstrom, first_step_deg;
    int working_box_px, trial_count;
} firn_align_settings;

extern const firn_command firn_align_symmetry_command;
extern const firn_program firn_align_symmetry_program;

/* ---- Aligning a map with another ---- */

/* Sizes in angstrom that are not positive count as not given. */
typedef struct {
    firn_common_args common;
    const char *map_path, *reference_path, *mask_path, *output_path;
    double pixel_angstrom, reference_pixel_angstrom, finest_angstrom;
    bool keeps_hand, local;
} firn_align_maps_settings;

extern const firn_command firn_align_maps_command;
extern const firn_program firn_align_maps_program;

#endif
