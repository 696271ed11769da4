#include "methods/gradient/method.h"

#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "engine/new_class.h"
#include "methods/host_classes.h"
#include "volume/reconstruction/sums.h"

typedef struct {
    firn_gradient_schedule schedule;
    firn_moment_store *moments;
    firn_host_classes host;
    double *earlier_weights; /* [class], as the iteration began */
    double *activities;      /* [class]: room to compare them */
    int *owners;             /* [class] */
    int replaced_class;      /* has just become a copy of another; -1 for none */
} gradient;

static const firn_attachment_kind saved_moments = {FIRN_ONE_ITEM, sizeof(const firn_moments *)};

const firn_moments *firn_gradient_moments_of(const firn_model *model)
{
    return *(const firn_moments **)firn_model_attached(model, &saved_moments);
}

/* ---- Classes that dwindle ---- */

/* The class that is due for replacement, or -1. */
static int dwindled_class(const firn_gradient_schedule *schedule, const firn_model *model)
{
    const firn_class_model *classes = model->halves[0].classes;
    if (model->schedule.iteration <= schedule->middle_start ||
        model->schedule.iteration >= schedule->middle_end)
        return -1;
    int smallest = 0, filled = 0;
    for (int c = 0; c < model->shape.class_count; c++) {
        filled += classes[c].summary.weight > 0;
        smallest = classes[c].summary.weight < classes[smallest].summary.weight ? c : smallest;
    }
    return classes[smallest].summary.weight * filled < schedule->options.inactivity_threshold
               ? smallest
               : -1;
}

/* The weights add up to 1 again afterwards. */
static void copy_class(firn_model *model, int from, int to)
{
    firn_half_model *half = &model->halves[0];
    double total = 1 + half->classes[from].summary.weight - half->classes[to].summary.weight;
    firn_model_copy_class(model, from, to);
    for (int c = 0; c < model->shape.class_count; c++)
        half->classes[c].summary.weight /= total;
    for (int64_t i = 0; i < (int64_t)model->shape.class_count * model->direction_count; i++)
        half->direction_weight[i] /= total;
}

/* Collective. Makes it a copy of the most active class, and says whether it did. */
static bool replace_class(gradient *self, firn_team *team, firn_volume_grid grid, int dwindled,
                          firn_model *model)
{
    firn_moment_store_activities(self->moments, team, grid, self->activities);
    int busiest = 0;
    for (int c = 0; c < model->shape.class_count; c++) {
        self->activities[c] *= model->halves[0].classes[c].summary.weight;
        busiest = self->activities[c] > self->activities[busiest] ? c : busiest;
    }
    if (busiest == dwindled)
        return false;
    firn_log_line(" Class %d has dwindled, and starts again as a copy of class %d", dwindled + 1,
                  busiest + 1);
    copy_class(model, busiest, dwindled);
    firn_moment_store_pass(self->moments, team, busiest, dwindled, self->owners[dwindled]);
    return true;
}

/* ---- The step ---- */

/* A small class takes a smaller step. */
static firn_status descend(const firn_class_task *task, const float *old_map,
                           const firn_map_filter *filter, float *map)
{
    const gradient *self = task->context;
    const firn_model *model = task->engine->model;
    firn_class_scratch *scratch = task->scratch;
    firn_error *err = &scratch->err;
    int c = task->class_index;
    double step = firn_gradient_step(&self->schedule, model->schedule.iteration) *
                  (1 - exp(-(3 * model->shape.class_count + 10) * self->earlier_weights[c]));
    FIRN_TRY(firn_host_class_spectra(task));
    firn_sums_completeness(scratch->padded, scratch->grid, scratch->sums[0], scratch->prior,
                           model->halves[0].classes[c].completeness);
    firn_padded_spectrum spectrum = {scratch->grid, scratch->padded, scratch->coefficients};
    FIRN_TRY(firn_maps_analyse(&task->engine->whole_maps, old_map, &spectrum, err));
    FIRN_TRY(firn_descend(scratch->grid, scratch->sums, step, task->step->tau2_fudge,
                          &self->moments->own[c], scratch->coefficients, err));
    return firn_maps_synthesise(&task->engine->whole_maps, &spectrum, filter, map, err);
}

/* A class that the batch has missed takes no step, and nor does a new copy, which thus parts from
 * its original. */
static firn_status move_class(const firn_class_task *task)
{
    const gradient *self = task->context;
    const firn_model *model = task->engine->model;
    int c = task->class_index;
    const float *old_map = model->halves[0].classes[c].map;
    float *map = task->step->maps[c];
    if (c == self->replaced_class ||
        firn_statistics_class_weight(&task->step->sums[0], model, c) == 0)
        memcpy(map, old_map, firn_shape_voxels(&model->shape) * sizeof *map);
    else if (firn_new_class_is_only_filtered(task->engine, task->step))
        return descend(task, old_map, &task->step->flattening, map);
    else
        FIRN_TRY(descend(task, old_map, NULL, map));
    double moved_px[3];
    FIRN_TRY(
        firn_new_class_regularise(task->engine, task->step, 0, c, moved_px, &task->scratch->err));
    if (moved_px[0] != 0 || moved_px[1] != 0 || moved_px[2] != 0)
        firn_moments_translate(&self->moments->own[c], moved_px);
    return firn_new_class_flatten(task->engine, task->step, map, &task->scratch->err);
}

