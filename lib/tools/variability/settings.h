/* What firn_variability is asked to do. */
#ifndef FIRN_TOOLS_VARIABILITY_SETTINGS_H
#define FIRN_TOOLS_VARIABILITY_SETTINGS_H

#include "tools/program/program.h"

typedef struct {
    firn_common_args common;
    const char *particles_path, *output_root;
    const char *optimisation_set_path, *tomograms_path;
    const char *mask_path, *gpu; /* or NULL */
    const char *symmetry;
    int component_count, frame_count, iteration_count, random_seed;
    double resolution_angstrom, diameter_angstrom; /* 0 if not given */
    firn_particles_options particles;
    bool no_ctf, ctf_phase_flipped, ctf_intact_first_peak;
    bool resume, skip_bad_images, allow_opposite_contrast;
} firn_variability_job;

extern const firn_program firn_variability_program;

#endif
