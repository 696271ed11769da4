#include "refine/dataset.h"

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"

static firn_status open_images(const firn_settings *settings, firn_dataset *data, firn_error *err)
{
    firn_images_options options = {.thread_count = settings->thread_count,
                                   .max_memory_bytes = settings->max_memory_bytes,
                                   .processes_on_host = settings->processes_on_host,
                                   .preread = settings->preread_images,
                                   .diameter_angstrom = settings->particle_diameter_angstrom};
    return firn_images_open(data->particles, &options, &data->images, err);
}

static firn_status drop_particles(const firn_settings *settings, const bool *unusable, bool reports,
                                  firn_dataset *data, firn_error *err)
{
    char *list_path = NULL;
    FIRN_TRY(firn_format(&list_path, err, "%s_skipped.star", settings->output_root));
    firn_images_close(data->images);
    data->images = NULL;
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

/* The model takes the grid of the first optics group that has particles. */
static firn_status choose_grid(firn_dataset *data, firn_error *err)
{
    const firn_particles *particles = data->particles;
    const firn_optics_group *first = NULL;
    for (int g = 0; g < particles->optics_count; g++) {
        const firn_optics_group *group = &particles->optics[g];
        if (particles->optics_sizes[g] == 0)
            continue;
        if (!first) {
            first = group;
            data->box_px = group->geometry.box_px;
            data->pixel_angstrom = group->geometry.pixel_angstrom;
        }
        if (group->geometry.box_px != data->box_px ||
            fabs(group->geometry.pixel_angstrom - data->pixel_angstrom) > 1e-3)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s': optics group '%s' has box %d at %g A a pixel, but '%s' has box "
                             "%d at %g A. Groups of different sizes are not supported yet: extract "
                             "all particles with one box and pixel size",
                             particles->path, first->name, data->box_px, data->pixel_angstrom,
                             group->name, group->geometry.box_px, group->geometry.pixel_angstrom);
    }
    if (data->box_px < FIRN_SMALLEST_BOX)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s': a box of %d pixels is too small to refine; extract at least %d",
                         particles->path, data->box_px, FIRN_SMALLEST_BOX);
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

firn_status firn_dataset_open(const firn_settings *settings, bool reports, firn_dataset *data,
                              firn_error *err)
{
    FIRN_TRY(
        firn_particles_load(settings->particles_path, &settings->particles, &data->particles, err));
    if (settings->auto_refine && data->particles->has_reconstruct_images)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s': the column rlnReconstructImageName is not supported yet; remove it "
                         "to reconstruct the final map from the images that are aligned",
                         settings->particles_path);
    FIRN_TRY(open_images(settings, data, err));
    if (settings->skip_bad_images)
        FIRN_TRY(skip_bad_images(settings, reports, data, err));
    FIRN_TRY(choose_grid(data, err));
    if (settings->split_halves)
        FIRN_TRY(
            firn_particles_split_halves(data->particles, (uint32_t)settings->random_seed, err));
    return make_optics(settings, data, err);
}

void firn_dataset_close(firn_dataset *data)
{
    for (int g = 0; data->optics_tables && g < data->particles->optics_count; g++)
        firn_optics_tables_free(&data->optics_tables[g]);
    free(data->optics_tables);
    firn_images_close(data->images);
    firn_particles_free(data->particles);
    *data = (firn_dataset){0};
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
