/* The queue of sets, and the thread that works through it. */
#include "job/output/output.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/earlier_files.h"
#include "base/file.h"
#include "base/log.h"
#include "base/pipeline.h"
#include "io/mrc.h"
#include "job/checkpoint/checkpoint.h"
#include "job/checkpoint/root_files.h"
#include "job/output/set.h"

/* Bounds the memory of the snapshots; firn_output_submit waits beyond it. */
enum { QUEUE_LENGTH = 4 };

struct firn_output {
    const firn_settings *settings;
    const firn_particles *particles;
    firn_live_page *page;
    firn_direction_text directions; /* these four are the writing thread's */
    double flushed_s;               /* the time of the last flushed set, or of the opening */
    bool has_written;
    firn_input_files inputs;
    pthread_t thread;

    pthread_mutex_t mutex; /* guards all below */
    pthread_cond_t changed;
    firn_model *queue[QUEUE_LENGTH]; /* set n is at n % QUEUE_LENGTH */
    int64_t submitted_count, finished_count;
    bool closing;
    firn_work work;
    firn_set_path checkpoint; /* the newest complete optimiser file, or "" */
    firn_status status;
    firn_error error;
};

/* ---- The writing thread ---- */

/* The first set tells how much room the others will take. */
static void warn_of_short_space(const firn_settings *settings, int iteration,
                                const char *written_path, double set_bytes)
{
    enum { USUAL_AUTO_ITERATIONS = 20 };
    int set_count = (firn_settings_last_iteration(settings) - iteration) /
                    firn_settings_write_interval(settings);
    if (settings->auto_refine || settings->auto_classify)
        set_count = (int)fmin(USUAL_AUTO_ITERATIONS, set_count);
    struct statvfs disk;
    if (statvfs(written_path, &disk) != 0 || disk.f_blocks == 0)
        return;
    double free_bytes = (double)disk.f_bavail * (double)disk.f_frsize;
    if (free_bytes < set_count * set_bytes)
        firn_log_warning("--o %s: %d iterations will write about %s, but the disk has %s free",
                         settings->output_root, set_count,
                         firn_describe_bytes(set_count * set_bytes).text,
                         firn_describe_bytes(free_bytes).text);
}

static bool is_flush_due(firn_output *output, const firn_model *model)
{
    const firn_settings *settings = output->settings;
    double now_s = firn_clock_seconds();
    bool last = firn_settings_ends_with(settings, model);
    if (!last && now_s - output->flushed_s < settings->flush_interval_s)
        return false;
    output->flushed_s = now_s;
    return true;
}

static void write_set(firn_output *output, const firn_model *model)
{
    firn_output_set set = {output->settings,
                           output->particles,
                           model,
                           &output->directions,
                           is_flush_due(output, model),
                           &output->inputs,
                           false};
    firn_set_path optimiser =
        firn_set_file_path(&set, (firn_set_file){.kind = FIRN_FILE_OPTIMISER});
    /* The checkpoint that the job started from is left as it is. */
    const char *loaded = output->settings->continue_path;
    if (loaded && firn_file_is_same(loaded, optimiser.text))
        return;

    firn_error err;
    double bytes = 0, start_s = firn_clock_seconds();
    firn_status status = firn_input_files_digest(&output->inputs, &err);
    if (status == FIRN_OK)
        status = firn_set_write(&set, &bytes, &err);
    if (status == FIRN_OK && !output->has_written)
        warn_of_short_space(output->settings, model->schedule.iteration, optimiser.text, bytes);
    output->has_written = true;
    if (status == FIRN_OK)
        firn_pipeline_note_checkpoint(optimiser.text);

    pthread_mutex_lock(&output->mutex);
    output->work.seconds += firn_clock_seconds() - start_s;
    output->work.bytes += bytes;
    output->status = status;
    if (status == FIRN_OK)
        output->checkpoint = optimiser;
    else
        output->error = err;
    pthread_mutex_unlock(&output->mutex);
}

static void *write_queued_sets(void *context)
{
    firn_output *output = context;
    pthread_mutex_lock(&output->mutex);
    while (output->finished_count < output->submitted_count || !output->closing) {
        if (output->finished_count == output->submitted_count) {
            pthread_cond_wait(&output->changed, &output->mutex);
            continue;
        }
        firn_model *model = output->queue[output->finished_count % QUEUE_LENGTH];
        bool has_failed = output->status != FIRN_OK;
        pthread_mutex_unlock(&output->mutex);
        if (!has_failed) {
            firn_live_page_show(output->page, model);
            write_set(output, model);
            firn_live_page_wait(output->page);
        }
        firn_model_free(model);
        pthread_mutex_lock(&output->mutex);
        output->finished_count++;
        pthread_cond_broadcast(&output->changed);
    }
    pthread_mutex_unlock(&output->mutex);
    return NULL;
}

/* ---- The loop's side ---- */

static void release(firn_output *output)
{
    pthread_cond_destroy(&output->changed);
    pthread_mutex_destroy(&output->mutex);
    firn_text_free(&output->directions.text);
    firn_input_files_release(&output->inputs);
    free(output);
}

