#include "job/start.h"
#include "job/checkpoint/root_files.h"

#include <pthread.h>

#include "base/alloc.h"
#include "base/progress.h"
#include "engine/accuracy.h"
#include "engine/schedule.h"
#include "job/bodies.h"
#include "job/dataset.h"
#include "job/first_model.h"
#include "job/resources.h"
#include "job/restore.h"
#include "methods/tilts/method.h"
#include "parallel/exchange.h"
#include "parallel/image_reports.h"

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

/* ---- Inputs ---- */

static firn_status read_inputs(firn_refinement *job, firn_error *err)
{
    bool leads = firn_team_leads(job->engine.team);
    FIRN_TRY(firn_symmetry_create(job->settings->symmetry, &job->engine.symmetry, err));
    FIRN_TRY(firn_dataset_open(job->settings, leads, &job->engine.data, err));
    FIRN_TRY(firn_settings_check_diameter(
        job->settings, job->engine.data.box_px * job->engine.data.pixel_angstrom, err));
    firn_map_grid grid = {job->engine.data.box_px, job->engine.data.pixel_angstrom};
    if (leads)
        FIRN_TRY(firn_input_maps_read(job->settings, grid, &job->inputs, err));
    return job->settings->bodies_path ? firn_bodies_open(job, grid, err) : FIRN_OK;
}

/* Collective. All that needs no device. */
static firn_status start_on_host(firn_refinement *job, firn_error *err)
{
    firn_status status = read_inputs(job, err);
    FIRN_TRY(firn_engine_agree(&job->engine, FIRN_COST_START, "reading the input", status, err));
    firn_resources_open_stores(job);
    FIRN_TRY(job->settings->checkpoint ? firn_checkpoint_restore(job, err)
                                       : firn_first_model_make(job, err));
    for (int h = 0; h < job->engine.model->shape.half_count; h++)
        job->engine.accuracy_samples[h] = firn_accuracy_choose_sample(job->engine.model, h);
    return FIRN_OK;
}

/* ---- Images ---- */

/* A call takes images of one box. */
static firn_status load_by_box(firn_device *device, const firn_dataset *data, const int64_t *ids,
                               int64_t count, firn_error *err)
{
    const firn_particles *particles = data->particles;
    if (particles->tilts)
        return firn_tilts_load(data, ids, count, err);
    for (int64_t first = 0, end = 0; first < count; first = end) {
        int box_px = firn_particle_geometry(particles, ids[first])->box_px;
        while (end < count && firn_particle_geometry(particles, ids[end])->box_px == box_px)
            end++;
        FIRN_TRY(
            device->backend->load_images(device, ids + first, (int)(end - first), box_px, err));
    }
    return FIRN_OK;
}

/* Collective. */
static firn_status load_in_rounds(firn_refinement *job, const int64_t *ids, int64_t count,
                                  firn_error *err)
{
    const firn_model_shape *shape = &job->engine.model->shape;
    int64_t image_count =
        shape->has_tilts ? firn_dataset_image_count(&job->engine.data) : shape->particle_count;
    double bytes = (double)image_count * shape->box_px * shape->box_px * sizeof(float);
    int64_t rounds = (int64_t)ceil(bytes / job->engine.balance.part_count / LOAD_ROUND_BYTES);
    firn_status status = FIRN_OK;
    firn_progress progress;
    firn_progress_start(&progress, "Reading images", shape->particle_count);
    for (int64_t turn = 0; status == FIRN_OK && turn < rounds; turn++) {
        int64_t first = count * turn / rounds, end = count * (turn + 1) / rounds;
        status = load_by_box(job->engine.device, &job->engine.data, ids + first, end - first, err);
        status = firn_images_explain(job->engine.data.images, status, err);
        status = firn_engine_agree(&job->engine, FIRN_COST_READ, "reading the images", status, err);
        firn_progress_set(&progress, shape->particle_count * (turn + 1) / rounds);
    }
    firn_progress_finish(&progress);
    return status;
}

/* Collective. */
static void report_on_images(firn_refinement *job)
{
    double bytes = (double)firn_images_measure(job->engine.data.images).file_bytes;
    job->engine.team->sum(job->engine.team, &bytes, 1);
    firn_ledger_add(&job->engine.ledger, FIRN_COST_READ, (firn_work){.bytes = bytes});
    firn_team_report_backgrounds(job->engine.team, job->engine.data.images,
                                 !job->settings->dont_check_norm);
    firn_resources_log_scratch(job);
}

/* Collective. Each worker loads the images of its own parts of the queue. */
static firn_status load_images(firn_refinement *job, firn_error *err)
{
    int64_t *ids = NULL, count = 0;
    firn_status status = FIRN_OK;
    int part = job->engine.device
                   ? job->engine.balance.workers[firn_team_worker(job->engine.team)].part
                   : -1;
    if (part >= 0)
        status = firn_particle_queue_share(job->engine.queue, part, &ids, &count, err);
    status = firn_engine_agree(&job->engine, FIRN_COST_READ, "listing the images", status, err);
    if (status == FIRN_OK)
        status = load_in_rounds(job, ids, count, err);
    if (status == FIRN_OK)
        report_on_images(job);
    free(ids);
    return status;
}

/* ---- Output ---- */

static firn_status wait_for_files(void *output, int pending, firn_error *err)
{
    return firn_output_wait(output, pending, err);
}

/* On the leader. */
static firn_status open_output(firn_refinement *job, firn_error *err)
{
    const firn_model_shape *shape = &job->engine.model->shape;
    if (job->settings->earlier_files && firn_refinement_has_ended(job) &&
        !job->settings->engine.skip_maximize)
        firn_root_keep_own(job->settings->earlier_files);
    FIRN_TRY(firn_output_open(job->settings, job->engine.data.particles, &job->bodies, &job->output,
                              err));
    job->engine.readers = (firn_model_readers){job->output, wait_for_files};
    if (job->settings->bodies_path)
        FIRN_TRY(
            firn_output_write_bodies(job->settings->output_root, &job->bodies, shape->origin, err));
    if (!job->inputs.mask_adjusted)
        return FIRN_OK;
    return firn_output_write_mask(job->settings, job->inputs.solvent_mask, shape, err);
}

firn_status firn_refinement_start(firn_refinement *job, firn_device_opener opener, firn_error *err)
{
    firn_status status =
        firn_load_balance_form(opener.placements, firn_team_worker_count(job->engine.team),
                               job->settings->engine.thread_count, &job->engine.balance, err);
    FIRN_TRY(firn_engine_agree(&job->engine, FIRN_COST_START, "starting", status, err));
    opening device = {.opener = opener};
    if (firn_team_works(job->engine.team))
        begin_opening(&device);
    status = start_on_host(job, err);
    job->engine.device = end_opening(&device);
    FIRN_TRY(status);

    const firn_model *model = job->engine.model;
    int largest_size =
        job->settings->auto_refine ? model->shape.box_px / 2 * 2 : firn_schedule_next_size(model);
    if (device.status != FIRN_OK)
        *err = device.err;
    FIRN_TRY(firn_engine_connect(&job->engine, largest_size, device.status, err));
    FIRN_TRY(firn_engine_share_particles(&job->engine, FIRN_COST_START, err));
    FIRN_TRY(load_images(job, err));
    if (job->settings->dry_run)
        return FIRN_OK;
    status = firn_team_leads(job->engine.team) ? open_output(job, err) : FIRN_OK;
    return firn_engine_agree(&job->engine, FIRN_COST_START, "opening the output", status, err);
}
