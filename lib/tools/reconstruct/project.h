/* Projections of a map. docs/reconstruction.md describes them. */
#ifndef FIRN_TOOLS_RECONSTRUCT_PROJECT_H
#define FIRN_TOOLS_RECONSTRUCT_PROJECT_H

#include "geometry/rotation.h"
#include "io/particles/particles.h"
#include "optics/ctf_math.h"
#include "parallel/team.h"

typedef struct {
    const char *map_path, *mask_path, *output;
    double pixel_angstrom, limit_angstrom; /* these count if positive */
    int padding;
    bool float16;

    /* The views: those of a file, or else so many random ones, or else this one. */
    const char *views_path;
    int random_count, seed;
    double origin_deviation_angstrom;
    firn_euler angles;
    double origin_x_px, origin_y_px;

    firn_ctf_mode ctf_mode;
    bool all_optics; /* also the slices' magnification, the odd aberrations and the MTF */
    bool squared_ctf, subtract_from_images, skip_bad_images;
    bool allow_opposite_contrast;
    double noise_deviation;           /* of white noise; 0 for none */
    const char *noise_model_path;     /* or NULL */
    firn_particles_options particles; /* what the user adds to the table, or overrides */
} firn_project_options;

/* For a team of one. */
FIRN_NODISCARD firn_status firn_project(const firn_project_options *options, firn_team *team,
                                        firn_error *err);

#endif
