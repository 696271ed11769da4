#include "tools/extract/join.h"

#include <string.h>

#include "base/log.h"
#include "base/pipeline.h"
#include "base/progress.h"
#include "tools/extract/plan.h"
#include "tools/images/names.h"

typedef struct {
    firn_table *particles; /* NULL before the first micrograph */
    firn_table *list;
    int64_t list_row;     /* the next to fill */
    firn_key_set dropped; /* labels */
} joint;

static firn_status drop_label(joint *all, const char *label, const char *path, firn_error *err)
{
    int32_t known = all->dropped.count, number = 0;
    FIRN_TRY(firn_key_set_add(&all->dropped, label, strlen(label), &number, err));
    if (number == known)
        firn_log_warning("the column %s is left out, because only some micrographs have it ('%s' "
                         "differs from the first)",
                         label, path);
    firn_table_remove(all->particles, firn_key_set_text(&all->dropped, number));
    return FIRN_OK;
}

static firn_status append_rows(joint *all, const firn_table *table, const char *path,
                               firn_error *err)
{
    if (!all->particles)
        return firn_table_copy(table, &all->particles, err);
    for (int c = firn_table_column_count(all->particles) - 1; c >= 0; c--)
        if (!firn_table_has(table, firn_table_label(all->particles, c)))
            FIRN_TRY(drop_label(all, firn_table_label(all->particles, c), path, err));
    for (int c = 0; c < firn_table_column_count(table); c++)
        if (!firn_table_has(all->particles, firn_table_label(table, c)))
            FIRN_TRY(drop_label(all, firn_table_label(table, c), path, err));
    return firn_table_append_rows(all->particles, table, err);
}

static firn_status append_micrograph(const firn_picks *picks, int m, int64_t count, joint *all,
                                     firn_error *err)
{
    firn_plan plan;
    firn_star *star = NULL;
    firn_status status = firn_plan_name(picks, m, &plan, err);
    if (status == FIRN_OK)
        status = firn_star_read(plan.star_path, &star, err);
    if (status == FIRN_OK) {
        const firn_table *table = firn_block_with_label(star, "rlnImageName");
        status = table && firn_table_row_count(table) == count
                     ? append_rows(all, table, plan.star_path, err)
                     : firn_fail(err, FIRN_BAD_INPUT, "'%s' was replaced during the job",
                                 plan.star_path);
        firn_table_set_text(all->list, "rlnMicrographName", all->list_row,
                            firn_micrograph_name(&picks->micrographs, m));
        firn_table_set_text(all->list, "rlnMicrographCoordinates", all->list_row++, plan.star_path);
    }
    firn_star_free(star);
    firn_plan_release(&plan);
    return status;
}

static firn_status fill(const firn_picks *picks, const double *counts, firn_star *particles,
                        firn_star *list, joint *all, firn_error *err)
{
    int used = 0, count = picks->micrographs.count;
    for (int m = 0; m < count; m++)
        used += counts[m] > 0;
    all->list = firn_star_add_loop(list, "coordinate_files", used);
    /* Doppio reads this line. */
    firn_log_line(" Joining metadata of all particles from %d micrographs in one STAR file...",
                  used);
    firn_progress progress;
    firn_progress_start(&progress, "Joining", count);
    for (int m = 0; m < count; m++) {
        FIRN_TRY(firn_pipeline_check_stop(err));
        if (counts[m] > 0)
            FIRN_TRY(append_micrograph(picks, m, (int64_t)counts[m], all, err));
        firn_progress_add(&progress, 1);
    }
    firn_progress_finish(&progress);
    FIRN_TRY(firn_table_rename(all->particles, "particles", err));
    firn_star_add_copy(particles, picks->optics);
    firn_star_add_copy(particles, all->particles);
    return FIRN_OK;
}

firn_status firn_extract_join(const firn_picks *picks, const double *counts, firn_error *err)
{
    const firn_extract_settings *settings = picks->settings;
    if (!settings->star_path && !settings->pick_list_path)
        return FIRN_OK;
    firn_star *particles = NULL, *list = NULL;
    joint all = {0};
    firn_status status = firn_star_create(&particles, err);
    if (status == FIRN_OK)
        status = firn_star_create(&list, err);
    if (status == FIRN_OK)
        status = fill(picks, counts, particles, list, &all, err);
    if (status == FIRN_OK && settings->pick_list_path)
        status = firn_star_write(list, settings->pick_list_path, err);
    if (status == FIRN_OK && settings->star_path)
        status = firn_star_write(particles, settings->star_path, err);
    firn_key_set_free(&all.dropped);
    firn_table_free(all.particles);
    firn_star_free(particles);
    firn_star_free(list);
    return status;
}
