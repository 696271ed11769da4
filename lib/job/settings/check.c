/* Checks across the flags of a refinement, and notes on those that have no effect. */
#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "geometry/directions.h"
#include "geometry/grid.h"
#include "job/settings/settings.h"
#include "job/settings/table.h"
#include "parallel/placement.h"

static firn_status check_job_kind(const firn_settings *settings, firn_error *err)
{
    if (settings->split_halves && settings->engine.from_scratch && !settings->continue_path)
        return firn_fail(
            err, FIRN_BAD_INPUT,
            "--ref is missing: half sets need a 3D map to start from, which a job with "
            "--grad --denovo_3dref can make");
    if (settings->auto_classify && settings->engine.from_scratch && !settings->continue_path)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--ref is missing: --auto_classify needs a rough 3D map to start from, "
                         "which a job with --grad --denovo_3dref can make");
    if (settings->auto_refine && !settings->split_halves)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--auto_refine is steered by the FSC of two half sets: add "
                         "--split_random_halves");
    if (settings->split_halves && settings->class_count > 1)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--K %d: auto-refinement has one class; to classify, leave out "
                         "--auto_refine and --split_random_halves",
                         settings->class_count);
    return FIRN_OK;
}

static firn_status check_combinations(const firn_refine_flags *flags, const firn_settings *settings,
                                      firn_error *err)
{
    enum { SUBSET_ITERATIONS = 20 };
    const firn_settings *typed = &flags->settings;
    const firn_engine_options *engine = &settings->engine;
    bool is_external = settings->blush || settings->external_reconstruct;
    const struct {
        bool wrong;
        const char *message;
    } cases[] = {
        {flags->ctf_corrected_reference && typed->engine.ctf_uncorrected_reference,
         "--ctf_corrected_ref and --ctf_uncorrected_ref contradict each other: give only one"},
        {flags->skip_gridding && typed->engine.iterative_gridding,
         "--skip_gridding and --dont_skip_gridding contradict each other: give only one"},
        {settings->denovo && !settings->engine.from_scratch,
         "--denovo_3dref starts without a reference: leave out either it or --ref"},
        {settings->gradient.enabled && (settings->split_halves || settings->auto_refine),
         "--grad is for classification and initial models: leave it out with --auto_refine or half "
         "sets"},
        {settings->auto_classify && (settings->auto_refine || settings->split_halves),
         "--auto_classify keeps its own half sets: leave out --auto_refine and "
         "--split_random_halves, and refine each class afterwards"},
        {settings->auto_classify && (settings->gradient.enabled || settings->engine.fast_subsets),
         "--auto_classify uses all particles in each iteration: leave out --grad and "
         "--fast_subsets"},
        {settings->auto_classify &&
             (settings->engine.always_cc || settings->engine.center_classes ||
              settings->engine.skip_maximize),
         "--auto_classify does not go with --always_cc, --center_classes or --skip_maximize"},
        {settings->auto_classify && settings->engine.iteration_count < 1,
         "--auto_classify needs iterations: leave out --iter"},
        {settings->gradient.enabled && settings->engine.fast_subsets,
         "--grad draws its own batches: leave out --fast_subsets"},
        {settings->engine.fast_subsets && settings->split_halves,
         "--fast_subsets is for classification: leave it out with --auto_refine or half sets"},
        {settings->engine.fast_subsets && settings->engine.iteration_count < SUBSET_ITERATIONS,
         "--fast_subsets sees all particles only from iteration 16: give --iter 20 or more"},
        {settings->engine.skip_rotate && (settings->auto_refine || settings->engine.auto_sampling),
         "--skip_align and --skip_rotate leave no sampling to refine: they do not go with "
         "--auto_refine or --auto_sampling"},
        {settings->refine_ctf && !(settings->auto_refine && settings->ctf),
         "--refine_ctf needs --auto_refine and --ctf"},
        {settings->ctf && settings->no_ctf, "give --ctf or --no_ctf, not both"},
        {settings->refine_ctf && (settings->ctf_phase_flipped || settings->only_flip_phases),
         "--refine_ctf needs whole CTFs: it does not go with --ctf_phase_flipped or "
         "--only_flip_phases"},
        {settings->nonuniform && !settings->split_halves,
         "--nonuniform filters half maps: add --split_random_halves"},
        {settings->auto_mask && !settings->split_halves,
         "--auto_mask masks half maps: add --split_random_halves"},
        {settings->auto_mask && settings->solvent_mask_path,
         "--auto_mask takes the place of --solvent_mask: give only one"},
        {settings->auto_classify &&
             (is_external || settings->local_symmetry_path || settings->fourier_mask_path ||
              settings->tau_path || engine->offset_range_x_angstrom > 0 ||
              settings->abort_angstrom > 0),
         "--auto_classify sorts by maps and poses of its own: it does not go with --blush, "
         "--external_reconstruct, --local_symmetry, --fourier_mask, --tau, --offset_range_x or "
         "--abort_at_resolution"},
        {is_external && settings->nonuniform, "--nonuniform makes the maps itself: it does not go "
                                              "with --blush or --external_reconstruct"},
        {is_external && settings->gradient.enabled,
         "gradient steps reconstruct no map: --grad does not go with --blush or "
         "--external_reconstruct"},
        {(engine->offset_range_x_angstrom > 0) != (engine->offset_range_y_angstrom > 0),
         "--offset_range_x and --offset_range_y come together: give both a positive value"},
        {engine->offset_range_x_angstrom > 0 && firn_helix_has_symmetry(&settings->helix),
         "--helix searches shifts along and across the filament: leave out --offset_range_x and "
         "--offset_range_y"},
        {engine->coarsest_step_deg > 0 && engine->coarsest_step_deg < engine->finest_step_deg,
         "--maximum_angular_sampling is the finest step, and --minimum_angular_sampling the "
         "coarsest: the first must be the smaller"},
        {engine->coarsest_step_deg > 0 &&
             engine->coarsest_step_deg < firn_healpix_step_deg(FIRN_LARGEST_HEALPIX_ORDER),
         "--minimum_angular_sampling is below the finest grid's step of 0.015 degrees"},
        {settings->lowpass_mask_path && settings->engine.lowpass_angstrom == 0,
         "--lowpass_mask needs a resolution: add --lowpass"},
        {settings->engine.highres_limit_angstrom > 0 &&
             settings->engine.lowres_limit_angstrom > 0 &&
             settings->engine.lowres_limit_angstrom <= settings->engine.highres_limit_angstrom,
         "--strict_lowres_exp must be above --strict_highres_exp, or nothing is left to align"},
        {settings->force_converge && !(settings->continue_path && settings->auto_refine),
         "--force_converge needs --continue and the checkpoint of an auto-refinement"},
        {settings->join_halves && !(settings->continue_path && settings->split_halves),
         "--join_random_halves needs --continue and a checkpoint with half sets"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        if (cases[i].wrong)
            return firn_fail(err, FIRN_BAD_INPUT, "%s", cases[i].message);
    return FIRN_OK;
}

static firn_status check_bodies(const firn_settings *settings, firn_error *err)
{
    const firn_engine_options *engine = &settings->engine;
    const struct {
        bool given;
        const char *flag;
    } refused[] = {
        {settings->helix.enabled, "helix"},
        {settings->nonuniform, "nonuniform"},
        {settings->auto_mask, "auto_mask"},
        {settings->refine_ctf, "refine_ctf"},
        {engine->skip_rotate, engine->skip_align ? "skip_align" : "skip_rotate"},
        {engine->skip_maximize, "skip_maximize"},
        {engine->always_cc, "always_cc"},
        {engine->bimodal_psi, "bimodal_psi"},
        {engine->relax_order > 1, "relax_sym"},
    };
    if (!settings->continue_path || !settings->split_halves)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--multibody_masks starts from a refinement with half sets: give the "
                         "_optimiser.star of a 3D auto-refinement as --continue");
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++)
        if (refused[i].given)
            return firn_fail(err, FIRN_BAD_INPUT, "--%s does not go with --multibody_masks",
                             refused[i].flag);
    return FIRN_OK;
}

