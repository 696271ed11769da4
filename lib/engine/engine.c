#include "engine/engine.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "engine/sampling.h"
#include "engine/schedule.h"

/* ---- Starting ---- */

static void start_half(const firn_model_shape *shape, firn_half_model *half)
{
    half->norm_average = 1;
    for (int g = 0; g < shape->scale_group_count; g++)
        half->group_scale[g] = 1;
    for (int c = 0; c < shape->class_count; c++)
        half->classes[c].summary.weight = 1.0 / shape->class_count;
}

static void start_particles(const firn_particles *particles, firn_model *model)
{
    for (int64_t id = 0; id < particles->count; id++) {
        int half = model->shape.half_count == 2 ? particles->half[id] - 1 : 0;
        model->half_of[id] = (uint8_t)half;
        model->halves[half].group_particle_count[particles->scale_group[id]]++;
        model->assignments[id] =
            (firn_assignment){.rot_deg = particles->rot_deg[id],
                              .tilt_deg = particles->tilt_deg[id],
                              .psi_deg = particles->psi_deg[id],
                              .origin_x_angstrom = particles->origin_x_angstrom[id],
                              .origin_y_angstrom = particles->origin_y_angstrom[id],
                              .norm_correction = particles->norm_correction[id],
                              .class_index = -1};
        if (particles->tilts)
            model->assignments[id].origin_z_angstrom = particles->origin_z_angstrom[id];
    }
}

firn_status firn_engine_create_model(firn_engine *engine, const firn_model_shape *shape,
                                     uint32_t seed, firn_error *err)
{
    FIRN_TRY(firn_model_create(shape, &engine->model, err));
    engine->model->seed = seed;
    for (int h = 0; h < shape->half_count; h++)
        start_half(shape, &engine->model->halves[h]);
    start_particles(engine->data.particles, engine->model);
    engine->split = shape->half_count == 2 ? FIRN_SPLIT_BY_HALF_SET : FIRN_UNSPLIT;
    engine->bank_count = 2;
    return FIRN_OK;
}

firn_status firn_engine_add_method(firn_engine *engine, const firn_method *table, const void *state,
                                   size_t bytes, firn_error *err)
{
    assert(engine->method_count < FIRN_MOST_METHODS);
    char *self = NULL;
    if (bytes > 0) {
        FIRN_TRY(FIRN_ALLOCATE(self, (int64_t)bytes, err));
        memcpy(self, state, bytes);
    }
    engine->methods[engine->method_count].table = table;
    engine->methods[engine->method_count++].self = self;
    return FIRN_OK;
}

firn_status firn_engine_start(firn_engine *engine, firn_error *err)
{
    firn_model *model = engine->model;
    model->sampling = firn_sampling_start(&engine->options, &model->shape);
    model->schedule = firn_schedule_start(&engine->options);
    for (int i = 0; i < engine->method_count; i++)
        if (engine->methods[i].table->start)
            FIRN_TRY(engine->methods[i].table->start(engine->methods[i].self, engine, err));
    return firn_engine_update_directions(engine, err);
}

static firn_status configure_device(firn_engine *engine, int largest_size, firn_error *err)
{
    const firn_model_shape *shape = &engine->model->shape;
    firn_device *device = engine->device;
    firn_job_shape request = {.box_px = shape->box_px,
                              .padding = engine->options.padding,
                              .class_count = shape->class_count,
                              .reference_count = shape->half_count * shape->class_count,
                              .sums_count =
                                  (engine->split == FIRN_UNSPLIT ? 1 : 2) * shape->class_count,
                              .largest_size = largest_size,
                              .particle_count = firn_dataset_image_count(&engine->data),
                              .images = firn_dataset_source(&engine->data),
                              .is_2d = firn_shape_is_2d(shape)};
    int reference_count = shape->half_count * firn_engine_most_classes(engine);
    int sums_count = (engine->split == FIRN_UNSPLIT ? 1 : 2) * firn_engine_most_classes(engine);
    FIRN_TRY(FIRN_ALLOCATE(engine->references, reference_count, err));
    FIRN_TRY(FIRN_ALLOCATE(engine->sums, sums_count, err));
    engine->whole_maps = (firn_maps){.device = firn_shape_is_2d(shape) ? NULL : device,
                                     .box_px = shape->box_px,
                                     .is_2d = firn_shape_is_2d(shape)};
    if (!device)
        return FIRN_OK;
    FIRN_TRY(device->backend->configure(device, &request, err));
    for (int i = 0; i < reference_count; i++)
        FIRN_TRY(device->backend->create_reference(device, &engine->references[i], err));
    for (int i = 0; i < sums_count; i++)
        FIRN_TRY(device->backend->create_sums(device, &engine->sums[i], err));
    return FIRN_OK;
}

