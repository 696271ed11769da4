#include "job/settings/stored.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/log.h"
#include "base/number.h"
#include "base/offenders.h"
#include "job/settings/table.h"

/* Lists of names are separated by commas. These have shaped the checkpoint, or act only at the
 * start of a job. */
static const char fixed_options[] =
    "i,ios,tomograms,trajectories,"
    "ref,ref_angpix,trust_ref_size,K,ini_high,firstiter_cc,sym,zero_mask,nr_parts_sigma2noise,"
    "random_seed,angpix,voltage,cs,amplitude_contrast,ctf,ctf_intact_first_peak,ctf_phase_flipped,"
    "only_flip_phases,ctf_uncorrected_ref,limit_tilt,incr_size,auto_refine,split_random_halves,"
    "auto_classify,multibody_masks,grad,denovo_3dref,no_init_blobs,keep_grey_scale,"
    "helix,ignore_helical_symmetry,helical_twist_initial,helical_rise_initial,helical_offset_step";
static const char angle_steps[] = "healpix_order,psi_step";
static const char offset_steps[] = "offset_range,offset_step";
static const char single_sigmas[] = "sigma_rot,sigma_tilt,sigma_psi";

static bool is_listed(const char *list, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = list; at && *at; at += strspn(at, ",-")) {
        if (strcspn(at, ",") == length && strncmp(at, name, length) == 0)
            return true;
        at += *at == '-' ? 0 : strcspn(at, ",");
    }
    return false;
}

static int find(const char *name)
{
    return firn_option_row(firn_refine_options, name, strlen(name));
}

static const char **slot(firn_parsed *parsed, const char *name)
{
    int row = find(name);
    assert(row >= 0);
    return &parsed->given[row];
}

#define EACH_OPTION(row)                                                                           \
    for (int(row) = 0; firn_refine_options[row].name || firn_refine_options[row].section; (row)++) \
        if (firn_refine_options[row].name)

static bool bears_on_results(int row)
{
    return firn_refine_options[row].support != FIRN_OPTION_IGNORED &&
           !firn_settings_row_is_in(row, "Resources") &&
           !is_listed("o,pool,resume,allow_changed_inputs", firn_refine_options[row].name);
}

static bool is_stored(int row)
{
    return bears_on_results(row) && !firn_settings_row_is_in(row, "Continuing") &&
           strcmp(firn_refine_options[row].name, "skip_maximize") != 0;
}

/* ---- Storing ---- */

void firn_stored_add(firn_stored_options *stored, const char *name, const char *value)
{
    if (stored->count < FIRN_MAX_OPTIONS)
        stored->options[stored->count++] = (firn_stored_option){name, value};
}

void firn_stored_add_number(firn_stored_options *stored, const char *name, double value)
{
    if (stored->count == FIRN_MAX_OPTIONS)
        return;
    firn_phrase *number = &stored->numbers[stored->count];
    snprintf(number->text, sizeof number->text, "%.12g", value);
    firn_stored_add(stored, name, number->text);
}

void firn_settings_add_first_correlation(firn_settings *settings)
{
    settings->engine.first_iteration_cc = true;
    settings->in_force[find("firstiter_cc")] = "";
}

void firn_settings_store(const firn_settings *settings, firn_stored_options *stored)
{
    stored->count = 0;
    EACH_OPTION(row)
    {
        const firn_option *option = &firn_refine_options[row];
        const char *given = settings->in_force[row];
        if (!is_stored(row) || option->support != FIRN_OPTION_WORKS ||
            (!settings->gradient.enabled && firn_settings_row_is_in(row, FIRN_GRADIENT_SECTION)))
            continue;
        if (strcmp(option->name, "random_seed") == 0)
            firn_stored_add_number(stored, option->name, settings->random_seed);
        else if (strcmp(option->name, "maskedge") == 0)
            firn_stored_add_number(stored, option->name, settings->engine.mask_edge_px);
        else if (!given && strcmp(option->name, "iter") == 0)
            firn_stored_add_number(stored, option->name, settings->engine.iteration_count);
        else if (!given && strcmp(option->name, "tau2_fudge") == 0)
            firn_stored_add_number(stored, option->name, settings->engine.tau2_fudge);
        else if (!given && settings->auto_classify &&
                 is_listed("K,healpix_order,offset_range,offset_step", option->name))
            continue; /* the job chooses */
        else if (given || option->default_text)
            firn_stored_add(stored, option->name, given ? given : option->default_text);
    }
}

uint32_t firn_line_identity(const char *const *typed)
{
    uint32_t sum = 0;
    EACH_OPTION(row)
    {
        const char *name = firn_refine_options[row].name, *value = typed[row];
        if (!value || !bears_on_results(row))
            continue;
        firn_digest digest = {0};
        firn_digest_add(&digest, name, strlen(name) + 1);
        firn_digest_add(&digest, value, strlen(value));
        sum += digest.checksum;
    }
    return sum;
}

/* ---- Continuing ---- */

