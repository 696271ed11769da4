#include "job/dataset.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "job/checkpoint/record.h"
#include "job/checkpoint/root_files.h"
#include "methods/helix/segments.h"

static firn_status open_images(const firn_settings *settings, firn_dataset *data, firn_error *err)
{
    firn_images_options options = {.thread_count = settings->engine.thread_count,
                                   .max_memory_bytes = settings->max_memory_bytes,
                                   .processes_on_host = settings->processes_on_host,
                                   .preread = settings->preread_images,
                                   .keep_grey_scale = !firn_settings_normalise_images(settings)};
    FIRN_TRY(firn_images_open(data->particles, &options, &data->images, err));
    if (!settings->auto_refine || !data->particles->has_reconstruct_images)
        return FIRN_OK;
    firn_images_options uncached = {.thread_count = settings->engine.thread_count,
                                    .keep_grey_scale = options.keep_grey_scale};
    FIRN_TRY(firn_particles_view_reconstruct_images(data->particles, &data->reconstruct_view, err));
    firn_status status =
        firn_images_open(&data->reconstruct_view, &uncached, &data->reconstruct_images, err);
    if (status != FIRN_OK)
        firn_error_context(err, "rlnReconstructImageName");
    return status;
}

static firn_status drop_particles(const firn_settings *settings, const bool *unusable, bool reports,
                                  firn_dataset *data, firn_error *err)
{
    char *list_path = NULL;
    FIRN_TRY(firn_format(&list_path, err, "%s_skipped.star", settings->output_root));
    firn_dataset_close_images(data);
    firn_status status =
        firn_particles_drop(data->particles, unusable, reports ? list_path : NULL, err);
    if (status == FIRN_OK)
        firn_log_warning("those images are skipped, and their rows are listed in '%s'", list_path);
    free(list_path);
    return status == FIRN_OK ? open_images(settings, data, err) : status;
}

static firn_status skip_bad_images(const firn_settings *settings, bool reports, firn_dataset *data,
                                   firn_error *err)
{
    bool *unusable = NULL;
    int64_t count = 0;
    firn_error report;
    FIRN_TRY(FIRN_ALLOCATE(unusable, data->particles->count, err));
    firn_status status = firn_images_find_unusable(data->images, unusable, &count, &report, err);
    if (status == FIRN_OK && count > 0) {
        firn_log_warning("%s", report.message);
        status = drop_particles(settings, unusable, reports, data, err);
    }
    free(unusable);
    return status;
}

/* They are not needed before the last iteration, which is too late to learn of a bad one. */
static firn_status check_reconstruct_images(const firn_dataset *data, firn_error *err)
{
    int64_t count = 0;
    firn_error report;
    FIRN_TRY(firn_images_find_unusable(data->reconstruct_images, NULL, &count, &report, err));
    if (count == 0)
        return FIRN_OK;
    *err = report;
    firn_error_context(err, "rlnReconstructImageName, whose images cannot be skipped");
    return FIRN_BAD_INPUT;
}

/* The model takes the grid of the first optics group that has particles. */
static firn_status choose_grid(firn_dataset *data, firn_error *err)
{
    const firn_particles *particles = data->particles;
    for (int g = 0; g < particles->optics_count; g++) {
        const firn_geometry *geometry = &particles->optics[g].geometry;
        if (particles->optics_sizes[g] == 0)
            continue;
        if (geometry->box_px < FIRN_SMALLEST_BOX)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s': a box of %d pixels is too small to refine; extract at least %d",
                             particles->path, geometry->box_px, FIRN_SMALLEST_BOX);
        if (data->box_px == 0) {
            data->box_px = geometry->box_px;
            data->pixel_angstrom = geometry->pixel_angstrom;
        }
        if (geometry->box_px / 2 + 1 > data->largest_shell_count)
            data->largest_shell_count = geometry->box_px / 2 + 1;
    }
    return FIRN_OK;
}