static firn_status move_classes(void *context, firn_engine *engine, firn_iteration *step,
                                firn_error *err)
{
    gradient *self = context;
    firn_team *team = engine->team;
    firn_model *model = engine->model;
    firn_volume_grid grid = firn_model_grid(model, engine->options.padding);
    for (int c = 0; c < model->shape.class_count; c++)
        self->owners[c] = firn_exchange_owner(engine->exchange, c);
    firn_status status =
        firn_moment_store_reserve(self->moments, team->rank, self->owners, grid, err);
    FIRN_TRY(firn_engine_agree(engine, FIRN_COST_MAXIMISE, "making room for moments", status, err));

    int dwindled = dwindled_class(&self->schedule, model);
    bool replaced = dwindled >= 0 && replace_class(self, team, grid, dwindled, model);
    self->replaced_class = replaced ? dwindled : -1;
    for (int c = 0; c < model->shape.class_count; c++)
        firn_moment_store_pass(self->moments, team, c, c, self->owners[c]);
    firn_class_task task = {.context = self, .engine = engine, .step = step};
    status = firn_host_classes_run(&self->host, FIRN_OWN_CLASSES, move_class, task, err);
    if (status == FIRN_NUMERIC_ERROR)
        firn_error_context(err, "taking a step, which --grad_stepsize can lower");
    return status;
}

/* ---- The table ---- */

static firn_status start(void *context, firn_engine *engine, firn_error *err)
{
    enum { SMALLEST_SIZE = 2 };
    gradient *self = context;
    const firn_model_shape *shape = &engine->model->shape;
    FIRN_TRY(FIRN_ALLOCATE(self->earlier_weights, shape->class_count, err));
    FIRN_TRY(FIRN_ALLOCATE(self->activities, shape->class_count, err));
    FIRN_TRY(FIRN_ALLOCATE(self->owners, shape->class_count, err));
    FIRN_TRY(firn_model_attach(engine->model, &saved_moments, err));
    firn_volume_grid grid = firn_shape_grid(shape, engine->options.padding, SMALLEST_SIZE);
    return firn_moment_store_open(shape->class_count, grid, self->moments, err);
}

static void plan_step(gradient *self, const firn_model *model, firn_iteration *step)
{
    for (int c = 0; c < model->shape.class_count; c++)
        self->earlier_weights[c] = model->halves[0].classes[c].summary.weight;
    step->set_count = 2;
    step->modes.insert_residual = step->updates_empty_classes = true;
    step->memory = model->schedule.subset_size > 0 ? self->schedule.options.memory : 0;
    step->make_classes = (firn_delegate){self, move_classes};
}

static firn_status decide(void *context, firn_engine *engine, firn_iteration *step, firn_error *err)
{
    gradient *self = context;
    const firn_gradient_schedule *schedule = &self->schedule;
    firn_model *model = engine->model;
    const firn_model_shape *shape = &model->shape;
    int iteration = model->schedule.iteration;
    int64_t batch_size =
        engine->options.skip_maximize ? 0 : firn_gradient_batch_size(schedule, shape, iteration);
    model->schedule.subset_size = batch_size;
    step->reviews = iteration == 1 || iteration % 10 == 0;
    step->is_saved = iteration % schedule->options.write_interval == 0 || batch_size == 0 ||
                     iteration == schedule->iteration_count;

    bool finds_grey_scale = engine->options.first_iteration_cc && iteration == 1;
    bool descends = !finds_grey_scale && !firn_gradient_is_closing(schedule, iteration);
    if (descends)
        plan_step(self, model, step);
    if (descends || firn_shape_is_2d(shape)) {
        /* Steps need longer to settle, and a batch is too small for a short move to mean much. */
        step->centres &= iteration < schedule->middle_end;
        step->least_centring_px = fmax(2, 0.01 * shape->diameter_angstrom / shape->pixel_angstrom);
        step->tau2_fudge = firn_gradient_fudge(schedule, iteration);
    }
    if (batch_size == 0)
        return FIRN_OK;
    FIRN_TRY(FIRN_ALLOCATE(step->subset, batch_size, err));
    return firn_gradient_draw_batch(model, step->subset, err);
}

/* The last copy of the model still borrows the moments that are about to be replaced. */
static firn_status save(void *context, firn_engine *engine, firn_error *err)
{
    const gradient *self = context;
    firn_status status = firn_engine_wait_for_readers(engine, 0, err);
    *(const firn_moments **)firn_model_attached(engine->model, &saved_moments) =
        self->moments->saved;
    return firn_moment_store_save(self->moments, engine->team, status, err);
}

static void release(void *context)
{
    gradient *self = context;
    firn_host_classes_release(&self->host);
    free(self->earlier_weights);
    free(self->activities);
    free(self->owners);
}

firn_status firn_gradient_add(firn_engine *engine, const firn_gradient_schedule *schedule,
                              firn_moment_store *moments, firn_error *err)
{
    static const firn_method table = {
        .start = start, .decide = decide, .save = save, .release = release};
    const firn_model_shape *shape = &engine->model->shape;
    engine->split = FIRN_SPLIT_BY_PARITY;
    /* A step reads the last maps, which need not be the last that are being written. */
    engine->bank_count = 3;
    /* Most particles have no recent pose to search around. */
    engine->options.stays_global = true;
    if (engine->options.max_significant == 0)
        engine->options.max_significant = (firn_shape_is_2d(shape) ? 5 : 100) * shape->class_count;
    gradient self = {.schedule = *schedule, .moments = moments};
    return firn_engine_add_method(engine, &table, &self, sizeof self, err);
}
