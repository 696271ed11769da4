/* What the user asked of a refinement: RELION's command line, parsed and cross-checked.
 *
 * Settings are fixed after parsing, but for random_seed and processes_on_host. Strings
 * point into argv or at constants. A length or a resolution that was not given is 0, and a file
 * that was not given is NULL. Each field names its flag; docs/options.md describes them. */
#ifndef FIRN_JOB_SETTINGS_SETTINGS_H
#define FIRN_JOB_SETTINGS_SETTINGS_H

#include "base/error.h"
#include "base/options.h"
#include "engine/model.h"
#include "engine/options.h"
#include "io/particles/particles.h"
#include "methods/gradient/schedule.h"
#include "methods/helix/helix.h"
#include "methods/states/options.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct firn_checkpoint;
struct firn_earlier_files;

/* What the new line of a continued job changes in the checkpoint's model. */
typedef struct {
    bool steps;        /* of angles or offsets */
    bool sigmas;       /* of the angular priors */
    bool local_order;  /* --auto_local_healpix_order */
    bool sigma_offset; /* --offset */
    bool bodies;       /* --multibody_masks begins a new job from a consensus */
} firn_renewal;

typedef struct {
    firn_engine_options engine;

    /* Input, model and masks. */
    const char *particles_path;        /* --i */
    const char *optimisation_set_path; /* --ios */
    const char *tomograms_path;        /* --tomograms */
    const char *trajectories_path;     /* --trajectories */
    const char *output_root;           /* --o */
    const char *reference_path;        /* --ref: a map or images, or a STAR file of either */
    bool denovo;                       /* --denovo_3dref */
    bool no_blobs;                     /* --no_init_blobs */
    double reference_pixel_angstrom;   /* --ref_angpix; 0 to use the header's */
    bool trust_reference_size;         /* --trust_ref_size */
    int class_count;                   /* --K; a STAR file of references overrides it */
    const char *symmetry;              /* --sym, as typed; known to name a point group */
    double particle_diameter_angstrom; /* --particle_diameter; 0 for (box - edge) * pixel */
    bool allow_small_diameter;         /* --allow_small_diameter */
    const char *solvent_mask_path;     /* --solvent_mask */
    const char *solvent_mask2_path;    /* --solvent_mask2 */
    const char *lowpass_mask_path;     /* --lowpass_mask; comes with --lowpass */
    const char *local_symmetry_path;   /* --local_symmetry */
    const char *fourier_mask_path;     /* --fourier_mask */
    const char *tau_path;              /* --tau */
    bool external_reconstruct;         /* --external_reconstruct; false with --blush */
    bool blush, blush_skips_trailing;  /* --blush, --blush_skip_spectral_trailing */
    double abort_angstrom;             /* --abort_at_resolution */
    double sigma_offset_angstrom;      /* --offset */
    int noise_particle_count;          /* --nr_parts_sigma2noise, for each optics group */
    /* --random_seed. Parsing leaves -1 for "from the clock", and the program replaces that with
     * one value for all ranks, so the loop always sees 0 to INT_MAX. 0 also stops shuffling. */
    int random_seed;

    /* Continuing. The other fields then hold the checkpoint's options, overridden by the new ones,
     * particles_path names its _data.star, and reference_path is NULL. */
    const char *continue_path; /* --continue, or the optimiser file that --resume found */
    bool resume;               /* --resume */
    bool resumed;              /* it has found a checkpoint of this line */
    bool allow_changed_inputs; /* --allow_changed_inputs */
    bool force_converge;       /* --force_converge */
    bool join_halves;          /* --join_random_halves */
    const struct firn_checkpoint *checkpoint; /* NULL for a job that starts afresh */
    firn_renewal renewed;
    struct firn_earlier_files *earlier_files; /* under --o; the program sets this on the leader */

    /* --ctf, --trust_defocus, --keep_halves and the optics values, for firn_particles_load. */
    firn_particles_options particles;
    bool skip_bad_images; /* --skip_bad_images: list them in ROOT_skipped.star and go on */

    /* Corrections. */
    bool no_ctf;                  /* --no_ctf: leaving out --ctf is meant */
    bool ctf;                     /* --ctf; the next three are false without it */
    bool ctf_intact_first_peak;   /* --ctf_intact_first_peak */
    bool ctf_phase_flipped;       /* --ctf_phase_flipped */
    bool only_flip_phases;        /* --only_flip_phases */
    bool keep_grey_scale;         /* --keep_grey_scale */
    bool allow_opposite_contrast; /* --allow_opposite_contrast */
    bool dont_check_norm;         /* --dont_check_norm */

    /* Auto-refinement. The first comes only with the second. */
    bool auto_refine;            /* --auto_refine */
    bool split_halves;           /* --split_random_halves */
    double join_halves_angstrom; /* --low_resol_join_halves */
    int auto_iteration_limit;    /* --auto_iter_max */
    bool solvent_correct_fsc;    /* with halves and a solvent mask, or implied by auto_mask */
    bool nonuniform, auto_mask;  /* --nonuniform, --auto_mask */

    bool auto_classify; /* --auto_classify, which starts with a class_count of 1 */
    firn_auto_classify_options states;

    const char *bodies_path;      /* --multibody_masks; only with a checkpoint */
    bool reconstructs_subtracted; /* --reconstruct_subtracted_bodies */
    bool bodies_share_overlaps;   /* --multibody_norm_overlap */

    firn_gradient_options gradient;

    bool refine_ctf;            /* --refine_ctf; only with --auto_refine and --ctf */
    double refine_ctf_angstrom; /* --refine_ctf_at */

    /* As firn_helix_in_effect gives them, and unused without --helix. They depend on the box, so
     * they are checked when the job starts. */
    firn_helix_options helix;

    /* Resources. None of these changes a result. */
    int pool_size;               /* --pool; only written to the optimiser file */
    const char *gpu;             /* --gpu: NULL for the CPU, "" for automatic placement */
    size_t spare_gpu_bytes;      /* --free_gpu_memory */
    size_t max_gpu_bytes;        /* --max_gpu_memory, for one device; 0 for whatever is free */
    int64_t max_memory_bytes;    /* --max_memory: this process's image cache; -1 for the default */
    int processes_on_host;       /* workers of this job on this host; 1 until the program sets it */
    bool preread_images;         /* --preread_images: the image cache has no bound */
    const char *scratch_folder;  /* --scratch_dir; empty is like none */
    double keep_free_scratch_gb; /* --keep_free_scratch */
    bool reuse_scratch, keep_scratch; /* --reuse_scratch, --keep_scratch */
    bool dry_run;                     /* --dry_run */
    double flush_interval_s;          /* --flush_interval */
    double rank_timeout_s;            /* --rank_timeout; the team finds it before the parser runs */
    int verbosity;                    /* --verb */
    const char *pipeline_control;     /* --pipeline_control */

    /* The command line, with the program's name first. */
    int argument_count;
    char *const *arguments;
    /* For stored.h: the options as typed, and with those of a checkpoint. */
    const char *typed[FIRN_MAX_OPTIONS], *in_force[FIRN_MAX_OPTIONS];
} firn_settings;