/* RELION's files have six decimals. */
static bool are_equal(const firn_option *option, const char *typed, const char *stored)
{
    stored = stored ? stored : option->default_text;
    if (!stored)
        return false;
    double a = 0, b = 0;
    if (firn_parse_real(typed, strlen(typed), &a) && firn_parse_real(stored, strlen(stored), &b))
        return fabs(a - b) <= 1e-5;
    return (option->type == FIRN_OPTION_PATH ? strcmp : strcasecmp)(typed, stored) == 0;
}

/* Whether an option of the list is given. */
static bool has_any(const firn_parsed *parsed, const char *list)
{
    EACH_OPTION(row)
    {
        if (parsed->given[row] && is_listed(list, firn_refine_options[row].name))
            return true;
    }
    return false;
}

static void drop(firn_parsed *parsed, const char *list)
{
    EACH_OPTION(row)
    {
        if (is_listed(list, firn_refine_options[row].name))
            parsed->given[row] = NULL;
    }
}

static firn_status load(const firn_stored_options *stored, firn_parsed *kept, firn_error *err)
{
    for (int i = 0; i < stored->count; i++) {
        int row = find(stored->options[i].name);
        if (row < 0)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "it stores the option --%s, which firn %s does not know; continue "
                             "with the firn that wrote it",
                             stored->options[i].name, FIRN_VERSION);
        kept->given[row] = stored->options[i].value;
    }
    return FIRN_OK;
}

/* Each forgotten option that was stored is marked in `changed`. */
static firn_status forget(const char *list, firn_parsed *kept, firn_parsed *changed,
                          firn_error *err)
{
    for (const char *at = list; at && *(at += strspn(at, ",-")); at += strcspn(at, ",")) {
        int length = (int)strcspn(at, ",");
        int row = firn_option_row(firn_refine_options, at, (size_t)length);
        if (row < 0 || !is_stored(row) || is_listed(fixed_options, firn_refine_options[row].name))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "--forget %s: '%.*s' is not an option that a continued job can change",
                             list, length, at);
        changed->given[row] = kept->given[row];
        kept->given[row] = NULL;
    }
    return FIRN_OK;
}

/* Marks the typed options that differ from the stored ones. */
static firn_status find_changes(const firn_parsed *typed, const firn_parsed *kept,
                                firn_parsed *changed, firn_error *err)
{
    bool automatic = has_any(kept, "auto_refine") ||
                     (has_any(kept, "auto_sampling") && !has_any(changed, "auto_sampling"));
    firn_offenders faults = {0};
    EACH_OPTION(row)
    {
        const firn_option *option = &firn_refine_options[row];
        const char *name = option->name, *value = typed->given[row], *old = kept->given[row];
        if (!value || !is_stored(row) || are_equal(option, value, old) ||
            (strcmp(name, "random_seed") == 0 && strcmp(value, "-1") == 0))
            continue;
        changed->given[row] = value;
        if (is_listed(fixed_options, name))
            firn_offenders_add(&faults, "--%s%s%s: the job started %s%s", name, *value ? " " : "",
                               value, old ? "with " : "without it", old ? old : "");
        else if (automatic && (is_listed(angle_steps, name) || is_listed(offset_steps, name)))
            firn_offenders_add(&faults, "--%s %s: the job chooses its own sampling", name, value);
    }
    return firn_offenders_report(&faults, err,
                                 "these options cannot change any more; leave them out, or start a "
                                 "new job from the checkpoint's _data.star and map:");
}

/* Drops the stored options that would keep a typed one from having its effect. */
static void give_way(const firn_parsed *typed, firn_parsed *kept)
{
    static const char *const rivals[][2] = {{"norm", "no_norm"},
                                            {"scale", "no_scale"},
                                            {"skip_gridding", "dont_skip_gridding"},
                                            {"offset", "sigma_off"}};
    for (size_t i = 0; i < sizeof rivals / sizeof rivals[0]; i++)
        for (int side = 0; side < 2; side++)
            if (has_any(typed, rivals[i][side]))
                drop(kept, rivals[i][1 - side]);

    const char *all_angles = *slot(kept, "sigma_ang");
    double sigma = 0;
    if (has_any(typed, "sigma_ang")) {
        drop(kept, single_sigmas);
    } else if (has_any(typed, single_sigmas) && all_angles &&
               firn_parse_real(all_angles, strlen(all_angles), &sigma) && sigma > 0) {
        *slot(kept, "sigma_rot") = *slot(kept, "sigma_tilt") = *slot(kept, "sigma_psi") =
            all_angles;
        drop(kept, "sigma_ang");
    }

    /* RELION's GUI turns alignment back on by sending the sampling. */
    const char *skips = has_any(typed, angle_steps)    ? "skip_align,skip_rotate"
                        : has_any(typed, offset_steps) ? "skip_align"
                                                       : NULL;
    if (has_any(kept, skips) && !has_any(typed, "skip_align,skip_rotate")) {
        firn_log_note(
            "the new line gives a sampling, so the alignment that was skipped is on again");
        drop(kept, skips);
    }
}

