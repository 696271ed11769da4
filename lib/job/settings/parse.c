/* From the command line to settings. */
#include "job/settings/settings.h"

#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "base/number.h"
#include "base/text.h"
#include "geometry/directions.h"
#include "geometry/grid.h"
#include "job/settings/table.h"

static const char summary[] =
    "2D and 3D classification, initial models and gold-standard auto-refinement, with the command "
    "line and the files of RELION 5's relion_refine. A job is a classification unless it has "
    "--auto_refine and --split_random_halves. It is in 3D if --ref is a map, or with "
    "--denovo_3dref.";

static const char example[] =
    "--i particles.star --o Refine3D/run --ref map.mrc --ini_high 60 --firstiter_cc --auto_refine "
    "--split_random_halves --low_resol_join_halves 40 --ctf --particle_diameter 200 "
    "--flatten_solvent --zero_mask --norm --scale --sym D2 --j 8 --gpu";

const firn_command firn_refine_command = {"firn_refine", summary, example, firn_refine_options};

/* ---- Sizes of memory ---- */

/* The bytes that a suffix stands for, or 0 if it is not one. */
static double suffix_bytes(const char *suffix)
{
    static const char prefixes[] = "KMGT";
    if (*suffix == '\0')
        return 1e9;
    for (int i = 0; prefixes[i]; i++) {
        if (strncasecmp(suffix, &prefixes[i], 1) != 0)
            continue;
        if (suffix[1] == '\0' || strcasecmp(suffix + 1, "B") == 0)
            return pow(1000, i + 1);
        if (strcasecmp(suffix + 1, "iB") == 0)
            return pow(1024, i + 1);
    }
    return 0;
}

static firn_status parse_size(const char *flag, const char *text, int64_t *bytes, firn_error *err)
{
    size_t digits = strspn(text, "0123456789.");
    double number = 0, unit = suffix_bytes(text + digits);
    if (unit == 0 || !firn_parse_real(text, digits, &number) || number * unit > 1e18)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--%s %s: expected a size in GB, or one with a suffix, such as 8G, 500MB "
                         "or 2GiB",
                         flag, text);
    *bytes = llround(number * unit);
    return FIRN_OK;
}

static firn_status resolve_memory(const firn_refine_flags *flags, firn_settings *settings,
                                  firn_error *err)
{
    settings->spare_gpu_bytes = (size_t)(flags->spare_gpu_megabytes * 1024 * 1024);
    settings->max_memory_bytes = -1;
    if (flags->max_memory)
        FIRN_TRY(parse_size("max_memory", flags->max_memory, &settings->max_memory_bytes, err));
    settings->preread_images &= !flags->max_memory;
    if (!flags->max_gpu_memory)
        return FIRN_OK;

    int64_t bytes = 0;
    FIRN_TRY(parse_size("max_gpu_memory", flags->max_gpu_memory, &bytes, err));
    if (bytes == 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--max_gpu_memory %s: must be above 0; leave it out to use what is free",
                         flags->max_gpu_memory);
    settings->max_gpu_bytes = (size_t)bytes;
    return FIRN_OK;
}

/* ---- From flags to settings ---- */

static void clear_unset_values(firn_settings *settings)
{
    double *const lengths[] = {
        &settings->reference_pixel_angstrom,
        &settings->engine.initial_lowpass_angstrom,
        &settings->particle_diameter_angstrom,
        &settings->engine.psi_step_deg,
        &settings->engine.highres_limit_angstrom,
        &settings->join_halves_angstrom,
        &settings->engine.lowres_limit_angstrom,
        &settings->engine.lowpass_angstrom,
        &settings->engine.offset_range_x_angstrom,
        &settings->engine.offset_range_y_angstrom,
        &settings->engine.finest_step_deg,
        &settings->engine.coarsest_step_deg,
        &settings->abort_angstrom,
    };
    for (size_t i = 0; i < sizeof lengths / sizeof lengths[0]; i++)
        *lengths[i] = fmax(*lengths[i], 0);
    if (settings->engine.max_significant < 0)
        settings->engine.max_significant = 0;
    if (settings->engine.coarse_size_px < 0)
        settings->engine.coarse_size_px = 0;
}

