#include "methods/gradient/host_classes.h"

#include <string.h>

#include "base/alloc.h"
#include "engine/schedule.h"
#include "engine/spectra.h"
#include "methods/class2d/average.h"
#include "methods/gradient/schedule.h"
#include "methods/helix/method.h"
#include "parallel/exchange.h"
#include "volume/centre.h"
#include "volume/mask.h"

typedef struct {
    const firn_refinement *job;
    const firn_iteration *step;
    const firn_targets *to;
    double fudge;
    const float *solvent_mask; /* NULL for none */
} task;

static firn_class_model *class_of(const task *t, int c)
{
    return &t->job->model->halves[0].classes[c];
}

static size_t map_bytes(const task *t)
{
    return (size_t)firn_shape_voxels(&t->job->model->shape) * sizeof(float);
}

static firn_status fetch_sums(void *context, int c, firn_bench *bench)
{
    const task *t = context;
    const firn_refinement *job = t->job;
    firn_volume_grid grid = job->workshop.grid;
    size_t count = (size_t)firn_host_voxels(grid);
    for (int half = 0; half < firn_model_sum_halves(job->model); half++) {
        int slot = half * job->model->shape.class_count + c;
        if (!grid.planar)
            FIRN_TRY(firn_helix_job_complete_sums(job, slot, class_of(t, c)->summary.helix,
                                                  &bench->err));
        FIRN_TRY(job->device->backend->read_sums(job->device, slot, grid.planar ? count : 0, count,
                                                 bench->sums[half], &bench->err));
        if (grid.planar)
            firn_sums_add_mates(grid, bench->sums[half]);
    }
    return FIRN_OK;
}

/* Leaves the prior variance, times T, in the bench. */
static firn_status estimate_spectra(const task *t, int c, firn_bench *bench)
{
    firn_volume_grid grid = t->job->workshop.grid;
    firn_class_model *class = class_of(t, c);
    int shells = t->job->model->shape.shell_count;
    FIRN_TRY(firn_sums_variance(grid, bench->sums[0], class->sigma2, &bench->err));
    firn_spectra_from_power(shells, t->step->reference_power + (int64_t)c * shells,
                            t->to->ssnr_gain, t->fudge, class);
    if (!firn_spectra_are_finite(shells, class))
        return firn_fail(&bench->err, FIRN_NUMERIC_ERROR,
                         "class %d is not finite; check that the images are normalised%s", c + 1,
                         t->job->settings->gradient.enabled ? ", or lower --grad_stepsize" : "");
    for (int j = 0; j < shells; j++)
        bench->spectrum[j] = t->fudge * class->tau2[j];
    return firn_sums_completeness(grid, bench->sums[0], bench->spectrum, class->completeness,
                                  &bench->err);
}

/* ---- What follows either kind of update ---- */

/* The last maps stay where the particles' origins put them. Gradient steps need longer to settle,
 * and their batches are too small for a short move to mean anything. */
static firn_status centre(const task *t, int c, float *map, firn_error *err)
{
    const firn_settings *settings = t->job->settings;
    const firn_model *model = t->job->model;
    const firn_model_shape *shape = &model->shape;
    bool gradient = settings->gradient.enabled;
    int end =
        gradient ? firn_gradient_phases_of(settings).middle_end : settings->engine.iteration_count;
    if (!settings->engine.center_classes || model->schedule.iteration >= end)
        return FIRN_OK;
    double limit_px = model->sampling.steps.offset_range_angstrom / shape->pixel_angstrom;
    double least_px =
        gradient ? fmax(2, 0.01 * shape->diameter_angstrom / shape->pixel_angstrom) : 0;
    double offset_px[3];
    FIRN_TRY(firn_map_mass_offset(shape->box_px, firn_shape_dimensions(shape), INFINITY, map,
                                  offset_px, err));
    double distance_px = hypot(hypot(offset_px[0], offset_px[1]), offset_px[2]);
    if (distance_px <= least_px)
        return FIRN_OK;
    for (int axis = 0; axis < 3; axis++)
        offset_px[axis] *= fmin(1, limit_px / distance_px);
    firn_map_translate(shape->box_px, firn_shape_dimensions(shape), offset_px, map);
    if (model->schedule.descends)
        firn_moments_translate(&t->job->moments.own[c], offset_px);
    return FIRN_OK;
}

/* As firn_solvent_flatten does on a device. */
static void flatten(const task *t, firn_bench *bench, float *map)
{
    const firn_model_shape *shape = &t->job->model->shape;
    const firn_input_maps *inputs = &t->job->inputs;
    int64_t voxels = firn_shape_voxels(shape);
    if (inputs->lowpass_mask) {
        firn_mask_multiply(inputs->lowpass_mask, voxels, map, bench->spare);
        double shell = round(firn_shell_at(shape, t->job->settings->engine.lowpass_angstrom));
        firn_host_lowpass(bench->plain, fmin(fmax(1, shell), shape->box_px), bench->spare);
    }
    if (t->solvent_mask)
        firn_mask_multiply(t->solvent_mask, voxels, map, map);
    for (int64_t i = 0; inputs->lowpass_mask && i < voxels; i++)
        map[i] += bench->spare[i];
    if (inputs->second_mask)
        firn_mask_flatten_inside(inputs->second_mask, voxels, map);
}