/* A multi-body refinement is a new job. It keeps what its consensus says of the images and the
 * model, but has its own search and regularisation. Without flags its sampling is that of RELION's
 * GUI. */
static void begin_bodies(firn_parsed *typed, firn_parsed *kept)
{
    static const char own[] = "multibody_masks,ini_high,ref_angpix,trust_ref_size,healpix_order,"
                              "psi_step,offset_range,offset_step";
    static const char regularisers[] = "nonuniform,auto_mask,refine_ctf,blush,external_reconstruct,"
                                       "local_symmetry,fourier_mask,tau";
    static const char of_consensus[] =
        "firstiter_cc,always_cc,ctf_uncorrected_ref,exhaustive,sigma_ang,sigma_rot,sigma_tilt,"
        "sigma_psi,bimodal_psi,relax_sym,limit_tilt,offset_range_x,offset_range_y,flatten_solvent,"
        "solvent_mask,solvent_mask2,lowpass_mask,lowpass,solvent_correct_fsc,center_classes,"
        "refine_ctf_at,blush_skip_spectral_trailing,auto_iter_max,auto_local_healpix_order,"
        "maximum_angular_sampling,minimum_angular_sampling,abort_at_resolution";
    EACH_OPTION(row)
    {
        const char *name = firn_refine_options[row].name;
        if (is_listed(own, name)) {
            kept->given[row] = typed->given[row];
        } else if (kept->given[row] && !typed->given[row] && is_listed(regularisers, name)) {
            if (strcmp(kept->given[row], "None") != 0)
                firn_log_note("the consensus had --%s, which the bodies do not take over", name);
            kept->given[row] = NULL;
        }
    }
    drop(kept, of_consensus);
    static const char *const usual[][2] = {
        {"healpix_order", "4"}, {"offset_range", "3"}, {"offset_step", "1.5"}};
    for (size_t i = 0; i < sizeof usual / sizeof *usual; i++)
        if (!*slot(kept, usual[i][0]))
            *slot(kept, usual[i][0]) = usual[i][1];
}

static firn_status merge(const firn_stored_options *stored, bool same_line, firn_parsed *typed,
                         firn_parsed *merged, firn_renewal *renewed, firn_error *err)
{
    FIRN_TRY(load(stored, merged, err));
    EACH_OPTION(row)
    {
        if (same_line && (is_stored(row) || row == find("forget")))
            typed->given[row] = NULL;
    }
    bool begins_bodies = has_any(typed, "multibody_masks") && !has_any(merged, "multibody_masks");
    if (begins_bodies)
        begin_bodies(typed, merged);
    firn_parsed changed = {.command = typed->command};
    FIRN_TRY(forget(*slot(typed, "forget"), merged, &changed, err));
    FIRN_TRY(find_changes(typed, merged, &changed, err));
    if (has_any(merged, "grad") && has_any(&changed, "pad"))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--pad cannot change in a gradient optimisation, whose moments lie on the "
                         "padded grid");
    *renewed = (firn_renewal){
        .steps = has_any(&changed, angle_steps) || has_any(&changed, offset_steps),
        .sigmas = has_any(&changed, single_sigmas) || has_any(&changed, "sigma_ang,relax_sym"),
        .local_order = has_any(&changed, "auto_local_healpix_order,auto_sampling"),
        .sigma_offset = has_any(typed, "offset,sigma_off"),
        .bodies = begins_bodies};
    give_way(typed, merged);
    EACH_OPTION(row)
    {
        if (typed->given[row] && !is_listed(fixed_options, firn_refine_options[row].name))
            merged->given[row] = typed->given[row];
    }
    return FIRN_OK;
}

firn_status firn_settings_continue(const char *path, const firn_stored_options *stored,
                                   bool same_line, firn_settings *settings, firn_error *err)
{
    firn_parsed typed = {.command = &firn_refine_command}, merged = typed;
    memcpy((void *)typed.given, (const void *)settings->typed, sizeof typed.given);
    firn_refine_flags flags = {0};
    FIRN_TRY(merge(stored, same_line, &typed, &merged, &flags.settings.renewed, err));
    FIRN_TRY(firn_options_apply(&merged, &flags, err));

    flags.settings.continue_path = path;
    flags.settings.argument_count = settings->argument_count;
    flags.settings.arguments = settings->arguments;
    memcpy((void *)flags.settings.typed, (const void *)settings->typed, sizeof settings->typed);
    *settings = flags.settings;
    settings->reference_path = NULL;
    return firn_settings_resolve(&flags, &merged, &typed, settings, err);
}

const char *firn_stored_unsupported(const firn_stored_options *stored, const char *forgotten)
{
    firn_parsed kept = {.command = &firn_refine_command};
    firn_error ignored;
    if (load(stored, &kept, &ignored) != FIRN_OK)
        return NULL;
    drop(&kept, forgotten);
    const firn_option *option = firn_options_unsupported(&kept);
    return option ? option->name : NULL;
}