static firn_status check_tilts(const firn_settings *settings, firn_error *err)
{
    const struct {
        bool given;
        const char *flag;
    } refused[] = {
        {settings->helix.enabled, "helix"},
        {settings->bodies_path != NULL, "multibody_masks"},
        {settings->refine_ctf, "refine_ctf"},
        {settings->engine.offset_range_x_angstrom > 0, "offset_range_x"},
    };
    if (!firn_settings_have_tilts(settings))
        return settings->trajectories_path
                   ? firn_fail(err, FIRN_BAD_INPUT, "--trajectories needs --tomograms or --ios")
                   : FIRN_OK;
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++)
        if (refused[i].given)
            return firn_fail(err, FIRN_BAD_INPUT, "--%s does not work on tilt stacks",
                             refused[i].flag);
    return FIRN_OK;
}

/* Such a grid is a slip of the keyboard: it would take hours for each particle. */
static firn_status check_grid(const firn_settings *settings, int symmetry_order, firn_error *err)
{
    const double most_orientations = 1e9;
    const double finest_step_deg = 0.01;
    if (settings->engine.psi_step_deg > 0 && settings->engine.psi_step_deg < finest_step_deg)
        return firn_fail(err, FIRN_BAD_INPUT, "--psi_step %g: must be at least %g degrees",
                         settings->engine.psi_step_deg, finest_step_deg);

    int order = settings->engine.healpix_order;
    bool local = settings->engine.local_search || settings->bodies_path ||
                 (settings->auto_refine && order >= settings->engine.auto_local_healpix_order);
    double psi_step_deg = settings->engine.psi_step_deg > 0 ? settings->engine.psi_step_deg
                                                            : firn_healpix_step_deg(order);
    double count = ldexp(12, 2 * order) / symmetry_order * firn_psi_count(psi_step_deg);
    if (!local && count > most_orientations)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--healpix_order %d: a global search would try %.2g orientations for each "
                         "particle; choose a lower order, or search locally with --sigma_ang",
                         order, count);
    return FIRN_OK;
}