static firn_status finish(const task *t, int c, firn_bench *bench)
{
    float *map = t->to->maps[c];
    t->to->fits[c] = (firn_helix_fit){.helix = class_of(t, c)->summary.helix};
    FIRN_TRY(firn_helix_job_symmetrise(t->job, &t->to->fits[c], map, &bench->err));
    FIRN_TRY(centre(t, c, map, &bench->err));
    if (t->step->unmasked)
        memcpy(t->step->unmasked[c], map, map_bytes(t));
    if (t->job->settings->engine.flatten_solvent)
        flatten(t, bench, map);
    return FIRN_OK;
}

/* ---- The updates ---- */

static firn_status average_class(void *context, int c, firn_bench *bench)
{
    const task *t = context;
    const firn_settings *settings = t->job->settings;
    const firn_model *model = t->job->model;
    firn_volume_grid grid = t->job->workshop.grid;
    firn_class_model *class = class_of(t, c);
    float *map = t->to->maps[c];
    FIRN_TRY(estimate_spectra(t, c, bench));
    firn_sums_regularise(grid, bench->spectrum, bench->sums[0]);
    double weight = class->summary.weight * t->step->sums[0].totals->weight;
    FIRN_TRY(bench->convolver
                 ? firn_sums_compensate(grid, bench->sums[0], weight, bench->convolver,
                                        bench->coefficients, &bench->err)
                 : firn_sums_divide(grid, bench->sums[0], bench->coefficients, &bench->err));
    FIRN_TRY(firn_padded_synthesise(bench->padded, grid, bench->coefficients, map, &bench->err));
    firn_padded_correct(bench->padded, true, map);
    if (firn_schedule_filters(settings, model->schedule.iteration)) {
        double shell = firn_shell_at(&model->shape, settings->engine.initial_lowpass_angstrom);
        firn_host_lowpass(bench->plain, shell, map);
        firn_spectra_lowpass(model->shape.shell_count, shell, class);
    }
    return finish(t, c, bench);
}

/* A small class takes a smaller step. One that the batch has missed takes none, and nor does a new
 * copy, which thus parts from its original. */
static firn_status move_class(void *context, int c, firn_bench *bench)
{
    const task *t = context;
    const firn_model *model = t->job->model;
    firn_volume_grid grid = t->job->workshop.grid;
    if (c == t->step->replaced_class ||
        firn_statistics_class_weight(&t->step->sums[0], model, c) == 0) {
        memcpy(t->to->maps[c], class_of(t, c)->map, map_bytes(t));
        return finish(t, c, bench);
    }
    double step = firn_gradient_step(t->job->settings, model) *
                  (1 - exp(-(3 * model->shape.class_count + 10) * t->step->earlier_weights[c]));
    FIRN_TRY(estimate_spectra(t, c, bench));
    FIRN_TRY(firn_padded_analyse(bench->padded, class_of(t, c)->map, false, grid,
                                 bench->coefficients, &bench->err));
    FIRN_TRY(firn_descend(grid, bench->sums, step, t->fudge, &t->job->moments.own[c],
                          bench->coefficients, &bench->err));
    FIRN_TRY(firn_padded_synthesise(bench->padded, grid, bench->coefficients, t->to->maps[c],
                                    &bench->err));
    firn_padded_correct(bench->padded, false, t->to->maps[c]);
    return finish(t, c, bench);
}

static int list_own_classes(const task *t, int *classes)
{
    int count = 0;
    for (int c = 0; c < t->job->model->shape.class_count; c++)
        if (t->to->maps[c] && firn_exchange_owner(t->job->exchange, c) == t->job->team->rank)
            classes[count++] = c;
    return count;
}

firn_status firn_host_classes_make(firn_refinement *job, const firn_iteration *step,
                                   const firn_targets *to, firn_error *err)
{
    if (!job->device)
        return FIRN_OK;
    task t = {job, step, to, firn_gradient_fudge(job->settings, job->model), NULL};
    firn_map_filter filter = {.flatten = job->settings->engine.flatten_solvent,
                              .mask = job->inputs.solvent_mask};
    FIRN_TRY(firn_helix_job_flattening(job, &filter, err));
    if (filter.flatten)
        t.solvent_mask = filter.mask ? filter.mask : job->workshop.sphere;

    int *classes = NULL;
    FIRN_TRY(FIRN_ALLOCATE(classes, job->model->shape.class_count, err));
    firn_status status =
        firn_workshop_run(&job->workshop, classes, list_own_classes(&t, classes), fetch_sums,
                          job->model->schedule.descends ? move_class : average_class, &t, err);
    free(classes);
    return status;
}