static void resolve_angular_priors(const firn_refine_flags *flags, firn_settings *settings)
{
    double *const sigmas[] = {&settings->engine.sigma_rot_deg, &settings->engine.sigma_tilt_deg,
                              &settings->engine.sigma_psi_deg};
    for (size_t i = 0; i < sizeof sigmas / sizeof sigmas[0]; i++) {
        *sigmas[i] = flags->sigma_angles_deg > 0 ? flags->sigma_angles_deg : fmax(*sigmas[i], 0);
        settings->engine.local_search |= *sigmas[i] > 0;
    }
}

/* Without a prior, the nearest grid point and its mates are searched. */
static firn_status resolve_relaxation(const char *group, firn_settings *settings, firn_error *err)
{
    const double narrowest_sigma_deg = 0.0033;
    if (!group || !*group)
        return FIRN_OK;
    int64_t order = 0;
    if (strncasecmp(group, "C", 1) != 0 ||
        !firn_parse_integer(group + 1, strlen(group + 1), &order) || order < 1 || order > 999)
        return firn_fail(err, FIRN_BAD_INPUT, "--relax_sym %s: must be a cyclic group, as C3",
                         group);
    if (order > 1 && strcasecmp(settings->symmetry, "C1") != 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--relax_sym %s searches all directions: leave out --sym %s", group,
                         settings->symmetry);
    settings->engine.relax_order = (int)order;
    if (!settings->engine.local_search)
        settings->engine.sigma_rot_deg = settings->engine.sigma_tilt_deg =
            settings->engine.sigma_psi_deg = narrowest_sigma_deg;
    settings->engine.local_search = true;
    return FIRN_OK;
}

static void resolve_helix(const firn_parsed *parsed, firn_settings *settings)
{
    enum { TUBE_MASK_EDGE_PX = 10 };
    bool planar_tubes = settings->engine.from_scratch && !settings->denovo &&
                        settings->helix.outer_diameter_angstrom > 0;
    if ((settings->helix.enabled || planar_tubes) && !firn_option_given(parsed, "maskedge"))
        settings->engine.mask_edge_px = TUBE_MASK_EDGE_PX;
    settings->helix = firn_helix_in_effect(&settings->helix);
    settings->engine.keeps_sigma_tilt = settings->helix.keep_tilt_prior;
}

/* "plain" is a factor of 1. An empty scheme leaves the 0 that stands for the default. */
static firn_status parse_scheme(const char *flag, const char *text, double *factor, firn_error *err)
{
    if (!text || !*text)
        return FIRN_OK;
    *factor = 1;
    if (strcmp(text, "plain") == 0 ||
        (firn_ends_with(text, "-step") &&
         firn_parse_real(text, strlen(text) - strlen("-step"), factor) && *factor > 0))
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "--%s %s: expected plain, or a positive factor and -step, as in 3-step", flag,
                     text);
}

static firn_status resolve_gradient(const firn_refine_flags *flags, const firn_parsed *parsed,
                                    firn_settings *settings, firn_error *err)
{
    enum { ITERATIONS = 200, FUDGE = 4 };
    firn_gradient_options *gradient = &settings->gradient;
    if (gradient->enabled && !firn_option_given(parsed, "iter"))
        settings->engine.iteration_count = ITERATIONS;
    if (gradient->enabled && !firn_option_given(parsed, "tau2_fudge"))
        settings->engine.tau2_fudge = FUDGE;
    FIRN_TRY(parse_scheme("grad_stepsize_scheme", flags->step_scheme, &gradient->step_factor, err));
    return parse_scheme("tau2_fudge_scheme", flags->fudge_scheme, &gradient->fudge_divisor, err);
}

/* The mask and the filters are the method's own. */
static void resolve_auto_classify(const firn_parsed *parsed, firn_settings *settings)
{
    settings->states = (firn_auto_classify_options){
        .most_classes = firn_option_given(parsed, "K") ? settings->class_count : 0,
        .chooses_angles =
            !firn_option_given(parsed, "healpix_order") && !firn_option_given(parsed, "psi_step"),
        .chooses_offsets = !firn_option_given(parsed, "offset_range") &&
                           !firn_option_given(parsed, "offset_step")};
    settings->class_count = 1;
    settings->engine.tau2_fudge = 1;
    settings->engine.zero_mask = settings->engine.flatten_solvent = true;
    settings->engine.auto_sampling = settings->engine.allow_coarser_sampling = false;
}

