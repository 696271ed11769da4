#include "job/start.h"

#include <pthread.h>

#include "base/alloc.h"
#include "base/progress.h"
#include "engine/accuracy.h"
#include "engine/schedule.h"
#include "job/checkpoint/restore.h"
#include "job/first_model.h"
#include "job/resources.h"
#include "methods/ctf/method.h"
#include "parallel/exchange.h"

/* A worker loads about this much between two looks at progress and at requests to stop. */
#define LOAD_ROUND_BYTES 512e6

/* ---- The device ---- */

typedef struct {
    firn_device_opener opener;
    pthread_t thread;
    bool on_thread;
    firn_device *device;
    firn_status status;
    firn_error err;
} opening;

static void *open_device(void *context)
{
    opening *o = context;
    o->status = o->opener.open(o->opener.context, &o->device, &o->err);
    return NULL;
}

static void begin_opening(opening *o)
{
    o->on_thread = pthread_create(&o->thread, NULL, open_device, o) == 0;
    if (!o->on_thread)
        open_device(o);
}

static firn_device *end_opening(opening *o)
{
    if (o->on_thread)
        pthread_join(o->thread, NULL);
    return o->device;
}

static firn_status configure_device(firn_refinement *job, firn_error *err)
{
    const firn_model_shape *shape = &job->model->shape;
    firn_job_shape request = {.box_px = shape->box_px,
                              .padding = job->settings->engine.padding,
                              .class_count = shape->class_count,
                              .half_count = job->settings->gradient.enabled ? 2 : shape->half_count,
                              .largest_size = job->settings->auto_refine
                                                  ? shape->box_px / 2 * 2
                                                  : firn_schedule_next_size(job->model),
                              .particle_count = firn_dataset_image_count(&job->data),
                              .images = firn_dataset_source(&job->data),
                              .planar = shape->planar};
    return job->device->backend->configure(job->device, &request, err);
}

/* Collective. */
static firn_status connect_workers(firn_refinement *job, firn_error *err)
{
    const char *stage = "connecting the workers";
    const firn_model_shape *shape = &job->model->shape;
    firn_exchange_setup setup = {.team = job->team,
                                 .device = job->device,
                                 .balance = &job->balance,
                                 .thread_count = job->settings->engine.thread_count,
                                 .class_count = shape->class_count,
                                 .reference_count = shape->half_count * shape->class_count,
                                 .largest_grid = firn_volume_grid_for(
                                     shape->box_px, job->settings->engine.padding, shape->box_px)};
    setup.largest_grid.planar = shape->planar;
    firn_status status =
        firn_reduction_open(job->team, job->device, &job->balance, &job->reduction, err);
    FIRN_TRY(firn_refinement_agree(job, FIRN_COST_START, stage, status, err));
    status = firn_exchange_open(&setup, &job->exchange, err);
    return firn_refinement_agree(job, FIRN_COST_START, stage, status, err);
}

/* ---- Inputs ---- */

static firn_status read_inputs(firn_refinement *job, firn_error *err)
{
    bool leads = firn_team_leads(job->team);
    FIRN_TRY(firn_symmetry_create(job->settings->symmetry, &job->symmetry, err));
    FIRN_TRY(firn_dataset_open(job->settings, leads, &job->data, err));
    FIRN_TRY(firn_ctf_job_check(job, err));
    firn_map_grid grid = {job->data.box_px, job->data.pixel_angstrom};
    return leads ? firn_input_maps_read(job->settings, grid, &job->inputs, err) : FIRN_OK;
}

static firn_status plan_work(firn_refinement *job, firn_error *err)
{
    const firn_model_shape *shape = &job->model->shape;
    for (int h = 0; h < shape->half_count; h++)
        job->accuracy_samples[h] = firn_accuracy_choose_sample(job->model, h);
    const int64_t *file_order = firn_images_file_order(job->data.images);
    firn_split split = job->settings->gradient.enabled ? FIRN_SPLIT_BY_PARITY
                       : shape->half_count == 2        ? FIRN_SPLIT_BY_HALF_SET
                                                       : FIRN_UNSPLIT;
    return firn_particle_queue_create(job->data.particles, file_order, split,
                                      job->balance.part_count, &job->queue, err);
}

/* Collective. All that needs no device. */
static firn_status start_on_host(firn_refinement *job, firn_error *err)
{
    firn_status status = read_inputs(job, err);
    FIRN_TRY(firn_refinement_agree(job, FIRN_COST_START, "reading the input", status, err));
    firn_resources_open_stores(job);
    FIRN_TRY(job->settings->checkpoint ? firn_checkpoint_restore(job, err)
                                       : firn_first_model_make(job, err));
    status = plan_work(job, err);
    return firn_refinement_agree(job, FIRN_COST_START, "sharing out the particles", status, err);
}

/* ---- Images ---- */

/* A call takes images of one box. */
static firn_status load_by_box(const firn_refinement *job, const int64_t *ids, int64_t count,
                               firn_error *err)
{
    const firn_particles *particles = job->data.particles;
    for (int64_t first = 0, end = 0; first < count; first = end) {
        int box_px = firn_particle_geometry(particles, ids[first])->box_px;
        while (end < count && firn_particle_geometry(particles, ids[end])->box_px == box_px)
            end++;
        FIRN_TRY(job->device->backend->load_images(job->device, ids + first, (int)(end - first),
                                                   box_px, err));
    }
    return FIRN_OK;
}

