#include "engine/dataset.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/output_root.h"
#include "base/text.h"

static firn_status open_images(const firn_settings *settings, firn_dataset *data, firn_error *err)
{
    firn_images_options options = {.thread_count = settings->engine.thread_count,
                                   .max_memory_bytes = settings->max_memory_bytes,
                                   .processes_on_host = settings->processes_on_host,
                                   .preread = settings->preread_images,
                                   .diameter_angstrom = settings->particle_diameter_angstrom};
    FIRN_TRY(firn_images_open(data->particles, &options, &data->images, err));
    if (!settings->auto_refine || !data->particles->has_reconstruct_images)
        return FIRN_OK;
    firn_images_options uncached = {.thread_count = settings->engine.thread_count};
    FIRN_TRY(firn_particles_view_reconstruct_images(data->particles, &data->reconstruct_view, err));
    firn_status status =
        firn_images_open(&data->reconstruct_view, &uncached, &data->reconstruct_images, err);
    if (status != FIRN_OK)
        firn_error_context(err, "rlnReconstructImageName");
    return status;
}

static void close_images(firn_dataset *data)
{
    firn_images_close(data->images);
    firn_images_close(data->reconstruct_images);
    firn_particles_release_view(&data->reconstruct_view);
    data->images = data->reconstruct_images = NULL;
}

static firn_status drop_particles(const firn_settings *settings, const bool *unusable, bool reports,
                                  firn_dataset *data, firn_error *err)
{
    char *list_path = NULL;
    FIRN_TRY(firn_format(&list_path, err, "%s_skipped.star", settings->output_root));
    close_images(data);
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

/* Segments of one filament overlap, so they must not be in both halves. */
static firn_status split_halves(uint32_t seed, firn_dataset *data, firn_error *err)
{
    if (data->filaments)
        FIRN_TRY(firn_filaments_split_halves(data->filaments, seed, data->particles, err));
    FIRN_TRY(firn_particles_split_halves(data->particles, seed, err));
    int64_t shared =
        data->filaments ? firn_filaments_in_both_halves(data->filaments, data->particles->half) : 0;
    if (shared > 0)
        firn_log_warning("'%s': %" PRId64 " filaments have segments in both half sets, which "
                         "inflates the resolution; remove the column rlnRandomSubset to split the "
                         "particles by filament",
                         data->particles->path, shared);
    return FIRN_OK;
}

static firn_status make_optics(const firn_settings *settings, firn_dataset *data, firn_error *err)
{
    const firn_particles *particles = data->particles;
    data->ctf_mode = (firn_ctf_mode){.enabled = particles->has_ctf,
                                     .intact_first_peak = settings->ctf_intact_first_peak,
                                     .phase_flipped = settings->ctf_phase_flipped,
                                     .only_flip_phases = settings->only_flip_phases};
    FIRN_TRY(FIRN_ALLOCATE(data->optics_tables, particles->optics_count, err));
    for (int g = 0; g < particles->optics_count; g++) {
        if (particles->optics_sizes[g] == 0)
            continue;
        data->premultiplied |= particles->has_ctf && particles->optics[g].premultiplied;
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
    for (int32_t s = 0; s < particles->stack_count; s++)
        if (firn_ends_with(particles->stack_names[s], "_classes.mrcs"))
            FIRN_TRY(firn_root_spare_input(settings->output_root, particles->stack_names[s], err));
    return FIRN_OK;
}

firn_status firn_dataset_open(const firn_settings *settings, bool reports, firn_dataset *data,
                              firn_error *err)
{
    FIRN_TRY(
        firn_particles_load(settings->particles_path, &settings->particles, &data->particles, err));
    if (reports)
        FIRN_TRY(spare_inputs(settings, data->particles, err));
    FIRN_TRY(open_images(settings, data, err));
    if (settings->skip_bad_images)
        FIRN_TRY(skip_bad_images(settings, reports, data, err));
    if (data->reconstruct_images && reports)
        FIRN_TRY(check_reconstruct_images(data, err));
    FIRN_TRY(choose_grid(data, err));
    if (settings->helix.enabled)
        FIRN_TRY(firn_filaments_create(data->particles, &data->filaments, err));
    if (settings->split_halves)
        FIRN_TRY(split_halves((uint32_t)settings->random_seed, data, err));
    return make_optics(settings, data, err);
}

void firn_dataset_close(firn_dataset *data)
{
    for (int g = 0; data->optics_tables && g < data->particles->optics_count; g++)
        firn_optics_tables_free(&data->optics_tables[g]);
    free(data->optics_tables);
    for (int i = 0; i < data->retired_count; i++)
        firn_optics_tables_free(&data->retired_tables[i]);
    free(data->retired_tables);
    firn_filaments_free(data->filaments);
    close_images(data);
    firn_particles_free(data->particles);
    *data = (firn_dataset){0};
}

firn_status firn_dataset_renew_optics(firn_dataset *data, firn_error *err)
{
    const firn_particles *particles = data->particles;
    FIRN_TRY(FIRN_RESIZE(data->retired_tables, data->retired_count + particles->optics_count, err));
    for (int g = 0; g < particles->optics_count; g++) {
        if (particles->optics_sizes[g] == 0)
            continue;
        data->retired_tables[data->retired_count++] = data->optics_tables[g];
        FIRN_TRY(firn_optics_tables_create(particles->optics, particles->optics_count, g,
                                           &data->optics_tables[g], err));
    }
    return FIRN_OK;
}

static firn_status read_image(void *context, int64_t id, bool kept, float *image, firn_error *err)
{
    const firn_dataset *data = context;
    int64_t count = data->particles->count;
    return id < count ? firn_images_read(data->images, id, kept, image, err)
                      : firn_images_read(data->reconstruct_images, id - count, true, image, err);
}

firn_image_source firn_dataset_source(firn_dataset *data)
{
    return (firn_image_source){data, read_image};
}

int64_t firn_dataset_image_count(const firn_dataset *data)
{
    return data->particles->count * (data->reconstruct_images ? 2 : 1);
}

int firn_dataset_model_shell(const firn_dataset *data, const firn_geometry *geometry, int shell)
{
    double box_ratio =
        geometry->box_px * geometry->pixel_angstrom / (data->box_px * data->pixel_angstrom);
    double model_shell = round(shell / box_ratio);
    return model_shell <= data->box_px / 2 ? (int)model_shell : -1;
}

firn_status firn_dataset_explain(const firn_dataset *data, firn_status status, firn_error *err)
{
    int64_t count = 0;
    firn_error report, unreadable;
    if (status == FIRN_BAD_INPUT &&
        firn_images_find_unusable(data->images, NULL, &count, &report, &unreadable) == FIRN_OK &&
        count > 0)
        *err = report;
    return status;
}
