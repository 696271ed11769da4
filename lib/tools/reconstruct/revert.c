#include <stdlib.h>

#include "base/log.h"
#include "tools/reconstruct/feeder.h"
#include "tools/reconstruct/subtract.h"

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

static firn_status write_originals(const firn_views *views, firn_queue *queue, const char *path,
                                   firn_error *err)
{
    FIRN_TRY(firn_views_guard(views, path, NULL, 0, err));
    FIRN_TRY(firn_folder_prepare_for(path, err));
    FIRN_TRY(firn_queue_make(views->particles, FIRN_BY_LINE, queue, err));
    FIRN_TRY(firn_table_select_rows(views->particles->table, queue->ids, queue->count, err));
    FIRN_TRY(firn_star_write(views->particles->document, path, err));
    firn_log_line(" Wrote '%s'", path);
    firn_log_note("the origins are unchanged; if the subtraction centred the particles anew, they "
                  "do not fit the original images until those are aligned again");
    return FIRN_OK;
}

firn_status firn_subtract_revert(const char *particles_path, const char *folder, firn_error *err)
{
    firn_views views = {0};
    firn_queue queue = {0};
    char *path = NULL;
    firn_status status = firn_format(&path, err, "%soriginal.star", folder);
    if (status == FIRN_OK)
        status = load_originals(particles_path, &views, err);
    if (status == FIRN_OK)
        status = write_originals(&views, &queue, path, err);
    firn_queue_release(&queue);
    firn_views_close(&views);
    free(path);
    return status;
}