static firn_status check_search(const firn_settings *settings, firn_error *err)
{
    enum { LARGEST_OFFSET_STEPS = 100 };
    if (settings->engine.healpix_order + settings->engine.oversampling > FIRN_LARGEST_HEALPIX_ORDER)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--healpix_order %d with --oversampling %d: their sum may be at most %d",
                         settings->engine.healpix_order, settings->engine.oversampling,
                         FIRN_LARGEST_HEALPIX_ORDER);
    if (settings->engine.offset_range_px > LARGEST_OFFSET_STEPS * settings->engine.offset_step_px)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--offset_range %g with --offset_step %g: the range may be at most %d "
                         "steps; both are in pixels",
                         settings->engine.offset_range_px, settings->engine.offset_step_px,
                         LARGEST_OFFSET_STEPS);
    if (settings->engine.coarse_size_px % 2 != 0)
        return firn_fail(err, FIRN_BAD_INPUT, "--coarse_size %d: must be even",
                         settings->engine.coarse_size_px);

    firn_symmetry *symmetry = NULL;
    firn_status status = firn_symmetry_create(settings->symmetry, &symmetry, err);
    if (status == FIRN_OK)
        status = check_grid(settings, symmetry->order, err);
    else
        firn_error_context(err, "--sym %s", settings->symmetry);
    firn_symmetry_free(symmetry);
    return status;
}

/* These names go into the optimiser file, so a job must not find out at its first write. */
static firn_status check_file_names(const firn_settings *settings, firn_error *err)
{
    const char *const flags[] = {
        "o",   "solvent_mask", "solvent_mask2",  "local_symmetry", "fourier_mask",
        "tau", "sym",          "multibody_masks"};
    const char *const names[] = {settings->output_root,        settings->solvent_mask_path,
                                 settings->solvent_mask2_path, settings->local_symmetry_path,
                                 settings->fourier_mask_path,  settings->tau_path,
                                 settings->symmetry,           settings->bodies_path};
    for (size_t i = 0; i < sizeof flags / sizeof flags[0]; i++)
        if (names[i] && strpbrk(names[i], "\r\n"))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "--%s: the name has a line break, which a STAR file cannot hold",
                             flags[i]);
    if (!settings->particles_path && !settings->optimisation_set_path && !settings->continue_path)
        return firn_fail(err, FIRN_BAD_INPUT, "--i is required: it names the particles");
    return FIRN_OK;
}

