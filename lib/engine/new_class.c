#include "engine/new_class.h"

#include "engine/schedule.h"
#include "engine/spectra.h"
#include "volume/centre.h"

firn_status firn_new_class_spectra(const firn_engine *engine, const firn_iteration *step, int half,
                                   int class_index, double *prior, firn_error *err)
{
    firn_model *model = engine->model;
    firn_class_model *class = &model->halves[half].classes[class_index];
    int shells = model->shape.shell_count;
    const double *power = engine->fixed_tau2
                              ? engine->fixed_tau2
                              : step->reference_power + (int64_t)class_index * shells;
    if (model->shape.half_count == 2 || step->compares_sets)
        firn_spectra_from_fsc(shells, step->tau2_fudge,
                              model->schedule.converged || step->compares_sets, class);
    else
        firn_spectra_from_power(shells, power, step->ssnr_gain, step->tau2_fudge, class);
    if (!firn_spectra_are_finite(shells, class))
        return firn_fail(err, FIRN_NUMERIC_ERROR,
                         "the sums of class %d are not finite; check that the images are "
                         "normalised, and that the reference has their grey scale",
                         class_index + 1);
    for (int j = 0; j < shells; j++)
        prior[j] = step->tau2_fudge * class->tau2[j];
    return FIRN_OK;
}

double firn_new_class_lowpass(const firn_engine_options *options, const firn_model *model,
                              firn_class_model *class)
{
    if (!firn_schedule_filters(options, model->schedule.iteration))
        return 0;
    double shell = firn_shell_at(&model->shape, options->initial_lowpass_angstrom);
    firn_spectra_lowpass(model->shape.shell_count, shell, class);
    return shell;
}

firn_status firn_new_class_lowpass_map(firn_engine *engine, const firn_iteration *step, int half,
                                       int class_index, firn_error *err)
{
    const firn_model_shape *shape = &engine->model->shape;
    double shell = firn_new_class_lowpass(&engine->options, engine->model,
                                          &engine->model->halves[half].classes[class_index]);
    float *map = step->maps[half * shape->class_count + class_index];
    if (shell == 0)
        return FIRN_OK;
    return firn_maps_filter(&engine->whole_maps, &(firn_map_filter){.lowpass_shell = shell}, map,
                            err);
}

double firn_new_class_gridding_weight(const firn_engine *engine, const firn_iteration *step,
                                      int half, int class_index)
{
    if (!engine->options.iterative_gridding)
        return 0;
    return engine->model->halves[half].classes[class_index].summary.weight *
           step->sums[half].totals->weight;
}

bool firn_new_class_is_only_filtered(const firn_engine *engine, const firn_iteration *step)
{
    return step->regulariser_count == 0 && !step->centres &&
           !(step->flattens && (engine->second_mask || engine->lowpass_mask));
}

firn_status firn_new_class_regularise(firn_engine *engine, firn_iteration *step, int half,
                                      int class_index, double moved_px[3], firn_error *err)
{
    float *map = step->maps[half * engine->model->shape.class_count + class_index];
    moved_px[0] = moved_px[1] = moved_px[2] = 0;
    for (int i = 0; i < step->regulariser_count; i++) {
        const firn_regulariser *next = &step->regularisers[i];
        if (next->apply)
            FIRN_TRY(next->apply(next->self, engine, step, half, class_index, map, err));
    }
    if (!step->centres)
        return FIRN_OK;
    /* A map moves by no more than the particles' shifts can follow in one iteration. */
    const firn_model_shape *shape = &engine->model->shape;
    double limit_px = engine->model->sampling.steps.offset_range_angstrom / shape->pixel_angstrom;
    return firn_map_centre(shape->box_px, shape->dimensions, step->least_centring_px, limit_px, map,
                           moved_px, err);
}

firn_status firn_new_class_flatten(firn_engine *engine, const firn_iteration *step, float *map,
                                   firn_error *err)
{
    const firn_model_shape *shape = &engine->model->shape;
    firn_solvent_regions regions = {.lowpass_mask = engine->lowpass_mask,
                                    .second_mask = engine->second_mask};
    if (!step->flattens ||
        (!step->flattening.flatten && !regions.lowpass_mask && !regions.second_mask))
        return FIRN_OK;
    if (regions.lowpass_mask)
        regions.lowpass_shell = (int)fmin(
            fmax(1, round(firn_shell_at(shape, engine->options.lowpass_angstrom))), shape->box_px);
    return firn_maps_flatten_solvent(&engine->whole_maps, &step->flattening, &regions, map, err);
}
