/* Reconstruction, projection and signal subtraction. docs/reconstruction.md describes them. */
#ifndef FIRN_TOOLS_RECONSTRUCT_SETTINGS_H
#define FIRN_TOOLS_RECONSTRUCT_SETTINGS_H

#include "geometry/rotation.h"
#include "methods/helix/helix.h"
#include "optics/ctf_math.h"
#include "tools/program/program.h"
#include "tools/reconstruct/ewald.h"
#include "volume/resample.h"

/* ---- One map from particles whose poses are known ---- */

typedef struct {
    firn_common_args common;
    const char *particles_path, *output_path, *symmetry;
    const char *fsc_path, *subtracted_path; /* or NULL */
    int half;                               /* 1 or 2; anything else for all */
    int class_number;                       /* from 1; negative for all */
    int padding, box_px;                    /* the box counts if positive */
    double pixel_angstrom, limit_angstrom;  /* these count if positive */
    firn_ctf_mode ctf_mode;
    bool weigh_by_merit, skip_gridding, iterative_gridding, skip_bad_images;
    bool allow_opposite_contrast, keep_grey_scale;
    int asu_count;
    firn_helix helix;
    bool ewald;
    firn_ewald_options sphere;
    firn_particles_options particles; /* what the user adds to the table, or overrides */
    const char *gpu;                  /* or NULL */
} firn_reconstruct_options;

/* Every rank inserts a share of the particles on its device, and the leader writes
 * the map. Only the CPU can subtract or follow the Ewald sphere. */
extern const firn_program firn_reconstruct_program;

/* ---- Projections of a map ---- */

typedef struct {
    firn_common_args common;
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
    bool squared_ctf, add_noise, subtract_from_images, skip_bad_images;
    bool allow_opposite_contrast;
    double noise_deviation;           /* of white noise; 0 for none */
    const char *noise_model_path;     /* or NULL */
    firn_particles_options particles; /* what the user adds to the table, or overrides */
} firn_project_options;

extern const firn_program firn_project_program;

/* Lists the views of a projection as views->particles. Takes the grid in the map's header, and
 * gives the one that counts. The optics groups take that grid too, unless their own images are
 * used. */
FIRN_NODISCARD firn_status firn_project_list_views(const firn_project_options *options,
                                                   firn_map_grid *grid, firn_views *views,
                                                   firn_error *err);

/* ---- Signal subtraction (Bai et al. 2015, eLife 4, e11182) ---- */

typedef struct {
    firn_common_args common;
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
    const char *reverted_path;        /* if set, nothing is subtracted */
    bool keep_origins;
} firn_subtract_options;

/* Every rank writes stacks of its share of the particles, and the leader the table. */
extern const firn_program firn_particle_subtract_program;

/* Writes original.star in the folder: the particles with their present and their original images
 * exchanged, and with the origins that fit those. Images that were moved without a record of it are
 * an error, unless keep_origins is set, which leaves all origins as they are. */
FIRN_NODISCARD firn_status firn_subtract_revert(const char *particles_path, const char *folder,
                                                bool keep_origins, firn_error *err);

#endif
