/* A particle set, read from a STAR file into typed arrays.
 *
 * Rows are sorted stably by micrograph name, and a particle's id is its sorted row, in the arrays
 * and in the table alike. Files without an optics table are converted. Loading prints only notes,
 * through the log, and gives the same set in every process. */
#ifndef FIRN_IO_PARTICLES_PARTICLES_H
#define FIRN_IO_PARTICLES_PARTICLES_H

#include "base/buffer.h"
#include "optics/optics.h"
#include "star/star.h"

/* What a column of priors holds for a particle that has none. */
#define FIRN_NO_PRIOR 999.0

typedef struct {
    bool need_ctf; /* defocus, voltage, Cs and amplitude contrast must be known */
    /* For optics values that the file lacks. The pixel size and voltage count if positive, the
     * others if their flag is set. A value in the file wins, with a note if they differ. */
    double pixel_angstrom, voltage_kv;
    bool has_spherical_aberration, has_amplitude_contrast;
    double spherical_aberration_mm, amplitude_contrast;
    int box_px; /* if positive, a file without a box has this one, and no stack is asked */
    double diameter_angstrom; /* tells which picks coincide; half the box unless positive */
    bool helical;             /* the rows are segments, even without rlnHelicalTubeID */
    bool trust_defocus;       /* --trust_defocus: take defoci that look mistaken */
    bool keep_halves;         /* --keep_halves: leave copies of a particle in both half sets */
    /* For tilt stacks, which need the first. Both are borrowed, and only read while loading. */
    const char *tomograms_path, *trajectories_path;
    bool rows_only; /* tilt stacks are taken without their tomograms, and have no observations */
} firn_particles_options;

typedef struct firn_tilt_stacks firn_tilt_stacks; /* in tilt_stacks.h */

/* Every array has one entry a particle. Those marked optional are NULL without their column. */
typedef struct {
    char *path;
    firn_particles_options options;
    int64_t count;

    /* All blocks of the input in the current layout, for writing the particles out again. table is
     * the block `particles`; its rlnOpticsGroup counts from 1 in the order of the optics block. */
    firn_star *document;
    firn_table *table;

    int optics_count, geometry_count;
    firn_optics_group *optics;
    firn_geometry *geometries;   /* the distinct ones, that of optics[0] first */
    int32_t *geometry_of_optics; /* one entry an optics group */
    int64_t *optics_sizes;       /* particles in each optics group; may be 0 */
    int32_t *optics_group;       /* from 0 */

    int32_t stack_count;
    char **stack_names; /* as in the file, less a suffix such as ":mrcs" */
    int32_t *stack;
    int32_t *image_index; /* in the stack, from 0 */
    int64_t *file_order;  /* all ids, by stack and then by place in it: the fastest order to read */
    /* The lowest id that shows the same image, usually the particle's own. */
    int64_t *original;
    /* The lowest id that shows the same particle: by its image under any path, its original image,
     * or its place in a micrograph. The second ignores origins, so a refinement cannot change it.
     */
    int64_t *first_copy, *first_fixed_copy;
    int64_t copy_count; /* particles that are not their own first copy */

    /* By rlnGroupName or else by micrograph, in order of first appearance. */
    int32_t scale_group_count;
    char **scale_group_names;
    int64_t *scale_group_sizes;
    int32_t *scale_group; /* from 0 */

    firn_ctf *ctf;      /* zeroed unless has_ctf */
    bool has_ctf;       /* it was asked for, and the images are not marked as already corrected */
    bool phase_flipped; /* has_ctf, and the optics table has rlnCtfDataArePhaseFlipped set */

    /* 0 where the file has no such column; norm_correction is then 1. */
    double *rot_deg, *tilt_deg, *psi_deg, *origin_x_angstrom, *origin_y_angstrom;
    double *norm_correction;
    bool has_angles; /* any of the three columns is there */

    /* Optional, each on its own. NAN marks a particle without that prior. */
    double *rot_prior_deg, *tilt_prior_deg, *psi_prior_deg;
    double *origin_x_prior_angstrom, *origin_y_prior_angstrom;

    int32_t *class_number; /* optional; as in the file, from 1 */
    int32_t *half;         /* as rlnRandomSubset: 1 or 2, or 0 for none */

    /* NULL for single particles. Tilt stacks keep the order of their file, their `ctf` is zeroed,
     * and their scale groups are tomograms unless they have names. */
    firn_tilt_stacks *tilts;
    double *origin_z_angstrom;
    double *origin_z_prior_angstrom; /* optional */
    struct firn_tomograms *tomograms;

    /* The file has rlnReconstructImageName, for the last iteration of an auto-refinement. */
    bool has_reconstruct_images;

    int64_t *line; /* in the file, for messages */

    firn_pool row_arrays; /* owns all that is read from the rows */
} firn_particles;

