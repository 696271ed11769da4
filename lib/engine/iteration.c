#include "engine/iteration.h"

#include "base/alloc.h"

firn_status firn_iteration_call_methods(firn_engine *engine, firn_iteration *step,
                                        firn_method_entry entry, firn_error *err)
{
    static const char *const stages[] = {"deciding", "planning the search", "updating"};
    firn_cost cost = entry == FIRN_PLAN_SEARCH ? FIRN_COST_ACCURACY : FIRN_COST_MAXIMISE;
    for (int i = 0; i < engine->method_count; i++) {
        const firn_method *table = engine->methods[i].table;
        firn_method_stage *const entries[] = {table->decide, table->plan_search, table->update};
        if (!entries[entry])
            continue;
        firn_status status = entries[entry](engine->methods[i].self, engine, step, err);
        FIRN_TRY(firn_engine_agree(engine, cost, stages[entry], status, err));
    }
    return FIRN_OK;
}

static firn_status make_planes(const firn_engine_options *options, const firn_dataset *data,
                               const firn_model *model, firn_iteration *step, firn_error *err)
{
    const firn_particles *particles = data->particles;
    firn_plane_sizes sizes = {.box_px = model->shape.box_px,
                              .pixel_angstrom = model->shape.pixel_angstrom,
                              .padding = options->padding,
                              .coarse_size = model->schedule.coarse_size,
                              .alignment_size = model->schedule.alignment_size,
                              .current_size = model->schedule.current_size,
                              .correlation = step->correlation};
    FIRN_TRY(FIRN_ALLOCATE(step->planes, particles->geometry_count, err));
    step->plane_count = particles->geometry_count;
    for (int g = 0; g < particles->optics_count; g++) {
        int geometry = particles->geometry_of_optics[g];
        if (particles->optics_sizes[g] > 0 && !step->planes[geometry])
            FIRN_TRY(firn_plane_create(&particles->geometries[geometry], &sizes,
                                       &step->planes[geometry], err));
    }
    return FIRN_OK;
}

static float *noise_weight_of(const firn_dataset *data, const firn_model *model,
                              const firn_iteration *step, int half, int group)
{
    int64_t spectrum = (int64_t)half * model->shape.optics_group_count + group;
    return step->noise_weight + spectrum * data->largest_shell_count;
}

static firn_status invert_noise(const firn_dataset *data, const firn_model *model,
                                firn_iteration *step, firn_error *err)
{
    const firn_model_shape *shape = &model->shape;
    int spectrum_count = shape->half_count * shape->optics_group_count;
    FIRN_TRY(FIRN_ALLOCATE(step->noise_weight, (int64_t)spectrum_count * data->largest_shell_count,
                           err));
    for (int i = 0; i < spectrum_count; i++) {
        int half = i / shape->optics_group_count, g = i % shape->optics_group_count;
        const firn_geometry *geometry = &data->particles->optics[g].geometry;
        const double *noise = model->halves[half].noise + (int64_t)g * shape->shell_count;
        float *weight = noise_weight_of(data, model, step, half, g);
        for (int j = 0; j < data->largest_shell_count; j++) {
            int shell = firn_dataset_model_shell(data, geometry, j);
            weight[j] = shell < 0 ? 0 : (float)(1 / noise[shell]);
        }
    }
    return FIRN_OK;
}

firn_status firn_iteration_open(const firn_engine *engine, firn_iteration *step, firn_error *err)
{
    const firn_model_shape *shape = &engine->model->shape;
    FIRN_TRY(make_planes(&engine->options, &engine->data, engine->model, step, err));
    FIRN_TRY(invert_noise(&engine->data, engine->model, step, err));
    FIRN_TRY(FIRN_ALLOCATE(step->groups, shape->optics_group_count, err));
    FIRN_TRY(FIRN_ALLOCATE(step->reference_power,
                           (int64_t)shape->half_count * shape->class_count * shape->shell_count,
                           err));
    return engine->device->backend->begin_iteration(engine->device,
                                                    engine->model->schedule.current_size, err);
}