static void note_idle_flags(const firn_settings *settings, const firn_parsed *parsed,
                            bool one_sigma)
{
    bool automatic = settings->auto_refine || settings->engine.auto_sampling;
    const struct {
        const char *flag;
        bool idle;
        const char *reason;
    } cases[] = {
        {"iter", settings->auto_refine, "with --auto_refine; see --auto_iter_max"},
        {"tau2_fudge", settings->auto_classify, "with --auto_classify, which filters by the FSC"},
        {"auto_sampling", settings->auto_classify, "with --auto_classify"},
        {"allow_coarser_sampling", settings->auto_classify, "with --auto_classify"},
        {"solvent_mask",
         settings->solvent_mask_path && !settings->engine.flatten_solvent &&
             !settings->solvent_correct_fsc,
         "without --flatten_solvent"},
        {"ctf_intact_first_peak", !settings->ctf, "without --ctf"},
        {"ctf_phase_flipped", !settings->ctf, "without --ctf"},
        {"only_flip_phases", !settings->ctf, "without --ctf"},
        {"ctf_uncorrected_ref", !settings->ctf, "without --ctf"},
        {"sigma_rot", one_sigma, "with --sigma_ang"},
        {"sigma_tilt", one_sigma, "with --sigma_ang"},
        {"sigma_psi", one_sigma, "with --sigma_ang"},
        {"low_resol_join_halves", !settings->split_halves, "without --split_random_halves"},
        {"auto_local_healpix_order", !automatic, "without --auto_refine"},
        {"auto_ignore_angles", !automatic, "without --auto_refine"},
        {"auto_resol_angles", !automatic, "without --auto_refine"},
        {"maximum_angular_sampling", !automatic && settings->engine.finest_step_deg > 0,
         "without --auto_refine"},
        {"minimum_angular_sampling", !automatic && settings->engine.coarsest_step_deg > 0,
         "without --auto_refine"},
        {"external_reconstruct", settings->blush, "with --blush"},
        {"blush_skip_spectral_trailing", !settings->blush, "without --blush"},
        {"tau", settings->tau_path && settings->split_halves,
         "after the start with half sets, whose FSC gives the spectrum"},
        {"allow_coarser_sampling", automatic, "with --auto_refine or --auto_sampling"},
        {"solvent_correct_fsc", !settings->solvent_correct_fsc,
         "without --split_random_halves and --solvent_mask"},
        {"lowpass", settings->engine.lowpass_angstrom > 0 && !settings->lowpass_mask_path,
         "without --lowpass_mask"},
        {"bimodal_psi", settings->engine.sigma_psi_deg == 0 && !automatic, "without --sigma_psi"},
        {"reconstruct_subtracted_bodies", !settings->bodies_path, "without --multibody_masks"},
        {"multibody_norm_overlap", !settings->bodies_path, "without --multibody_masks"},
        {"solvent_mask", settings->bodies_path != NULL, "on bodies, which have their own masks"},
        {"flatten_solvent", settings->bodies_path != NULL, "on bodies, which have their own masks"},
        {"refine_ctf_at", !settings->refine_ctf, "without --refine_ctf"},
        {"dont_skip_gridding",
         settings->gradient.enabled && settings->gradient.closing_iterations == 0 &&
             !settings->engine.first_iteration_cc,
         "on gradient steps"},
        {"no_init_blobs", !settings->engine.from_scratch, "with --ref"},
        {"auto_iter_max", !settings->auto_refine, "without --auto_refine"},
        {"preread_images", !settings->preread_images, "with --max_memory"},
        {"keep_scratch", !settings->scratch_folder, "without --scratch_dir"},
        {"reuse_scratch", !settings->scratch_folder, "without --scratch_dir"},
        {"max_gpu_memory", !settings->gpu, "without --gpu"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        if (cases[i].idle && firn_option_given(parsed, cases[i].flag))
            firn_log_note("--%s has no effect %s", cases[i].flag, cases[i].reason);
    for (int row = 0; firn_refine_options[row].name || firn_refine_options[row].section; row++) {
        const char *name = firn_refine_options[row].name;
        if (!name || !parsed->given[row])
            continue;
        if (!settings->helix.enabled && strstr(name, "helical") &&
            strcmp(name, "helical_outer_diameter") != 0)
            firn_log_note("--%s has no effect without --helix", name);
        if (!settings->gradient.enabled && firn_settings_row_is_in(row, FIRN_GRADIENT_SECTION))
            firn_log_note("--%s has no effect without --grad", name);
    }
}

firn_status firn_settings_check(const firn_refine_flags *flags, const firn_parsed *noted,
                                const firn_settings *settings, firn_error *err)
{
    FIRN_TRY(check_tilts(settings, err));
    if (settings->bodies_path)
        FIRN_TRY(check_bodies(settings, err));
    FIRN_TRY(check_combinations(flags, settings, err));
    FIRN_TRY(check_file_names(settings, err));
    FIRN_TRY(check_job_kind(settings, err));
    FIRN_TRY(check_search(settings, err));
    if (settings->gpu)
        FIRN_TRY(firn_placement_check(settings->gpu, err));
    note_idle_flags(settings, noted, flags->sigma_angles_deg > 0);
    return FIRN_OK;
}

static bool is_typed(const firn_settings *settings, const char *name)
{
    return settings->typed[firn_option_row(firn_refine_options, name, strlen(name))] != NULL;
}

firn_status firn_settings_check_dimensions(const firn_settings *settings, bool planar,
                                           firn_error *err)
{
    static const char *const for_maps[] = {"healpix_order",
                                           "limit_tilt",
                                           "sigma_rot",
                                           "sigma_tilt",
                                           "auto_local_healpix_order",
                                           "helical_inner_diameter",
                                           "helical_twist_initial",
                                           "helical_nr_asu",
                                           "helical_z_percentage",
                                           "helical_symmetry_search",
                                           "helical_sigma_distance",
                                           "helical_exclude_resols"};
    if (!planar) {
        if (!settings->helix.enabled && is_typed(settings, "helical_outer_diameter"))
            firn_log_note("--helical_outer_diameter has no effect without --helix");
        return FIRN_OK;
    }
    if (settings->auto_classify)
        return firn_fail(err, FIRN_BAD_INPUT, "--auto_classify needs a 3D map as --ref");
    if (settings->split_halves || settings->engine.relax_order > 0)
        return firn_fail(err, FIRN_BAD_INPUT, "--%s needs a 3D map as --ref",
                         settings->split_halves ? "split_random_halves" : "relax_sym");
    if (strcasecmp(settings->symmetry, "C1") != 0)
        firn_log_note("--sym has no effect in a 2D classification");
    for (size_t i = 0; i < sizeof for_maps / sizeof *for_maps; i++)
        if (is_typed(settings, for_maps[i]))
            firn_log_note("--%s has no effect in a 2D classification", for_maps[i]);
    return FIRN_OK;
}

firn_status firn_settings_check_diameter(const firn_settings *settings, double box_angstrom,
                                         firn_error *err)
{
    const double least_box_share = 0.1;
    double diameter = settings->particle_diameter_angstrom;
    bool is_new = !settings->resumed && is_typed(settings, "particle_diameter");
    if (!is_new || diameter == 0 || diameter >= least_box_share * box_angstrom ||
        settings->allow_small_diameter)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "--particle_diameter %g would mask away nearly all of a box of %g Angstroms. "
                     "Give it in Angstroms, and check the pixel size; or add "
                     "--allow_small_diameter",
                     diameter, box_angstrom);
}
