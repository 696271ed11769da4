#include "methods/gradient/method.h"

#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "methods/gradient/schedule.h"
#include "parallel/exchange.h"

firn_status firn_gradient_job_start(firn_refinement *job, firn_error *err)
{
    enum { SMALLEST_SIZE = 2 };
    const firn_model_shape *shape = &job->model->shape;
    if (!job->settings->gradient.enabled)
        return FIRN_OK;
    firn_volume_grid grid =
        firn_volume_grid_for(shape->box_px, job->settings->engine.padding, SMALLEST_SIZE);
    grid.planar = shape->planar;
    return firn_moment_store_open(shape->class_count, grid, &job->moments, err);
}

firn_status firn_gradient_job_prepare(firn_refinement *job, firn_iteration *step, firn_error *err)
{
    const firn_model *model = job->model;
    int class_count = model->shape.class_count, *owners = NULL;
    if (!model->schedule.descends)
        return FIRN_OK;
    FIRN_TRY(FIRN_ALLOCATE(step->earlier_weights, class_count, err));
    FIRN_TRY(FIRN_ALLOCATE(step->activities, class_count, err));
    FIRN_TRY(FIRN_ALLOCATE(owners, class_count, err));
    for (int c = 0; c < class_count; c++) {
        step->earlier_weights[c] = model->halves[0].classes[c].summary.weight;
        owners[c] = firn_exchange_owner(job->exchange, c);
    }
    firn_status status =
        firn_moment_store_reserve(&job->moments, job->team->rank, owners,
                                  firn_model_grid(model, job->settings->engine.padding), err);
    free(owners);
    return status;
}

/* The class that is due for replacement, or -1. */
static int dwindled_class(const firn_settings *settings, const firn_model *model)
{
    const firn_class_model *classes = model->halves[0].classes;
    firn_gradient_phases phases = firn_gradient_phases_of(settings);
    if (model->schedule.iteration <= phases.middle_start ||
        model->schedule.iteration >= phases.middle_end)
        return -1;
    int smallest = 0, filled = 0;
    for (int c = 0; c < model->shape.class_count; c++) {
        filled += classes[c].summary.weight > 0;
        smallest = classes[c].summary.weight < classes[smallest].summary.weight ? c : smallest;
    }
    return classes[smallest].summary.weight * filled < settings->gradient.inactivity_threshold
               ? smallest
               : -1;
}

/* The weights add up to 1 again afterwards. */
static void copy_class(firn_model *model, int from, int to)
{
    firn_half_model *half = &model->halves[0];
    int64_t count = model->direction_count;
    double total = 1 + half->classes[from].summary.weight - half->classes[to].summary.weight;
    firn_model_copy_class(&model->shape, &half->classes[from], &half->classes[to]);
    memcpy(half->direction_weight + to * count, half->direction_weight + from * count,
           (size_t)count * sizeof *half->direction_weight);
    for (int c = 0; c < model->shape.class_count; c++)
        half->classes[c].summary.weight /= total;
    for (int64_t i = 0; i < model->shape.class_count * count; i++)
        half->direction_weight[i] /= total;
}

/* Collective. */
static void replace_class(firn_refinement *job, firn_iteration *step, int dwindled)
{
    firn_model *model = job->model;
    firn_moment_store_activities(&job->moments, job->team,
                                 firn_model_grid(model, job->settings->engine.padding),
                                 step->activities);
    int busiest = 0;
    for (int c = 0; c < model->shape.class_count; c++) {
        step->activities[c] *= model->halves[0].classes[c].summary.weight;
        busiest = step->activities[c] > step->activities[busiest] ? c : busiest;
    }
    if (busiest == dwindled)
        return;
    firn_log_line(" Class %d has dwindled, and starts again as a copy of class %d", dwindled + 1,
                  busiest + 1);
    copy_class(model, busiest, dwindled);
    firn_moment_store_pass(&job->moments, job->team, busiest, dwindled,
                           firn_exchange_owner(job->exchange, dwindled));
    step->replaced_class = dwindled;
}

void firn_gradient_job_gather(firn_refinement *job, firn_iteration *step)
{
    if (!job->model->schedule.descends)
        return;
    int dwindled = dwindled_class(job->settings, job->model);
    if (dwindled >= 0)
        replace_class(job, step, dwindled);
    for (int c = 0; c < job->model->shape.class_count; c++)
        firn_moment_store_pass(&job->moments, job->team, c, c,
                               firn_exchange_owner(job->exchange, c));
}

firn_status firn_gradient_job_save(firn_refinement *job, firn_error *err)
{
    if (!job->settings->gradient.enabled)
        return FIRN_OK;
    firn_status status = job->output ? firn_output_wait(job->output, 0, err) : FIRN_OK;
    job->model->moments = job->moments.saved;
    return firn_moment_store_save(&job->moments, job->team, status, err);
}