firn_status firn_engine_connect(firn_engine *engine, int largest_size, firn_status status,
                                firn_error *err)
{
    const char *stage = "connecting the workers";
    const firn_model_shape *shape = &engine->model->shape;
    if (status == FIRN_OK)
        status = configure_device(engine, largest_size, err);
    FIRN_TRY(firn_engine_agree(engine, FIRN_COST_START, "opening the devices", status, err));

    status = firn_reduction_open(engine->team, engine->device, &engine->balance, &engine->reduction,
                                 err);
    FIRN_TRY(firn_engine_agree(engine, FIRN_COST_START, stage, status, err));
    firn_exchange_setup setup = {
        .team = engine->team,
        .device = engine->device,
        .balance = &engine->balance,
        .thread_count = engine->options.thread_count,
        .class_count = firn_engine_most_classes(engine),
        .reference_count = shape->half_count * firn_engine_most_classes(engine),
        .largest_grid = firn_shape_grid(shape, engine->options.padding, shape->box_px)};
    status = firn_exchange_open(&setup, &engine->exchange, err);
    FIRN_TRY(firn_engine_agree(engine, FIRN_COST_START, stage, status, err));
    status = firn_map_store_create(
        engine->team, engine->whole_maps.device, firn_shape_voxels(shape), engine->bank_count,
        shape->half_count * firn_engine_most_classes(engine) + engine->spare_map_count,
        &engine->maps, err);
    return firn_engine_agree(engine, FIRN_COST_START, stage, status, err);
}

firn_status firn_engine_share_particles(firn_engine *engine, firn_cost cost, firn_error *err)
{
    /* The leader must have room for any follower's batch. */
    double batch_size = engine->device ? engine->device->batch_size : 0, all = batch_size;
    engine->team->sum(engine->team, &all, 1);
    firn_dispatch_free(engine->dispatch);
    firn_particle_queue_free(engine->queue);
    engine->dispatch = NULL;
    firn_status status = firn_particle_queue_create(
        engine->data.particles, firn_images_file_order(engine->data.images), engine->split,
        engine->balance.part_count, &engine->queue, err);
    if (status == FIRN_OK)
        status =
            firn_dispatch_create(engine->team, &engine->balance, engine->queue,
                                 engine->model->assignments, sizeof(firn_assignment),
                                 (int)(engine->device ? batch_size : all), &engine->dispatch, err);
    if (status == FIRN_OK && firn_engine_allows(engine, FIRN_LOCAL_ASSIGNMENTS))
        status =
            firn_dispatch_send_records(engine->dispatch, engine->model->shape.particle_count, err);
    return firn_engine_agree(engine, cost, "sharing out the particles", status, err);
}

/* ---- For the stages ---- */

bool firn_engine_allows(const firn_engine *engine, firn_allowance allowance)
{
    for (int i = 0; i < engine->method_count; i++)
        if (!(engine->methods[i].table->allows & allowance))
            return false;
    return true;
}

void firn_engine_charge(firn_engine *engine, firn_cost cost)
{
    firn_ledger_charge(&engine->ledger, cost, &engine->clock_s);
}

void firn_engine_enter(const firn_engine *engine, const char *stage)
{
    char text[64];
    snprintf(text, sizeof text, "iteration %d, %s", engine->model->schedule.iteration, stage);
    engine->team->enter(engine->team, text);
}

firn_status firn_engine_wait_for_readers(firn_engine *engine, int pending, firn_error *err)
{
    if (!engine->readers.wait)
        return FIRN_OK;
    firn_engine_charge(engine, FIRN_COST_MAXIMISE);
    firn_status status = engine->readers.wait(engine->readers.context, pending, err);
    firn_engine_charge(engine, FIRN_COST_WRITE_WAIT);
    return status;
}

