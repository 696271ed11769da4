#include "report/page/postprocess.h"

#include "base/log.h"
#include "report/page/page.h"

static const float *cube_of(const firn_mrc *map, int box_px)
{
    return map->nx == box_px && map->ny == box_px && map->nz == box_px ? map->values : NULL;
}

firn_status firn_job_take_postprocess(firn_job *job, const firn_postprocess_results *results,
                                      firn_error *err)
{
    job->kind = FIRN_JOB_POSTPROCESS;
    if (results->star)
        FIRN_TRY(firn_star_copy(results->star, &job->postprocess, err));
    int box_px = results->map.nx;
    const float *values = cube_of(&results->map, box_px), *mask = cube_of(&results->mask, box_px);
    if (!values)
        return FIRN_OK;
    job->class_count = 1;
    job->box_px = box_px;
    job->pixel_angstrom = results->map.pixel_angstrom;
    if (mask)
        FIRN_TRY(firn_job_take_mask(job, mask, err));
    FIRN_TRY(firn_job_clear_pictures(job, err));
    FIRN_TRY(firn_job_draw_class(job, 0, values, err));
    FIRN_TRY(firn_job_finish_pictures(job, err));
    const float *local = cube_of(&results->local_resolution, box_px);
    firn_map_window map = firn_job_window(job, values);
    return local ? firn_draw_local_resolution(&map, local, mask, &job->local, err) : FIRN_OK;
}

void firn_report_postprocess(const firn_postprocess_results *results)
{
    firn_job job = {0};
    firn_text_printf(&job.name, "%s", results->output_root);
    firn_text_printf(&job.program, "firn %s", FIRN_VERSION);
    firn_job_add_command(&job, results->argument_count, results->arguments);
    for (int s = 0; s < results->stage_count; s++)
        firn_job_add_time(&job, results->stages[s].name, results->stages[s].seconds);
    if (!results->running)
        firn_job_end(&job, results->outcome, results->message);
    firn_error err;
    if (firn_job_take_postprocess(&job, results, &err) != FIRN_OK ||
        firn_page_publish(&job, results->output_root, &err) != FIRN_OK)
        firn_log_warning("the job's page is not up to date: %s", err.message);
    firn_job_release(&job);
}