static inline bool firn_settings_have_tilts(const firn_settings *settings)
{
    return settings->optimisation_set_path || settings->tomograms_path;
}

/* Borrows argv for as long as the settings live. Opens no file, and gives the same answer on every
 * rank. Notes on repeated and ignored flags go to the log. If help or the version was asked for,
 * prints it under the program's name and sets *answered; the settings are then not for use. With
 * --continue they are complete only after firn_settings_continue. */
FIRN_NODISCARD firn_status firn_settings_parse(const char *program, int argc, char *const *argv,
                                               firn_settings *settings, bool *answered,
                                               firn_error *err);

/* An option's text, typed or from a checkpoint; NULL if it has its default. */
const char *firn_settings_in_force(const firn_settings *settings, const char *name);

/* For a job whose references have turned out to be images, or maps: refuses the flags that do not
 * go with that, and notes those that have no effect. */
FIRN_NODISCARD firn_status firn_settings_check_dimensions(const firn_settings *settings,
                                                          bool planar, firn_error *err);

/* Refuses a mask so small that it must be in another unit, since it would cut the particles away.
 */
FIRN_NODISCARD firn_status firn_settings_check_diameter(const firn_settings *settings,
                                                        double box_angstrom, firn_error *err);

/* An auto-refinement may converge before this one. */
static inline int firn_settings_last_iteration(const firn_settings *settings)
{
    return settings->auto_refine ? settings->auto_iteration_limit
                                 : settings->engine.iteration_count;
}

/* Whether the model's iteration is the last for --abort_at_resolution. */
static inline bool firn_settings_abort_is_due(const firn_settings *settings,
                                              const firn_model *model)
{
    return model->schedule.iteration > 0 &&
           firn_model_resolution_angstrom(model, model->schedule.resolution_shell) <
               settings->abort_angstrom;
}

/* Whether the job ends with this iteration, unless it has been told to converge. */
static inline bool firn_settings_ends_with(const firn_settings *settings, const firn_model *model)
{
    const firn_schedule *schedule = &model->schedule;
    return schedule->converged || schedule->is_last ||
           schedule->iteration >= firn_settings_last_iteration(settings) ||
           firn_settings_abort_is_due(settings, model);
}

/* With --grad. */
static inline firn_gradient_schedule firn_settings_gradient(const firn_settings *settings,
                                                            const firn_model_shape *shape)
{
    return firn_gradient_schedule_for(&settings->gradient, &settings->engine, shape,
                                      settings->denovo);
}

/* T in the model's iteration. */
static inline double firn_settings_fudge(const firn_settings *settings, const firn_model *model)
{
    firn_gradient_schedule gradient = firn_settings_gradient(settings, &model->shape);
    return settings->gradient.enabled ? firn_gradient_fudge(&gradient, model->schedule.iteration)
                                      : settings->engine.tau2_fudge;
}

/* Files are written after every so many iterations, at least. */
static inline int firn_settings_write_interval(const firn_settings *settings)
{
    return settings->gradient.enabled ? settings->gradient.write_interval : 1;
}

#endif