static firn_status clear_root(firn_output *output, const firn_bodies *bodies, firn_error *err)
{
    firn_earlier_files *earlier = output->settings->earlier_files;
    const firn_settings *settings = output->settings;
    const firn_input_files *first = settings->resumed ? &settings->checkpoint->record.inputs : NULL;
    FIRN_TRY(
        firn_input_files_list(settings, output->particles, bodies, first, &output->inputs, err));
    for (int i = 0; !settings->resumed && i < output->inputs.count; i++)
        if (output->inputs.files[i].sample_count == 0) /* no stack */
            FIRN_TRY(
                firn_root_spare_input(settings->output_root, output->inputs.files[i].path, err));
    for (int i = 0; earlier && i < output->inputs.count; i++)
        firn_earlier_files_keep(earlier, output->inputs.files[i].path);
    return earlier ? firn_earlier_files_move(earlier, err) : FIRN_OK;
}

firn_status firn_output_open(const firn_settings *settings, const firn_particles *particles,
                             const firn_bodies *bodies, firn_output **out, firn_error *err)
{
    *out = NULL;
    FIRN_TRY(firn_folder_prepare_for(settings->output_root, err));
    firn_output *output = NULL;
    FIRN_TRY(FIRN_ALLOCATE(output, 1, err));
    output->settings = settings;
    output->particles = particles;
    output->flushed_s = firn_clock_seconds();
    if (settings->continue_path)
        snprintf(output->checkpoint.text, sizeof output->checkpoint.text, "%s",
                 settings->continue_path);
    output->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    output->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    firn_status status = clear_root(output, bodies, err);
    int cause =
        status == FIRN_OK ? pthread_create(&output->thread, NULL, write_queued_sets, output) : 0;
    if (cause != 0)
        status = firn_fail(err, FIRN_NO_MEMORY,
                           "cannot start the thread that writes the outputs: %s", strerror(cause));
    if (status != FIRN_OK) {
        release(output);
        return status;
    }
    *out = output;
    return FIRN_OK;
}

void firn_output_attach_page(firn_output *output, firn_live_page *page)
{
    output->page = page;
}

firn_status firn_output_wait(firn_output *output, int pending, firn_error *err)
{
    pthread_mutex_lock(&output->mutex);
    while (output->submitted_count - output->finished_count > pending)
        pthread_cond_wait(&output->changed, &output->mutex);
    firn_status status = output->status;
    if (status != FIRN_OK)
        *err = output->error;
    pthread_mutex_unlock(&output->mutex);
    return status;
}

firn_status firn_output_submit(firn_output *output, const firn_model *model, firn_error *err)
{
    firn_model *snapshot = NULL;
    FIRN_TRY(firn_output_wait(output, QUEUE_LENGTH - 1, err));
    FIRN_TRY(firn_model_copy(model, &snapshot, err));
    pthread_mutex_lock(&output->mutex);
    output->queue[output->submitted_count++ % QUEUE_LENGTH] = snapshot;
    pthread_cond_broadcast(&output->changed);
    pthread_mutex_unlock(&output->mutex);
    return FIRN_OK;
}

firn_status firn_output_write_data(firn_output *output, const firn_model *model, firn_error *err)
{
    FIRN_TRY(firn_output_wait(output, 0, err));
    const firn_output_set set = {output->settings, output->particles, model, .flush = true};
    char *path = NULL;
    FIRN_TRY(firn_format(&path, err, "%s_data.star", output->settings->output_root));
    firn_status status = firn_set_write_data(&set, path, err);
    free(path);
    return status;
}

firn_status firn_output_write_mask(const firn_settings *settings, const float *mask,
                                   const firn_model_shape *shape, firn_error *err)
{
    char *path = NULL;
    FIRN_TRY(firn_format(&path, err, "%s_solvent_mask.mrc", settings->output_root));
    firn_status status =
        firn_shape_is_2d(shape)
            ? firn_mrc_write_stack(path, mask, shape->box_px, 1, shape->pixel_angstrom, err)
            : firn_mrc_write_map_at(path, mask, shape->box_px, shape->pixel_angstrom, shape->origin,
                                    err);
    free(path);
    return status;
}

firn_work firn_output_take_work(firn_output *output)
{
    pthread_mutex_lock(&output->mutex);
    firn_work work = output->work;
    output->work = (firn_work){0};
    pthread_mutex_unlock(&output->mutex);
    return work;
}

void firn_output_name_checkpoint(firn_output *output, firn_error *err)
{
    if (!output)
        return;
    firn_error failure;
    if (firn_output_wait(output, 0, &failure) != FIRN_OK && !strstr(err->message, failure.message))
        firn_log_warning("%s", failure.message);
    if (output->checkpoint.text[0] == '\0')
        return;
    firn_error cause = *err;
    firn_error_set(err, "%s\nThe last complete checkpoint is %s", cause.message,
                   output->checkpoint.text);
}

void firn_output_close(firn_output *output)
{
    if (!output)
        return;
    pthread_mutex_lock(&output->mutex);
    output->closing = true;
    pthread_cond_broadcast(&output->changed);
    pthread_mutex_unlock(&output->mutex);
    pthread_join(output->thread, NULL);
    release(output);
}
