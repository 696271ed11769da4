#include "methods/class2d/method.h"

#include <string.h>

#include "base/alloc.h"
#include "engine/new_class.h"
#include "engine/particle.h"
#include "methods/host_classes.h"
#include "volume/reconstruction/sums.h"

typedef struct {
    firn_host_classes host;
    firn_complex *sections; /* [class]: the references' transforms, which the device borrows */
    float **unmasked;       /* [class]: room for the new averages; NULL if they are not kept */
} class2d;

/* ---- References ---- */

static firn_status transform_class(const firn_class_task *task)
{
    const firn_model *model = task->engine->model;
    firn_class_scratch *scratch = task->scratch;
    firn_volume_grid grid = scratch->grid;
    int c = task->class_index;
    firn_complex *section = ((class2d *)task->context)->sections + c * firn_host_voxels(grid);
    double *power = task->step->reference_power + (int64_t)c * model->shape.shell_count;
    FIRN_TRY(firn_padded_analyse(scratch->padded, model->halves[0].classes[c].map, true, grid,
                                 section, &scratch->err));
    if (task->engine->fourier_weights)
        firn_padded_weigh(grid, task->engine->fourier_weights, section, power);
    else
        firn_padded_power(scratch->padded, grid, section, power);
    firn_padded_filter(grid, &task->step->reference_filter, section);
    return firn_host_class_set_reference(task, section);
}

static firn_status set_references(void *context, firn_engine *engine, firn_iteration *step,
                                  int half, firn_error *err)
{
    (void)half;
    class2d *self = context;
    int class_count = engine->model->shape.class_count;
    int64_t voxels = firn_host_voxels(firn_model_grid(engine->model, engine->options.padding));
    free(self->sections);
    FIRN_TRY(FIRN_ALLOCATE(self->sections, class_count * voxels, err));
    firn_class_task task = {.context = self, .engine = engine, .step = step};
    return firn_host_classes_run(&self->host, FIRN_SEARCHED_CLASSES, transform_class, task, err);
}

/* ---- Poses. As in RELION, rot and tilt stay as they came. ---- */

static firn_status describe_angles(const firn_search_plan *plan, firn_batch_particle *particle,
                                   firn_candidate_list *candidates, firn_error *err)
{
    firn_euler own = {.psi_deg = plan->model->assignments[particle->id].psi_deg};
    return plan->search.own_orientations
               ? firn_particle_keep_angles(own, particle, candidates, err)
               : firn_usual_pose_rules.describe_angles(plan, particle, candidates, err);
}

/* RELION does not fold this distance at 180 degrees. */
static double assign_angles(const firn_search_plan *plan, const firn_matrix *best,
                            firn_assignment *pose)
{
    (void)plan;
    double before_deg = pose->psi_deg;
    pose->psi_deg = firn_matrix_to_euler(best).psi_deg;
    return fabs(pose->psi_deg - before_deg);
}

/* ---- Averages ---- */

static firn_status finish_average(void *context, firn_engine *engine, firn_iteration *step,
                                  int half, int c, firn_error *err)
{
    const class2d *self = context;
    float *map = step->maps[c];
    double moved_px[3];
    FIRN_TRY(firn_new_class_lowpass_map(engine, step, half, c, err));
    FIRN_TRY(firn_new_class_regularise(engine, step, half, c, moved_px, err));
    if (self->unmasked)
        memcpy(self->unmasked[c], map, firn_shape_voxels(&engine->model->shape) * sizeof *map);
    return firn_new_class_flatten(engine, step, map, err);
}

static firn_status average_class(const firn_class_task *task)
{
    firn_engine *engine = task->engine;
    firn_iteration *step = task->step;
    firn_class_scratch *scratch = task->scratch;
    firn_error *err = &scratch->err;
    int c = task->class_index;
    FIRN_TRY(firn_host_class_spectra(task));
    FIRN_TRY(firn_sums_reconstruct(scratch->padded, scratch->grid, scratch->sums[0], scratch->prior,
                                   firn_new_class_gridding_weight(engine, step, 0, c),
                                   step->maps[c], engine->model->halves[0].classes[c].completeness,
                                   err));
    if (!step->remake_map.run)
        return finish_average(task->context, engine, step, 0, c, err);
    firn_map_request request = {0, c, NULL, scratch->sums[0], finish_average, task->context};
    return step->remake_map.run(step->remake_map.self, engine, step, &request, err);
}

static firn_status make_averages(void *context, firn_engine *engine, firn_iteration *step,
                                 firn_error *err)
{
    class2d *self = context;
    for (int c = 0; c < engine->spare_map_count; c++)
        FIRN_TRY(firn_engine_spare_map(engine, c, &self->unmasked[c], err));
    firn_class_task task = {.context = self, .engine = engine, .step = step};
    return firn_host_classes_run(&self->host, FIRN_OWN_CLASSES, average_class, task, err);
}

/* ---- The table ---- */

static firn_status start(void *self, firn_engine *engine, firn_error *err)
{
    int count = engine->spare_map_count;
    return count > 0 ? FIRN_ALLOCATE(((class2d *)self)->unmasked, count, err) : FIRN_OK;
}

static firn_status decide(void *self, firn_engine *engine, firn_iteration *step, firn_error *err)
{
    (void)engine, (void)err;
    step->set_references.self = self;
    step->set_references.run = set_references;
    step->make_classes = (firn_delegate){self, make_averages};
    step->modes.shift_prior_by_class = true;
    step->poses.describe_angles = describe_angles;
    step->poses.assign_angles = assign_angles;
    return FIRN_OK;
}

static firn_status update(void *self, firn_engine *engine, firn_iteration *step, firn_error *err)
{
    (void)err;
    float *const *unmasked = ((class2d *)self)->unmasked;
    for (int c = 0; c < engine->spare_map_count; c++) {
        firn_class_model *class = &engine->model->halves[0].classes[c];
        if (step->maps[c])
            firn_map_store_publish(engine->maps, firn_exchange_owner(engine->exchange, c),
                                   unmasked[c]);
        class->unmasked = step->maps[c] ? unmasked[c] : class->map;
    }
    return FIRN_OK;
}

static void release(void *context)
{
    class2d *self = context;
    firn_host_classes_release(&self->host);
    free(self->sections);
    free((void *)self->unmasked);
}

firn_status firn_class2d_add(firn_engine *engine, bool keeps_unmasked, firn_error *err)
{
    static const firn_method table = {.start = start,
                                      .decide = decide,
                                      .update = update,
                                      .release = release,
                                      .allows = FIRN_LOCAL_ASSIGNMENTS};
    engine->spare_map_count = keeps_unmasked ? engine->model->shape.class_count : 0;
    return firn_engine_add_method(engine, &table, &(class2d){0}, sizeof(class2d), err);
}
