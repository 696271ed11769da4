#include "engine/maximisation.h"

#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "engine/schedule.h"
#include "engine/spectra.h"

/* ---- Parameters ---- */

static firn_changes changes_of(const firn_model *model, const firn_iteration *step)
{
    firn_totals all = {0};
    for (int h = 0; h < model->shape.half_count; h++)
        firn_totals_add(&all, step->sums[h].totals);
    return firn_totals_changes(&all);
}

static void join_statistics(firn_model *model, firn_iteration *step)
{
    firn_statistics_add(&step->sums[0], &step->sums[1]);
    for (int g = 0; g < model->shape.scale_group_count; g++)
        model->halves[0].group_particle_count[g] += model->halves[1].group_particle_count[g];
}

static firn_status update_parameters(const firn_engine_options *options, const firn_dataset *data,
                                     firn_model *model, firn_iteration *step, firn_error *err)
{
    bool finds_grey_scale = options->first_iteration_cc && model->schedule.iteration == 1;
    firn_updates updates = {.noise = !options->fix_sigma_noise && !step->correlation,
                            .norm = options->correct_norm,
                            .scale = options->correct_scale && model->shape.scale_group_count > 1 &&
                                     !finds_grey_scale,
                            .offset = !options->fix_sigma_offset,
                            .keep_directions = options->skip_rotate,
                            .premultiplied = data->premultiplied,
                            .correlation = step->correlation,
                            .class_offsets = step->modes.shift_prior_by_class,
                            .memory = step->memory};
    firn_schedule_record_changes(options, changes_of(model, step), model);
    if (model->schedule.converged)
        join_statistics(model, step);
    for (int h = 0; h < step->model_count; h++)
        FIRN_TRY(firn_statistics_update(&step->sums[h], updates, model, &model->halves[h], err));
    return FIRN_OK;
}

/* ---- Room for the results ---- */

/* Neither the bank of the last maps nor that of the last files. */
static int free_bank(const firn_engine *engine)
{
    int bank = 0;
    while (bank == engine->bank || bank == engine->saved_bank)
        bank++;
    return bank;
}

/* The last iteration also writes over the other bank, so it waits for all readers. */
static firn_status find_maps(firn_engine *engine, firn_iteration *step, firn_error *err)
{
    const firn_model *model = engine->model;
    int class_count = model->shape.class_count;
    engine->bank = free_bank(engine);
    FIRN_TRY(FIRN_ALLOCATE(step->maps, (int64_t)step->model_count * class_count, err));
    for (int slot = 0; slot < step->model_count * class_count; slot++)
        if (model->halves[0].classes[slot % class_count].summary.weight > 0 ||
            step->updates_empty_classes)
            FIRN_TRY(firn_map_store_get(engine->maps, engine->bank, slot, &step->maps[slot], err));
    return firn_engine_wait_for_readers(engine, model->schedule.converged ? 0 : 1, err);
}

static firn_status prepare(firn_engine *engine, firn_iteration *step, firn_error *err)
{
    const firn_model_shape *shape = &engine->model->shape;
    step->model_count = engine->model->schedule.converged ? 1 : shape->half_count;
    FIRN_TRY(update_parameters(&engine->options, &engine->data, engine->model, step, err));
    if (engine->data.premultiplied && shape->half_count == 1) {
        FIRN_TRY(FIRN_ALLOCATE(step->ssnr_gain, shape->shell_count, err));
        firn_statistics_mean_transfer(&step->sums[0], shape->box_px, step->ssnr_gain);
    }
    return find_maps(engine, step, err);
}

/* ---- The new model, on every rank ---- */

/* Collective. */
static void publish_classes(firn_engine *engine, const firn_iteration *step, int *owners)
{
    firn_model *model = engine->model;
    int class_count = model->shape.class_count, count = step->model_count * class_count;
    size_t bytes = sizeof(double) * FIRN_CLASS_SPECTRUM_COUNT * model->shape.shell_count;
    for (int slot = 0; slot < count; slot++) {
        int half = slot / class_count, c = slot % class_count;
        firn_class_model *class = &model->halves[half].classes[c];
        owners[slot] = firn_exchange_half_owner(engine->exchange, half, c);
        if (step->maps[slot]) {
            engine->team->broadcast(engine->team, owners[slot], class->ssnr, bytes);
            class->map = step->maps[slot];
        } else {
            memset(class->ssnr, 0, bytes);
            class->map = firn_map_store_zeros(engine->maps);
        }
        firn_spectra_summarise(model, class);
    }
    engine->withholds_maps =
        firn_engine_allows(engine, FIRN_LOCAL_MAPS) &&
        firn_map_store_only_leader_has(engine->maps, owners, step->maps, count);
    firn_work moved = {0};
    if (!engine->withholds_maps)
        moved.bytes = firn_map_store_publish_all(engine->maps, owners, step->maps, count);
    firn_ledger_add(&engine->ledger, FIRN_COST_EXCHANGE, moved);
}

/* Collective. */
static firn_status make_classes(firn_engine *engine, firn_iteration *step, firn_error *err)
{
    int *owners = NULL;
    firn_status status = step->make_classes.run(step->make_classes.self, engine, step, err);
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(owners, firn_engine_maps_per_bank(engine), err);
    status = firn_engine_agree(engine, FIRN_COST_MAXIMISE, "reconstruction", status, err);
    if (status == FIRN_OK)
        publish_classes(engine, step, owners);
    free(owners);
    return status;
}

static void copy_first_class(firn_model *model)
{
    firn_half_model *half = &model->halves[0];
    int class_count = model->shape.class_count;
    half->classes[0].summary.weight = 1.0 / class_count;
    for (int32_t d = 0; d < model->direction_count; d++)
        half->direction_weight[d] /= class_count;
    for (int c = 1; c < class_count; c++)
        firn_model_copy_class(model, 0, c);
}

static void note_emptied_classes(const firn_model *model, const firn_iteration *step)
{
    firn_text numbers = {0};
    for (int c = 0; c < model->shape.class_count; c++)
        if (step->searched[c] && model->halves[0].classes[c].summary.weight == 0)
            firn_text_printf(&numbers, " %d", c + 1);
    if (numbers.length > 0)
        firn_log_note("these classes have lost all their particles:%s", firn_text_string(&numbers));
    firn_text_free(&numbers);
}

firn_status firn_maximise(firn_engine *engine, firn_iteration *step, firn_error *err)
{
    firn_engine_enter(engine, "maximisation");
    firn_status status = prepare(engine, step, err);
    FIRN_TRY(firn_engine_agree(engine, FIRN_COST_MAXIMISE, "updating parameters", status, err));
    FIRN_TRY(firn_iteration_add_sums(engine, step, err));
    FIRN_TRY(make_classes(engine, step, err));
    firn_engine_charge(engine, engine->team->size > 1 ? FIRN_COST_EXCHANGE : FIRN_COST_MAXIMISE);
    FIRN_TRY(firn_iteration_call_methods(engine, step, FIRN_UPDATE, err));
    if (step->single_class)
        copy_first_class(engine->model);
    note_emptied_classes(engine->model, step);
    firn_schedule_update_resolution(&engine->options, engine->model);
    return FIRN_OK;
}