/* Collective. */
static firn_status load_in_rounds(firn_refinement *job, const int64_t *ids, int64_t count,
                                  firn_error *err)
{
    const firn_model_shape *shape = &job->model->shape;
    double bytes = (double)shape->particle_count * shape->box_px * shape->box_px * sizeof(float);
    int64_t rounds = (int64_t)ceil(bytes / job->balance.part_count / LOAD_ROUND_BYTES);
    firn_status status = FIRN_OK;
    firn_progress progress;
    firn_progress_start(&progress, "Reading images", shape->particle_count);
    for (int64_t turn = 0; status == FIRN_OK && turn < rounds; turn++) {
        int64_t first = count * turn / rounds, end = count * (turn + 1) / rounds;
        status = load_by_box(job, ids + first, end - first, err);
        status = firn_dataset_explain(&job->data, status, err);
        status = firn_refinement_agree(job, FIRN_COST_READ, "reading the images", status, err);
        firn_progress_set(&progress, shape->particle_count * (turn + 1) / rounds);
    }
    firn_progress_finish(&progress);
    return status;
}

/* Collective. */
static void report_on_images(firn_refinement *job)
{
    firn_background background = firn_images_background(job->data.images);
    double bytes = (double)firn_images_measure(job->data.images).file_bytes;
    job->team->sum(job->team, (double *)&background, sizeof background / (sizeof(double)));
    job->team->sum(job->team, &bytes, 1);
    firn_ledger_add(&job->ledger, FIRN_COST_READ, (firn_work){.bytes = bytes});
    if (!job->settings->dont_check_norm)
        firn_background_warn(&background);
    firn_resources_log_scratch(job);
}

/* Collective. Each worker loads the images of its own parts of the roster. */
static firn_status load_images(firn_refinement *job, firn_error *err)
{
    int64_t *ids = NULL, count = 0;
    firn_status status = FIRN_OK;
    int part = job->device ? job->balance.workers[firn_refinement_worker(job)].part : -1;
    if (part >= 0)
        status = firn_particle_queue_share(job->queue, part, &ids, &count, err);
    status = firn_refinement_agree(job, FIRN_COST_READ, "listing the images", status, err);
    if (status == FIRN_OK)
        status = load_in_rounds(job, ids, count, err);
    if (status == FIRN_OK)
        report_on_images(job);
    free(ids);
    return status;
}

/* ---- The loop's tools ---- */

/* Collective. The leader must have room for any follower's batch. */
static int batch_capacity(const firn_refinement *job)
{
    double own = job->device ? job->device->batch_size : 0, sum = own;
    job->team->sum(job->team, &sum, 1);
    return (int)(job->device ? own : sum);
}

static firn_status create_tools(firn_refinement *job, int batch_size, firn_error *err)
{
    const firn_model_shape *shape = &job->model->shape;
    FIRN_TRY(firn_map_store_create(job->team, job->device, firn_shape_voxels(shape),
                                   firn_refinement_bank_count(job), firn_refinement_map_count(job),
                                   &job->maps, err));
    if (job->settings->nonuniform || job->settings->auto_mask)
        FIRN_TRY(firn_map_store_create(NULL, job->device, firn_shape_voxels(shape), 1,
                                       FIRN_WORK_MAP_COUNT, &job->work_maps, err));
    FIRN_TRY(firn_dispatch_create(job->team, &job->balance, job->queue, job->model->assignments,
                                  sizeof(firn_assignment), batch_size, &job->dispatch, err));
    if (!firn_team_leads(job->team))
        return FIRN_OK;
    FIRN_TRY(firn_output_open(job->settings, job->data.particles, &job->output, err));
    if (!job->inputs.mask_adjusted)
        return FIRN_OK;
    return firn_output_write_mask(job->settings, job->inputs.solvent_mask, shape, err);
}

firn_status firn_refinement_start(firn_refinement *job, firn_device_opener opener, firn_error *err)
{
    firn_status status =
        firn_load_balance_form(opener.placements, firn_team_worker_count(job->team),
                               job->settings->engine.thread_count, &job->balance, err);
    FIRN_TRY(firn_refinement_agree(job, FIRN_COST_START, "starting", status, err));
    opening device = {.opener = opener};
    if (firn_team_works(job->team))
        begin_opening(&device);
    status = start_on_host(job, err);
    job->device = end_opening(&device);
    FIRN_TRY(status);

    status = device.status;
    if (status != FIRN_OK)
        *err = device.err;
    else if (job->device)
        status = configure_device(job, err);
    FIRN_TRY(firn_refinement_agree(job, FIRN_COST_START, "opening the devices", status, err));
    FIRN_TRY(connect_workers(job, err));
    FIRN_TRY(load_images(job, err));
    if (job->settings->dry_run)
        return FIRN_OK;
    status = create_tools(job, batch_capacity(job), err);
    return firn_refinement_agree(job, FIRN_COST_START, "opening the output", status, err);
}

firn_status firn_refinement_share_again(firn_refinement *job, firn_error *err)
{
    int batch_size = batch_capacity(job);
    firn_dispatch_free(job->dispatch);
    firn_particle_queue_free(job->queue);
    job->dispatch = NULL;
    firn_status status = plan_work(job, err);
    if (status == FIRN_OK)
        status = firn_dispatch_create(job->team, &job->balance, job->queue, job->model->assignments,
                                      sizeof(firn_assignment), batch_size, &job->dispatch, err);
    return firn_refinement_agree(job, FIRN_COST_MAXIMISE, "sharing out the particles", status, err);
}
