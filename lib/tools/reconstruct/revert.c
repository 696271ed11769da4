#include <stdlib.h>

#include "base/log.h"
#include "io/particles/recentring.h"
#include "tools/reconstruct/displacement.h"
#include "tools/reconstruct/feeder.h"
#include "tools/reconstruct/settings.h"

/* Without their boxes, the optics groups take those of the original stacks. */
static firn_status exchange_names(firn_star *document, firn_error *err)
{
    firn_table *table = NULL;
    for (int b = 0; b < firn_star_block_count(document); b++) {
        firn_table *block = firn_star_block(document, b);
        firn_table_remove(block, "rlnImageSize");
        if (firn_table_has(block, "rlnImageName") && firn_table_has(block, "rlnImageOriginalName"))
            table = block;
    }
    if (!table)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "it lacks the column rlnImageOriginalName; give subtracted particles");
    const char *parked = "firnParkedName";
    FIRN_TRY(firn_table_rename_column(table, "rlnImageName", parked, err));
    FIRN_TRY(firn_table_rename_column(table, "rlnImageOriginalName", "rlnImageName", err));
    return firn_table_rename_column(table, parked, "rlnImageOriginalName", err);
}

static firn_status load_originals(const char *path, firn_views *views, firn_error *err)
{
    firn_star *document = NULL;
    FIRN_TRY(firn_star_read(path, &document, err));
    firn_status status = exchange_names(document, err);
    if (status == FIRN_OK)
        return firn_particles_adopt(document, path, &(firn_particles_options){0}, &views->particles,
                                    err);
    firn_error_context(err, "--revert '%s'", path);
    firn_star_free(document);
    return status;
}

/* Poses may have been refined since, so the map's old centre is projected by the present ones. */
static firn_status restore_origins(const firn_views *views, firn_error *err)
{
    const firn_particles *particles = views->particles;
    double *present[FIRN_RECENTRING_VALUES], *original[FIRN_RECENTRING_VALUES];
    FIRN_TRY(firn_recentring_columns(particles->table, false, present, err));
    FIRN_TRY(firn_recentring_columns(particles->table, true, original, err));
    for (int64_t id = 0; id < particles->count; id++) {
        double moved[FIRN_RECENTRING_VALUES];
        for (int i = 0; i < FIRN_RECENTRING_VALUES; i++) {
            double value = present[i][id];
            moved[i] = value - original[i][id];
            present[i][id] = original[i][id];
            original[i][id] = value;
        }
        firn_matrix orientation = firn_view_orientation(views, id);
        firn_vector seen =
            firn_matrix_apply(&orientation, (firn_vector){moved[2], moved[3], moved[4]});
        firn_table_set_real(particles->table, "rlnOriginXAngst", id,
                            particles->origin_x_angstrom[id] + moved[0] + seen.x);
        firn_table_set_real(particles->table, "rlnOriginYAngst", id,
                            particles->origin_y_angstrom[id] + moved[1] + seen.y);
    }
    return firn_table_check(particles->table, err);
}

static firn_status fit_origins(const firn_views *views, firn_error *err)
{
    if (firn_recentring_is_recorded(views->particles->table))
        return restore_origins(views, err);
    int compared = 0, displaced = 0;
    firn_count_displaced_images(views->particles, &compared, &displaced);
    if (2 * displaced > compared)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--revert '%s': %d of %d images do not lie on their originals, so the "
                         "subtraction centred them anew, but left no record of it. Subtract again "
                         "with firn_particle_subtract, or give --keep_origins and align the "
                         "particles again with a wide --offset_range",
                         views->particles->path, displaced, compared);
    if (compared == 0)
        firn_log_note("the subtracted images cannot be read; the origins are kept, which is right "
                      "unless RELION or an older firn centred the images anew");
    return FIRN_OK;
}

static firn_status write_originals(const firn_views *views, firn_queue *queue, const char *path,
                                   firn_error *err)
{
    FIRN_TRY(firn_views_guard(views, path, NULL, 0, err));
    FIRN_TRY(firn_folder_prepare_for(path, err));
    FIRN_TRY(firn_queue_make(views->particles, FIRN_BY_LINE, queue, err));
    FIRN_TRY(firn_table_select_rows(views->particles->table, queue->ids, queue->count, err));
    FIRN_TRY(firn_star_write(views->particles->document, path, err));
    firn_log_line(" Wrote '%s'", path);
    return FIRN_OK;
}

firn_status firn_subtract_revert(const char *particles_path, const char *folder, bool keep_origins,
                                 firn_error *err)
{
    firn_views views = {0};
    firn_queue queue = {0};
    char *path = NULL;
    firn_status status = firn_format(&path, err, "%soriginal.star", folder);
    if (status == FIRN_OK)
        status = load_originals(particles_path, &views, err);
    if (status == FIRN_OK && !keep_origins)
        status = fit_origins(&views, err);
    if (status == FIRN_OK)
        status = write_originals(&views, &queue, path, err);
    firn_queue_release(&queue);
    firn_views_close(&views);
    free(path);
    return status;
}
