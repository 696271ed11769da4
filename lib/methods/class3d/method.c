#include "methods/class3d/method.h"

#include "base/alloc.h"
#include "engine/new_class.h"
#include "engine/spectra.h"

firn_status firn_class3d_set_reference(firn_engine *engine, firn_iteration *step, int slot,
                                       const float *map, firn_error *err)
{
    const firn_backend *backend = engine->device->backend;
    const firn_reference_filter *filter = &step->reference_filter;
    firn_reference *reference = engine->references[slot];
    double *power = step->reference_power + (int64_t)slot * engine->model->shape.shell_count;
    FIRN_TRY(backend->set_reference(engine->device, reference, map, power, err));
    if (engine->fourier_weights)
        FIRN_TRY(backend->weigh_reference(engine->device, reference, engine->fourier_weights, power,
                                          err));
    if (filter->zero_radius >= 0 || filter->axial_gain)
        FIRN_TRY(backend->filter_reference(engine->device, reference, filter, err));
    return FIRN_OK;
}

static firn_status set_references(void *self, firn_engine *engine, firn_iteration *step, int half,
                                  firn_error *err)
{
    (void)self;
    const firn_model_shape *shape = &engine->model->shape;
    for (int c = 0; c < shape->class_count; c++) {
        int slot = half * shape->class_count + c;
        if (step->searched[slot] &&
            firn_exchange_place_reference(engine->exchange, engine->references[slot], slot))
            FIRN_TRY(firn_class3d_set_reference(engine, step, slot,
                                                engine->model->halves[half].classes[c].map, err));
    }
    return FIRN_OK;
}

/* All that follows a reconstruction without any filter. */
static firn_status finish_map(void *context, firn_engine *engine, firn_iteration *step, int half,
                              int c, firn_error *err)
{
    (void)context;
    double moved_px[3];
    if (!step->lowpasses_last)
        FIRN_TRY(firn_new_class_lowpass_map(engine, step, half, c, err));
    FIRN_TRY(firn_new_class_regularise(engine, step, half, c, moved_px, err));
    if (step->lowpasses_last)
        FIRN_TRY(firn_new_class_lowpass_map(engine, step, half, c, err));
    return firn_new_class_flatten(engine, step,
                                  step->maps[half * engine->model->shape.class_count + c], err);
}

/* The device flattens a map as it makes it, unless something must be done to it first. */
static firn_status make_map(firn_engine *engine, firn_iteration *step, int half, int c,
                            double *prior, firn_error *err)
{
    firn_model *model = engine->model;
    firn_device *device = engine->device;
    firn_class_model *class = &model->halves[half].classes[c];
    int slot = half * model->shape.class_count + c;
    FIRN_TRY(device->backend->mean_weights(device, engine->sums[slot], class->sigma2, err));
    firn_spectra_invert_weights(model->shape.shell_count, engine->options.padding, class);
    FIRN_TRY(firn_new_class_spectra(engine, step, half, c, prior, err));

    if (step->remake_map.run) { /* the device's own map only serves to measure the completeness */
        firn_map_request request = {half, c, engine->sums[slot], .finish = finish_map};
        FIRN_TRY(device->backend->reconstruct(device, engine->sums[slot], prior, 0, NULL,
                                              step->maps[slot], class->completeness, err));
        return step->remake_map.run(step->remake_map.self, engine, step, &request, err);
    }
    bool at_once = firn_new_class_is_only_filtered(engine, step);
    firn_map_filter filter = at_once ? step->flattening : (firn_map_filter){0};
    if (at_once)
        filter.lowpass_shell = firn_new_class_lowpass(&engine->options, model, class);
    FIRN_TRY(device->backend->reconstruct(device, engine->sums[slot], prior,
                                          firn_new_class_gridding_weight(engine, step, half, c),
                                          &filter, step->maps[slot], class->completeness, err));
    return at_once ? FIRN_OK : finish_map(NULL, engine, step, half, c, err);
}

firn_status firn_class3d_reconstruct(firn_engine *engine, firn_iteration *step, int half,
                                     int class_index, firn_error *err)
{
    double *prior = NULL;
    FIRN_TRY(FIRN_ALLOCATE(prior, engine->model->shape.shell_count, err));
    firn_status status = make_map(engine, step, half, class_index, prior, err);
    free(prior);
    return status;
}

static firn_status make_classes(void *self, firn_engine *engine, firn_iteration *step,
                                firn_error *err)
{
    (void)self;
    for (int c = 0; c < engine->model->shape.class_count; c++) {
        if (!firn_iteration_makes(engine, step, c))
            continue;
        FIRN_TRY(
            step->symmetrise_sums.run(step->symmetrise_sums.self, engine, c, engine->sums[c], err));
        FIRN_TRY(firn_class3d_reconstruct(engine, step, 0, c, err));
    }
    return FIRN_OK;
}

static firn_status decide(void *self, firn_engine *engine, firn_iteration *step, firn_error *err)
{
    (void)self, (void)engine, (void)err;
    step->set_references.run = set_references;
    step->make_classes.run = make_classes;
    return FIRN_OK;
}

firn_status firn_class3d_add(firn_engine *engine, firn_error *err)
{
    static const firn_method table = {.decide = decide, .allows = FIRN_ALL_ALLOWANCES};
    return firn_engine_add_method(engine, &table, NULL, 0, err);
}
