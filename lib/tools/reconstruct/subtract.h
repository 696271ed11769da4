/* Signal subtraction (Bai et al. 2015, eLife 4, e11182). docs/reconstruction.md describes it. */
#ifndef FIRN_TOOLS_RECONSTRUCT_SUBTRACT_H
#define FIRN_TOOLS_RECONSTRUCT_SUBTRACT_H

#include "geometry/rotation.h"
#include "io/particles/particles.h"
#include "parallel/team.h"

typedef struct {
    const char *optimiser_path;
    const char *mask_path;      /* NULL to subtract the whole map */
    const char *particles_path; /* NULL for the optimiser's own */
    const char *folder;         /* with its last slash */
    bool ignore_class, float16, skip_bad_images;
    bool allow_opposite_contrast;
    bool ignore_missing_scales;
    bool centre_on_mask, centre_on_point;
    firn_vector point_px;             /* from the centre of the maps */
    int box_px;                       /* of the new images, if positive */
    firn_particles_options particles; /* what the user adds to the table, or overrides */
} firn_subtract_options;

/* Collective. Every rank writes stacks of its share of the particles, and the leader the table. */
FIRN_NODISCARD firn_status firn_subtract(const firn_subtract_options *options, firn_team *team,
                                         firn_error *err);

/* Writes original.star in the folder: the particles with their present and their original images
 * exchanged, and with the origins that fit those. Images that were moved without a record of it are
 * an error, unless keep_origins is set, which leaves all origins as they are. */
FIRN_NODISCARD firn_status firn_subtract_revert(const char *particles_path, const char *folder,
                                                bool keep_origins, firn_error *err);

#endif