/* Opens no stack, unless the file does not give the box or is one of WarpTools, whose defocus hand
 * is found from the images. 3D images are errors.
 * The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_particles_load(const char *path,
                                               const firn_particles_options *options,
                                               firn_particles **out, firn_error *err);

/* The same for a document in memory, which it takes over, also on failure. */
FIRN_NODISCARD firn_status firn_particles_adopt(firn_star *document, const char *path,
                                                const firn_particles_options *options,
                                                firn_particles **out, firn_error *err);

/* Whether a file of particles says that they are stacks of tilt images. */
bool firn_star_has_tilt_stacks(const firn_star *document);

void firn_particles_free(firn_particles *particles); /* accepts NULL */

/* Fills *view with the same particles, but with the stacks and images of rlnReconstructImageName.
 * It borrows all else, is only for firn_images_open, and is released also after a failure. */
FIRN_NODISCARD firn_status firn_particles_view_reconstruct_images(const firn_particles *particles,
                                                                  firn_particles *view,
                                                                  firn_error *err);

void firn_particles_release_view(firn_particles *view); /* accepts {0} */

/* Makes `half` 1 or 2 everywhere. Given halves are kept, as far as firn_particles_gather_copies
 * allows; without any, a seeded random draw decides, once for all copies of a particle. A mixture
 * and an empty half are errors. */
FIRN_NODISCARD firn_status firn_particles_split_halves(firn_particles *particles, uint32_t seed,
                                                       firn_error *err);

/* The same for the halves of a checkpoint, in which no particle may move. */
FIRN_NODISCARD firn_status firn_particles_check_halves(const firn_particles *particles,
                                                       firn_error *err);

/* For given halves that separate copies of a particle. If over 1% of the particles are divided, the
 * error gives the command that mends the file. Fewer are moved, in the table too, with a note. Rows
 * in neither half stay there. */
FIRN_NODISCARD firn_status firn_particles_gather_copies(firn_particles *particles, firn_error *err);

/* Moves the copies of however many particles, in `half` alone, and notes it. */
FIRN_NODISCARD firn_status firn_particles_mend_halves(firn_particles *particles, firn_error *err);

/* The columns that give a particle's CTF, ending with NULL. */
extern const char *const firn_ctf_labels[];

/* Whether a defocus looks like micrometres. */
bool firn_defocus_is_tiny(double u_angstrom, double v_angstrom);

/* Fails, naming --trust_defocus, if more than a few of `count` particles have such a defocus, or
 * are of a data set whose defoci are all negative. */
FIRN_NODISCARD firn_status firn_defoci_check_counts(int64_t tiny, int64_t negative, int64_t count,
                                                    firn_error *err);

/* For a refinement without CTF correction: whether the table has CTFs that were not yet applied. */
bool firn_particles_have_defoci(const firn_particles *particles);

/* For a job that starts from the given rot, tilt and psi, as far as they are `needed`. Priors stand
 * in for absent angles. Without either, and for the views of a 2D classification, the error says
 * that `purpose` needs them. */
FIRN_NODISCARD firn_status firn_particles_start_from_angles(firn_particles *particles,
                                                            const bool needed[3],
                                                            const char *purpose, firn_error *err);

/* Fails for nan in the norm corrections and the priors on origins, which every search uses, and in
 * the priors on angles if the job will come to use them. */
FIRN_NODISCARD firn_status firn_particles_require_search_values(const firn_particles *particles,
                                                                bool angle_priors, firn_error *err);

/* For a job that takes the angles for aligned ones: it needs all three, and no prior will do. */
FIRN_NODISCARD firn_status firn_particles_require_angles(const firn_particles *particles,
                                                         firn_error *err);

/* Writes the rows with drop[id] set to the STAR file list_path, unless that is NULL, and leaves
 * the set that a file without them would have given. Ids change, so close its images first. After
 * a failure the set can only be freed. */
FIRN_NODISCARD firn_status firn_particles_drop(firn_particles *particles, const bool *drop,
                                               const char *list_path, firn_error *err);

/* Lists the distinct geometries anew, after the optics groups' own have changed. */
FIRN_NODISCARD firn_status firn_particles_find_geometries(firn_particles *particles,
                                                          firn_error *err);

/* For each row of a table, the row of the optics table that its rlnOpticsGroup names. Errors do
 * not name the file. The caller frees *places, after a failure too. */
FIRN_NODISCARD firn_status firn_find_optics_rows(const firn_table *table, const firn_table *optics,
                                                 int64_t **places, firn_error *err);

static inline const firn_geometry *firn_particle_geometry(const firn_particles *particles,
                                                          int64_t id)
{
    return &particles->optics[particles->optics_group[id]].geometry;
}

#endif
