#include "tools/picks/picks.h"

#include "io/stack.h"
#include "job/checkpoint/inputs.h"
#include "methods/ctf/fit.h"
#include "tools/common/names.h"

static firn_status check_diameter(const firn_views *views, double diameter_angstrom,
                                  firn_error *err)
{
    const firn_geometry *geometry = firn_views_first_geometry(views);
    double box_angstrom = geometry->box_px * geometry->pixel_angstrom;
    if (diameter_angstrom <= box_angstrom && diameter_angstrom >= box_angstrom / 10)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "--particle_diameter %g is %s the images, which are %g A wide; it is the "
                     "particle's longest extent in angstrom",
                     diameter_angstrom,
                     diameter_angstrom > box_angstrom ? "larger than" : "under a tenth of",
                     box_angstrom);
}

firn_status firn_picks_open_views(const firn_picks_options *options, const char *skipped_path,
                                  firn_views *views, firn_error *err)
{
    firn_particles_options loading = options->particles;
    loading.diameter_angstrom = options->diameter_angstrom;
    FIRN_TRY(firn_particles_load(options->path, &loading, &views->particles, err));
    FIRN_TRY(check_diameter(views, options->diameter_angstrom, err));
    views->allow_opposite_contrast = true; /* there is no reference to judge it by */
    return firn_views_open_images(views, options->skips_bad_images ? skipped_path : NULL, true,
                                  err);
}

firn_status firn_picks_summarise(const firn_views *views, firn_picks_summary *out, firn_error *err)
{
    const firn_geometry *geometry = firn_views_first_geometry(views);
    firn_input_files stacks = {0};
    firn_digest sum = {0};
    firn_status status = firn_input_files_add_stacks(views->particles, &stacks, err);
    if (status == FIRN_OK)
        status = firn_input_files_digest(&stacks, err);
    for (int i = 0; i < stacks.count; i++)
        firn_digest_add(&sum, &stacks.files[i].digest.checksum, sizeof(uint32_t));
    firn_input_files_release(&stacks);
    firn_error reason;
    *out = (firn_picks_summary){.count = views->particles->count,
                                .grid = {geometry->box_px, geometry->pixel_angstrom},
                                .checksum = sum.checksum,
                                .has_whole_ctfs =
                                    firn_ctf_check_particles(views->particles, &reason) == FIRN_OK};
    return status;
}

static firn_status locate_stacks(const firn_particles *particles, firn_error *err)
{
    char *path = NULL;
    bool beside = false;
    firn_status status = FIRN_OK;
    for (int64_t i = 0, stack = -1; status == FIRN_OK && i < particles->count; i++) {
        int64_t id = particles->file_order[i];
        if (particles->stack[id] != stack) {
            stack = particles->stack[id];
            free(path);
            status = firn_locate_file(particles->stack_names[stack], particles->path, &path,
                                      &beside, err);
        }
        if (status == FIRN_OK && beside)
            firn_name_image(particles->table, "rlnImageName", id, particles->image_index[id], path);
    }
    free(path);
    return status;
}

void firn_picks_locate_mtfs(const firn_particles *particles)
{
    firn_table *optics = firn_star_find(particles->document, "optics");
    for (int g = 0; firn_table_has(optics, "rlnMtfFileName") && g < particles->optics_count; g++) {
        char *path = NULL;
        bool beside = false;
        firn_error absent; /* loading has judged that */
        if (firn_locate_file(firn_table_texts(optics, "rlnMtfFileName")[g], particles->path, &path,
                             &beside, &absent) == FIRN_OK)
            firn_table_set_text(optics, "rlnMtfFileName", g, path);
        free(path);
    }
}

firn_status firn_picks_write(const firn_views *views, const char *path, firn_error *err)
{
    FIRN_TRY(firn_views_guard(views, path, NULL, 0, err));
    FIRN_TRY(locate_stacks(views->particles, err));
    firn_picks_locate_mtfs(views->particles);
    return firn_star_write(views->particles->document, path, err);
}