/* Tilt stacks always have a map for their model, and no norm correction. */
static void resolve_tilts(firn_settings *settings)
{
    const char **const paths[] = {&settings->optimisation_set_path, &settings->tomograms_path,
                                  &settings->trajectories_path};
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++)
        *paths[i] = *paths[i] && **paths[i] ? *paths[i] : NULL;
    if (!firn_settings_have_tilts(settings))
        return;
    settings->denovo |= settings->engine.from_scratch;
    settings->engine.correct_norm = false;
}

static void resolve_modes(firn_settings *settings)
{
    settings->engine.skip_rotate |= settings->engine.skip_align;
    if (settings->engine.skip_rotate) {
        settings->engine.oversampling = 0;
        settings->engine.perturbation = 0;
    }
    settings->external_reconstruct &= !settings->blush;
    settings->engine.auto_sampling &= !settings->auto_refine;
    settings->engine.allow_coarser_sampling &=
        !settings->auto_refine && !settings->engine.auto_sampling;
    settings->solvent_correct_fsc &=
        settings->split_halves && (settings->solvent_mask_path || settings->bodies_path);
    settings->solvent_correct_fsc |= settings->auto_mask;
}

static void resolve_corrections(const firn_refine_flags *flags, const firn_parsed *parsed,
                                firn_settings *settings)
{
    settings->engine.correct_norm &= !flags->no_norm;
    settings->engine.correct_scale &= !flags->no_scale;
    settings->ctf_intact_first_peak &= settings->ctf;
    settings->ctf_phase_flipped &= settings->ctf;
    settings->only_flip_phases &= settings->ctf;
    settings->engine.ctf_uncorrected_reference &= settings->ctf;
    settings->particles.need_ctf = settings->ctf;
    settings->particles.has_spherical_aberration = firn_option_given(parsed, "cs");
    settings->particles.has_amplitude_contrast = firn_option_given(parsed, "amplitude_contrast");
}

const char *firn_settings_in_force(const firn_settings *settings, const char *name)
{
    return settings->in_force[firn_option_row(firn_refine_options, name, strlen(name))];
}

firn_status firn_settings_resolve(const firn_refine_flags *flags, const firn_parsed *in_force,
                                  const firn_parsed *noted, firn_settings *settings,
                                  firn_error *err)
{
    memcpy((void *)settings->in_force, (const void *)in_force->given, sizeof settings->in_force);
    settings->processes_on_host = 1;
    settings->engine.from_scratch = !flags->settings.reference_path;
    clear_unset_values(settings);
    resolve_angular_priors(flags, settings);
    resolve_corrections(flags, in_force, settings);
    if (settings->auto_classify)
        resolve_auto_classify(in_force, settings);
    resolve_modes(settings);
    resolve_tilts(settings);
    FIRN_TRY(resolve_relaxation(flags->relax_symmetry, settings, err));
    resolve_helix(in_force, settings);
    FIRN_TRY(resolve_gradient(flags, in_force, settings, err));
    FIRN_TRY(resolve_memory(flags, settings, err));
    return firn_settings_check(flags, noted, settings, err);
}

firn_status firn_settings_parse(const char *program, int argc, char *const *argv,
                                firn_settings *settings, bool *answered, firn_error *err)
{
    firn_command command = firn_refine_command;
    command.name = program;
    firn_refine_flags flags = {0};
    firn_parsed parsed;
    firn_options_scan(&command, argc, argv, &parsed);
    *settings = flags.settings;
    FIRN_TRY(firn_settings_print_lists(&parsed, answered, err));
    if (*answered)
        return FIRN_OK;
    firn_status status = firn_options_parse(&command, argc, argv, &flags, &parsed, err);
    *settings = flags.settings;
    *answered = status == FIRN_OK && firn_options_answer(&parsed);
    if (status != FIRN_OK || *answered)
        return status;

    settings->argument_count = argc;
    settings->arguments = argv;
    memcpy((void *)settings->typed, (const void *)parsed.given, sizeof settings->typed);
    if (settings->continue_path)
        return FIRN_OK;
    if (flags.forgotten)
        return firn_fail(err, FIRN_BAD_INPUT, "--forget %s: needs --continue", flags.forgotten);
    return firn_settings_resolve(&flags, &parsed, &parsed, settings, err);
}