static void release_batch_memory(firn_engine *engine)
{
    if (engine->batch_memory)
        engine->device->backend->host_release(engine->device, engine->batch_memory);
    engine->batch_memory = NULL;
    engine->batch_bytes = 0;
}

firn_status firn_engine_reserve_batch_memory(firn_engine *engine, size_t bytes, firn_error *err)
{
    if (bytes <= engine->batch_bytes)
        return FIRN_OK;
    release_batch_memory(engine);
    engine->batch_memory = engine->device->backend->host_allocate(engine->device, bytes);
    if (!engine->batch_memory)
        return firn_fail(err, FIRN_NO_MEMORY, "out of host memory for a batch of particles");
    engine->batch_bytes = bytes;
    return FIRN_OK;
}

firn_status firn_engine_update_directions(firn_engine *engine, firn_error *err)
{
    firn_model *model = engine->model;
    int order = model->sampling.steps.healpix_order;
    if (order == FIRN_IN_PLANE)
        return model->direction_count > 0 ? FIRN_OK
                                          : firn_model_set_directions(model, &(int32_t){0}, 1, err);
    if (engine->directions && engine->directions->healpix_order == order)
        return FIRN_OK;
    firn_directions_free(engine->directions);
    FIRN_TRY(firn_directions_create(engine->symmetry, order, engine->options.tilt_limit_deg,
                                    &engine->directions, err));
    return firn_model_set_directions(model, engine->directions->pixels, engine->directions->count,
                                     err);
}

firn_status firn_engine_spare_map(firn_engine *engine, int index, float **map, firn_error *err)
{
    int first = firn_engine_maps_per_bank(engine) - engine->spare_map_count;
    return firn_map_store_get(engine->maps, engine->bank, first + index, map, err);
}

void firn_engine_send_maps(firn_engine *engine)
{
    const firn_model_shape *shape = &engine->model->shape;
    if (!engine->withholds_maps)
        return;
    firn_work moved = {0};
    for (int h = 0; h < shape->half_count; h++) {
        for (int c = 0; c < shape->class_count; c++) {
            float *map = (float *)engine->model->halves[h].classes[c].map; /* the store's own */
            if (map != firn_map_store_zeros(engine->maps))
                moved.bytes +=
                    firn_map_store_publish_all(engine->maps, &(int){FIRN_LEADER}, &map, 1);
        }
    }
    engine->withholds_maps = false;
    firn_ledger_add(&engine->ledger, FIRN_COST_EXCHANGE, moved);
    firn_engine_charge(engine, FIRN_COST_EXCHANGE);
}

firn_status firn_engine_save(firn_engine *engine, firn_error *err)
{
    engine->saved_bank = engine->bank;
    for (int i = 0; i < engine->method_count; i++) {
        if (!engine->methods[i].table->save)
            continue;
        firn_status status = engine->methods[i].table->save(engine->methods[i].self, engine, err);
        FIRN_TRY(engine->team->agree(engine->team, "saving", status, err));
    }
    return FIRN_OK;
}

void firn_engine_release(firn_engine *engine)
{
    for (int i = 0; i < engine->method_count; i++) {
        if (engine->methods[i].table->release)
            engine->methods[i].table->release(engine->methods[i].self);
        free(engine->methods[i].self);
    }
    release_batch_memory(engine);
    firn_dispatch_free(engine->dispatch);
    firn_particle_queue_free(engine->queue);
    firn_map_store_free(engine->maps);
    firn_exchange_free(engine->exchange);
    firn_reduction_free(engine->reduction);
    firn_load_balance_release(&engine->balance);
    if (engine->device)
        engine->device->backend->close(engine->device);
    free((void *)engine->references);
    free((void *)engine->sums);
    firn_maps_release(&engine->whole_maps);
    firn_directions_free(engine->directions);
    firn_model_free(engine->model);
    firn_symmetry_free(engine->symmetry);
    firn_dataset_close(&engine->data);
    *engine = (firn_engine){0};
}
