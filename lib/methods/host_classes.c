#include "methods/host_classes.h"

#include <omp.h>

#include "base/alloc.h"
#include "engine/new_class.h"
#include "volume/reconstruction/sums.h"

/* ---- Scratch space ---- */

static firn_status open_host(const firn_engine_options *options, const firn_model *model,
                             firn_volume_grid grid, firn_host_classes *host, firn_error *err)
{
    const firn_model_shape *shape = &model->shape;
    int count = grid.planar ? (int)fmin(options->thread_count, shape->class_count) : 1;
    FIRN_TRY(FIRN_ALLOCATE(host->scratch, count, err));
    host->count = count;
    for (firn_class_scratch *scratch = host->scratch; scratch < host->scratch + count; scratch++) {
        FIRN_TRY(firn_padded_create(grid, &scratch->padded, err));
        FIRN_TRY(FIRN_ALLOCATE(scratch->prior, shape->shell_count, err));
    }
    return FIRN_OK;
}

static firn_status fit_scratch(const firn_engine *engine, firn_volume_grid grid,
                               firn_class_scratch *scratch, firn_error *err)
{
    scratch->grid = grid;
    FIRN_TRY(FIRN_RESIZE(scratch->coefficients, firn_host_voxels(grid), err));
    for (int set = 0; set < (engine->split == FIRN_UNSPLIT ? 1 : 2); set++)
        FIRN_TRY(FIRN_RESIZE(scratch->sums[set], firn_host_voxels(grid), err));
    return FIRN_OK;
}

static firn_status fit_host(const firn_engine *engine, firn_host_classes *host, firn_error *err)
{
    firn_volume_grid grid = firn_model_grid(engine->model, engine->options.padding);
    if (!host->scratch)
        FIRN_TRY(open_host(&engine->options, engine->model, grid, host, err));
    for (int i = 0; i < host->count; i++)
        if (host->scratch[i].grid.reach != grid.reach)
            FIRN_TRY(fit_scratch(engine, grid, &host->scratch[i], err));
    return FIRN_OK;
}

void firn_host_classes_release(firn_host_classes *host)
{
    for (int i = 0; i < host->count; i++) {
        firn_class_scratch *scratch = &host->scratch[i];
        firn_padded_free(scratch->padded);
        free(scratch->coefficients);
        free(scratch->sums[0]);
        free(scratch->sums[1]);
        free(scratch->prior);
    }
    free(host->scratch);
    *host = (firn_host_classes){0};
}

/* ---- Sharing classes among threads ---- */

static firn_status fetch_sums(const firn_class_task *task, firn_error *err)
{
    const firn_iteration *step = task->step;
    firn_device *device = task->engine->device;
    firn_volume_grid grid = task->scratch->grid;
    size_t count = (size_t)firn_host_voxels(grid);
    for (int set = 0; set < step->set_count; set++) {
        int c = task->class_index;
        firn_sums *theirs = task->engine->sums[set * task->engine->model->shape.class_count + c];
        firn_sum *sums = task->scratch->sums[set];
        if (!grid.planar)
            FIRN_TRY(step->symmetrise_sums.run(step->symmetrise_sums.self, task->engine, c, theirs,
                                               err));
        firn_status status = FIRN_OK;
#pragma omp critical(firn_host_classes_device)
        status =
            device->backend->read_sums(device, theirs, grid.planar ? count : 0, count, sums, err);
        FIRN_TRY(status);
        if (grid.planar)
            firn_sums_add_mates(grid, sums);
    }
    return FIRN_OK;
}

/* After a failure the scratch keeps its message, and takes no more tasks. */
static void run_task(firn_class_choice choice, firn_class_work *work, firn_class_task task, int c,
                     firn_class_scratch *scratch)
{
    bool chosen = choice == FIRN_OWN_CLASSES ? firn_iteration_makes(task.engine, task.step, c)
                                             : task.step->searched[c];
    if (!chosen || scratch->status != FIRN_OK)
        return;
    task.class_index = scratch->class_index = c;
    task.scratch = scratch;
    if (choice == FIRN_OWN_CLASSES)
        scratch->status = fetch_sums(&task, &scratch->err);
    if (scratch->status == FIRN_OK)
        scratch->status = work(&task);
}

firn_status firn_host_classes_run(firn_host_classes *host, firn_class_choice choice,
                                  firn_class_work *work, firn_class_task task, firn_error *err)
{
    int class_count = task.engine->model->shape.class_count;
    if (!task.engine->device)
        return FIRN_OK;
    FIRN_TRY(fit_host(task.engine, host, err));
    if (host->count == 1) { /* outside a region, where a map's loops find the pool of threads */
        for (int c = 0; c < class_count; c++)
            run_task(choice, work, task, c, host->scratch);
    } else {
#pragma omp parallel for schedule(dynamic) num_threads(host->count)
        for (int c = 0; c < class_count; c++)
            run_task(choice, work, task, c, &host->scratch[omp_get_thread_num()]);
    }
    const firn_class_scratch *failed = NULL;
    for (const firn_class_scratch *s = host->scratch; s < host->scratch + host->count; s++)
        if (s->status != FIRN_OK && (!failed || s->class_index < failed->class_index))
            failed = s;
    if (!failed)
        return FIRN_OK;
    *err = failed->err;
    return failed->status;
}

firn_status firn_host_class_set_reference(const firn_class_task *task, const firn_complex *section)
{
    firn_device *device = task->engine->device;
    firn_status status = FIRN_OK;
#pragma omp critical(firn_host_classes_device)
    status = device->backend->set_planar_reference(
        device, task->engine->references[task->class_index], section, &task->scratch->err);
    return status;
}

firn_status firn_host_class_spectra(const firn_class_task *task)
{
    firn_class_scratch *scratch = task->scratch;
    firn_model *model = task->engine->model;
    firn_class_model *class = &model->halves[0].classes[task->class_index];
    firn_sums_variance(scratch->padded, scratch->grid, scratch->sums[0], class->sigma2);
    return firn_new_class_spectra(task->engine, task->step, 0, task->class_index, scratch->prior,
                                  &scratch->err);
}
