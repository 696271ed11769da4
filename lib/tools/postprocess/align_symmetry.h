/* What firn_align_symmetry does, from its files to the aligned map's. */
#ifndef FIRN_TOOLS_POSTPROCESS_ALIGN_SYMMETRY_H
#define FIRN_TOOLS_POSTPROCESS_ALIGN_SYMMETRY_H

#include "tools/program/program.h"

/* Sizes in angstrom that are not positive count as not given. */
typedef struct {
    firn_common_args common;
    const char *input_path; /* a map, or a model file */
    const char *output_path, *symmetry;
    bool selects_largest_class, selects_finest_class; /* otherwise the most symmetric one */
    bool symmetrises, forces_symmetry, only_about_z, keeps_centre;
    double pixel_angstrom, finest_angstrom, first_step_deg;
    int working_box_px, trial_count;
} firn_align_settings;

extern const firn_program firn_align_symmetry_program;

#endif