/* Segments of one filament overlap, so they must not be in both halves. Given halves that divide
 * filaments are drawn again, unless there is but one. Without numbers, a micrograph counts as one.
 */
static firn_status split_filaments(uint32_t seed, const firn_filaments *filaments,
                                   firn_particles *particles, firn_error *err)
{
    int64_t divided = firn_filaments_in_both_halves(filaments, particles->half);
    if (divided > 0 && filaments->count > 1 && !particles->options.keep_halves) {
        firn_log_note("'%s': %" PRId64 " filaments have segments in both half sets, so the "
                      "particles are split afresh, by filament; --keep_halves keeps the given ones",
                      particles->path, divided);
        memset(particles->half, 0, (size_t)particles->count * sizeof *particles->half);
    }
    return firn_filaments_split_halves(filaments, seed, particles, err);
}

/* Moving a few copies of particles may divide a few filaments. Without numbers, a checkpoint's
 * halves may divide micrographs and yet no filament. */
static firn_status check_filaments(const firn_filaments *filaments, const firn_particles *particles,
                                   firn_error *err)
{
    int64_t divided = firn_filaments_in_both_halves(filaments, particles->half);
    if (divided == 0)
        return FIRN_OK;
    firn_error found;
    firn_error_set(&found,
                   "'%s': %" PRId64 " of %" PRId64
                   " filaments, as rlnMicrographName and rlnHelicalTubeID "
                   "tell them, have segments in both half sets, which inflates the resolution",
                   particles->path, divided, filaments->count);
    if (!particles->options.keep_halves && 2 * divided > filaments->count &&
        (filaments->count == 1 || firn_table_has(particles->table, "rlnHelicalTubeID")))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "%s. Start afresh with numbered filaments, or give --keep_halves",
                         found.message);
    firn_log_warning("%s", found.message);
    return FIRN_OK;
}

static firn_status settle_halves(uint32_t seed, bool continuing, const firn_filaments *filaments,
                                 firn_particles *particles, firn_error *err)
{
    continuing &= particles->half[0] != 0;
    if (filaments && !continuing)
        FIRN_TRY(split_filaments(seed, filaments, particles, err));
    FIRN_TRY(continuing ? firn_particles_check_halves(particles, err)
                        : firn_particles_split_halves(particles, seed, err));
    return filaments ? check_filaments(filaments, particles, err) : FIRN_OK;
}

/* RELION's GUI asks about the CTF, so under its control the user has chosen. */
static firn_status refuse_forgotten_ctf(const firn_particles *particles, bool chosen,
                                        firn_error *err)
{
    if (!firn_particles_have_defoci(particles))
        return FIRN_OK;
    firn_error_set(err,
                   "'%s' has defoci, but without --ctf they are not used, and the map is wrong "
                   "beyond the CTF's first zero; add --ctf, or --no_ctf if that is meant",
                   particles->path);
    if (chosen)
        firn_log_warning("%s", err->message);
    return chosen ? FIRN_OK : FIRN_BAD_INPUT;
}

/* Numbered segments overlap also in a job without --helix. */
static firn_status split_halves(const firn_settings *settings, firn_particles *particles,
                                firn_error *err)
{
    firn_filaments *filaments = NULL;
    if (settings->helix.enabled ||
        (!settings->checkpoint && firn_table_has(particles->table, "rlnHelicalTubeID")))
        FIRN_TRY(firn_filaments_create(particles, &filaments, err));
    bool by_filament = filaments && (settings->helix.enabled || filaments->count > 1);
    firn_status status = settle_halves((uint32_t)settings->random_seed, settings->checkpoint,
                                       by_filament ? filaments : NULL, particles, err);
    firn_filaments_free(filaments);
    return status;
}

