/* One map from particles whose poses are known. docs/reconstruction.md describes it. */
#ifndef FIRN_TOOLS_RECONSTRUCT_RECONSTRUCT_H
#define FIRN_TOOLS_RECONSTRUCT_RECONSTRUCT_H

#include "io/particles/particles.h"
#include "methods/helix/helix.h"
#include "parallel/team.h"
#include "tools/reconstruct/ewald.h"

typedef struct {
    const char *particles_path, *output_path, *symmetry;
    const char *fsc_path, *subtracted_path; /* or NULL */
    int half;                               /* 1 or 2; anything else for all */
    int class_number;                       /* from 1; negative for all */
    int padding, box_px;                    /* the box counts if positive */
    double pixel_angstrom, limit_angstrom;  /* these count if positive */
    firn_ctf_mode ctf_mode;
    bool weigh_by_merit, iterative_gridding, skip_bad_images;
    bool allow_opposite_contrast, keep_grey_scale;
    int asu_count;
    firn_helix helix;
    bool ewald;
    firn_ewald_options sphere;
    firn_particles_options particles; /* what the user adds to the table, or overrides */
} firn_reconstruct_options;

/* Collective. Every rank inserts a share of the particles on its device, which is not configured
 * yet, and the leader writes the map. Only the CPU can subtract or follow the Ewald sphere. */
FIRN_NODISCARD firn_status firn_reconstruct(const firn_reconstruct_options *options,
                                            firn_team *team, firn_device *device, firn_error *err);

#endif