firn_imaging firn_iteration_imaging(const firn_engine *engine, firn_iteration *step, int half,
                                    int geometry)
{
    const firn_particles *particles = engine->data.particles;
    const firn_model_shape *shape = &engine->model->shape;
    for (int g = 0; g < particles->optics_count; g++) {
        step->groups[g] = (firn_group_optics){0};
        if (particles->geometry_of_optics[g] == geometry && particles->optics_sizes[g] > 0)
            step->groups[g] = (firn_group_optics){
                .noise_weight = noise_weight_of(&engine->data, engine->model, step, half, g),
                .even_aberration_rad = engine->data.optics_tables[g].even_aberration_rad,
                .correction = engine->data.optics_tables[g].correction,
                .premultiplied = particles->has_ctf && particles->optics[g].premultiplied};
    }
    return (firn_imaging){.plane = step->planes[geometry],
                          .references = engine->references + (int64_t)half * shape->class_count,
                          .class_count = shape->class_count,
                          .group_count = particles->optics_count,
                          .groups = step->groups,
                          .ctf_mode = engine->data.ctf_mode,
                          .reference_has_ctf = engine->options.ctf_uncorrected_reference &&
                                               engine->model->schedule.iteration == 1};
}

firn_status firn_iteration_send_sums(firn_engine *engine, const firn_iteration *step,
                                     firn_packed_ball ball, const int *owners, firn_error *err)
{
    firn_reduced_sums volumes = {ball, step->set_count, engine->model->shape.class_count,
                                 engine->sums, owners};
    firn_work moved = {0};
    firn_exchange_borrow_threads(engine->exchange, false);
    firn_status status = firn_reduction_add(engine->reduction, &volumes, &moved.bytes, err);
    firn_exchange_borrow_threads(engine->exchange, true);
    firn_ledger_add(&engine->ledger, FIRN_COST_EXCHANGE, moved);
    return firn_engine_agree(engine, FIRN_COST_EXCHANGE, "adding the ranks' sums", status, err);
}

firn_status firn_iteration_add_sums(firn_engine *engine, const firn_iteration *step,
                                    firn_error *err)
{
    const firn_model *model = engine->model;
    int class_count = model->shape.class_count, count = step->set_count * class_count;
    int *owners = NULL;
    if (engine->balance.count == 1)
        return FIRN_OK;
    firn_status status = FIRN_ALLOCATE(owners, count, err);
    status = firn_engine_agree(engine, FIRN_COST_EXCHANGE, "finding the owners", status, err);
    for (int slot = 0; status == FIRN_OK && slot < count; slot++)
        owners[slot] =
            model->halves[0].classes[slot % class_count].summary.weight > 0
                ? firn_exchange_half_owner(engine->exchange, slot / class_count, slot % class_count)
                : -1;
    firn_packed_ball ball = firn_packed_ball_whole(firn_model_grid(model, engine->options.padding));
    if (status == FIRN_OK)
        status = firn_iteration_send_sums(engine, step, ball, owners, err);
    for (int slot = 0; status == FIRN_OK && engine->device && slot < count; slot++)
        if (owners[slot] >= 0 && owners[slot] != engine->team->rank)
            engine->device->backend->clear_sums(engine->device, engine->sums[slot]);
    free(owners);
    return status;
}

void firn_iteration_release(firn_iteration *step)
{
    for (int i = 0; i < step->plane_count; i++)
        firn_plane_free(step->planes[i]);
    free((void *)step->planes);
    free(step->searched);
    free(step->subset);
    firn_offsets_free(step->offsets);
    free(step->noise_weight);
    free(step->groups);
    free(step->reference_power);
    for (int h = 0; h < 2; h++)
        firn_statistics_release(&step->sums[h]);
    free((void *)step->maps);
    free(step->ssnr_gain);
    *step = (firn_iteration){0};
}