static firn_status make_optics(const firn_settings *settings, firn_dataset *data, firn_error *err)
{
    const firn_particles *particles = data->particles;
    data->ctf_mode =
        (firn_ctf_mode){.enabled = particles->has_ctf,
                        .intact_first_peak = settings->ctf_intact_first_peak,
                        .phase_flipped = settings->ctf_phase_flipped || particles->phase_flipped,
                        .only_flip_phases = settings->only_flip_phases};
    FIRN_TRY(FIRN_ALLOCATE(data->optics_tables, particles->optics_count, err));
    for (int g = 0; g < particles->optics_count; g++) {
        if (particles->optics_sizes[g] == 0)
            continue;
        data->premultiplied |= particles->has_ctf && particles->optics[g].premultiplied;
        if (particles->tilts) { /* extraction has removed the odd aberrations */
            particles->optics[g].odd = (firn_zernike){0};
            particles->optics[g].beam_tilt_x_mrad = particles->optics[g].beam_tilt_y_mrad = 0;
        }
        FIRN_TRY(firn_optics_tables_create(particles->optics, particles->optics_count, g,
                                           &data->optics_tables[g], err));
    }
    return FIRN_OK;
}

/* A checkpoint's own table is not written again. */
static firn_status spare_inputs(const firn_settings *settings, const firn_particles *particles,
                                firn_error *err)
{
    if (!settings->checkpoint)
        FIRN_TRY(firn_root_spare_input(settings->output_root, particles->path, err));
    if (settings->optimisation_set_path)
        FIRN_TRY(
            firn_root_spare_input(settings->output_root, settings->optimisation_set_path, err));
    for (int32_t s = 0; s < particles->stack_count; s++)
        if (firn_ends_with(particles->stack_names[s], "_classes.mrcs"))
            FIRN_TRY(firn_root_spare_input(settings->output_root, particles->stack_names[s], err));
    return FIRN_OK;
}

static firn_status load_particles(const firn_settings *settings, firn_particles_options options,
                                  firn_dataset *data, firn_error *err)
{
    firn_tomo_files *files = &data->tomo_files;
    if (!firn_settings_have_tilts(settings))
        return firn_particles_load(settings->particles_path, &options, &data->particles, err);
    FIRN_TRY(firn_tomo_files_find(settings->optimisation_set_path, settings->particles_path,
                                  settings->tomograms_path, settings->trajectories_path, files,
                                  err));
    options.tomograms_path = files->tomograms;
    options.trajectories_path = files->trajectories;
    FIRN_TRY(firn_particles_load(files->particles, &options, &data->particles, err));
    if (!data->particles->tilts)
        return firn_fail(
            err, FIRN_BAD_INPUT,
            "'%s' does not hold stacks of tilt images; extract them with --stack2d, or "
            "give single particles as --i without --ios and --tomograms",
            files->particles);
    data->particles->has_reconstruct_images = false;
    return FIRN_OK;
}

firn_status firn_dataset_open(const firn_settings *settings, bool reports, firn_dataset *data,
                              firn_error *err)
{
    firn_particles_options options = settings->particles;
    options.diameter_angstrom = settings->particle_diameter_angstrom;
    options.helical = settings->helix.enabled;
    FIRN_TRY(load_particles(settings, options, data, err));
    FIRN_TRY(firn_particles_require_search_values(
        data->particles, settings->auto_refine || settings->helix.enabled, err));
    if ((settings->auto_refine || settings->auto_classify) && !settings->ctf && !settings->no_ctf &&
        !settings->checkpoint)
        FIRN_TRY(refuse_forgotten_ctf(data->particles, settings->pipeline_control, err));
    if (reports)
        FIRN_TRY(spare_inputs(settings, data->particles, err));
    FIRN_TRY(open_images(settings, data, err));
    if (settings->skip_bad_images)
        FIRN_TRY(skip_bad_images(settings, reports, data, err));
    if (data->reconstruct_images && reports)
        FIRN_TRY(check_reconstruct_images(data, err));
    FIRN_TRY(choose_grid(data, err));
    if (settings->split_halves || settings->auto_classify)
        FIRN_TRY(split_halves(settings, data->particles, err));
    return make_optics(settings, data, err);
}
