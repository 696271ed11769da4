#include "job/output/live_page.h"

#include <pthread.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "methods/helix/state.h"
#include "report/folder/folder.h"
#include "report/page/page.h"
#include "report/views.h"

static const double share_of_time = 0.005, first_guess_of_drawing_s = 0.02;

struct firn_live_page {
    const firn_settings *settings;
    pthread_t thread;
    bool has_thread;

    /* These belong to that thread while there is one. */
    const firn_model *model;
    firn_job job;
    double opened_s, spent_s;
    double drawing_s, writing_s; /* what each took last time */
    int write_count;
    bool has_warned;

    pthread_mutex_t mutex; /* guards the ledger */
    firn_ledger ledger;
};

/* ---- From the model to the job ---- */

static void take_shape(const firn_settings *settings, const firn_model_shape *shape, firn_job *job)
{
    job->kind = firn_shape_is_2d(shape) ? FIRN_JOB_CLASSES_2D
                : settings->auto_refine ? FIRN_JOB_REFINEMENT
                                        : FIRN_JOB_CLASSES_3D;
    job->box_px = shape->box_px;
    job->class_count = shape->class_count;
    job->pixel_angstrom = shape->pixel_angstrom;
    job->diameter_angstrom = shape->diameter_angstrom;
    job->particle_count = shape->particle_count;
    job->helical = settings->helix.enabled;
    job->of_bodies = settings->bodies_path != NULL;
    job->masked_fsc = settings->solvent_correct_fsc;
    firn_job_set_symmetry(job, settings->symmetry);
}

static firn_status add_iteration(const firn_model *model, firn_job *job, firn_error *err)
{
    const firn_schedule *schedule = &model->schedule;
    const firn_half_model *half = &model->halves[0];
    firn_job_iteration *added = NULL;
    FIRN_TRY(firn_job_add_iteration(job, schedule->iteration, &added, err));
    added->joined = schedule->converged;
    added->resolution_angstrom = firn_model_resolution_angstrom(model, schedule->resolution_shell);
    added->average_pmax = half->average_pmax;
    added->log_likelihood = half->log_likelihood;
    added->image_size_px = schedule->current_size;
    added->change_deg = schedule->changes.orientation_deg;
    added->change_angstrom = schedule->changes.offset_angstrom;
    added->class_change = schedule->changes.class_share;
    size_t shells = (size_t)model->shape.shell_count;
    for (int c = 0; c < job->class_count; c++) {
        const firn_class_summary *summary = &half->classes[c].summary;
        added->classes[c] = (firn_job_class){summary->weight,
                                             summary->resolution_angstrom,
                                             summary->accuracy_deg,
                                             summary->accuracy_angstrom,
                                             firn_helix_of_class(model, c).twist_deg,
                                             firn_helix_of_class(model, c).rise_angstrom,
                                             summary->alike_class};
        memcpy(job->ssnr + c * shells, half->classes[c].ssnr, shells * sizeof *job->ssnr);
    }
    for (int c = 0; c < firn_job_fsc_count(job); c++)
        memcpy(added->fsc + c * shells, half->classes[c].fsc, shells * sizeof *added->fsc);
    if (firn_findings_of(model))
        job->findings = *firn_findings_of(model);
    firn_job_complete_iteration(job, added);
    return FIRN_OK;
}

static firn_view view_in_model(const void *assignments, int64_t particle)
{
    const firn_assignment *best = (const firn_assignment *)assignments + particle;
    return (firn_view){best->rot_deg, best->tilt_deg, best->class_index};
}

static firn_status draw(const firn_settings *settings, const firn_model *model, firn_job *job,
                        firn_error *err)
{
    if (settings->solvent_mask_path && job->kind != FIRN_JOB_CLASSES_2D && job->shown_px == 0)
        FIRN_TRY(firn_job_read_mask(job, settings->solvent_mask_path, err));
    FIRN_TRY(firn_job_clear_pictures(job, err));
    for (int c = 0; c < job->class_count; c++)
        FIRN_TRY(firn_job_draw_class(job, c, model->halves[0].classes[c].map, err));
    FIRN_TRY(firn_job_finish_pictures(job, err));
    char *path = NULL;
    FIRN_TRY(firn_format(&path, err, "%s_it%03d_data.star", settings->output_root,
                         model->schedule.iteration));
    firn_job_count_classes(job, view_in_model, model->assignments, path);
    free(path);
    return firn_job_draw_views(job, view_in_model, model->assignments, err);
}

/* ---- Refreshing ---- */

static void warn_once(firn_live_page *page, firn_status status, const firn_error *err)
{
    if (status == FIRN_OK || page->has_warned)
        return;
    firn_log_warning("the job's page is not up to date: %s", err->message);
    page->has_warned = true;
}

static void publish(firn_live_page *page)
{
    page->job.stage_count = 0;
    pthread_mutex_lock(&page->mutex);
    for (int cost = 0; cost < FIRN_COST_WRITE_BACKGROUND; cost++)
        firn_job_add_time(&page->job, firn_cost_name(cost),
                          page->ledger.total.of[cost].seconds +
                              page->ledger.recent.of[cost].seconds);
    pthread_mutex_unlock(&page->mutex);
    firn_error err;
    firn_status status = firn_page_publish(&page->job, page->settings->output_root, &err);
    page->write_count += status == FIRN_OK;
    warn_once(page, status, &err);
}

/* Gives the seconds since the mark. */
static double charge(firn_live_page *page, double *mark_s)
{
    double seconds = firn_clock_lap(mark_s);
    page->spent_s += seconds;
    return seconds;
}

static void describe_run(const firn_settings *settings, firn_job *job)
{
    firn_text_free(&job->name);
    firn_text_free(&job->program);
    firn_text_printf(&job->name, "%s", settings->output_root);
    firn_text_printf(&job->program, "firn %s", FIRN_VERSION);
    firn_text_free(&job->mask_name);
    if (settings->solvent_mask_path)
        firn_text_printf(&job->mask_name, "%s", settings->solvent_mask_path);
    firn_job_add_command(job, settings->argument_count, settings->arguments);
    job->finds_states = settings->auto_classify;
    if (settings->auto_refine)
        job->kind = FIRN_JOB_REFINEMENT;
    job->last_iteration =
        settings->auto_refine || settings->auto_classify ? 0 : settings->engine.iteration_count;
}

static void *write_first_page(void *context)
{
    firn_live_page *page = context;
    const char *checkpoint = page->settings->continue_path;
    double mark_s = firn_clock_seconds();
    firn_error err;
    if (checkpoint && !page->settings->renewed.bodies)
        warn_once(page, firn_job_read_history(checkpoint, &page->job, &err), &err);
    describe_run(page->settings, &page->job);
    charge(page, &mark_s);
    publish(page);
    page->writing_s = charge(page, &mark_s);
    return NULL;
}

static void *refresh(void *context)
{
    firn_live_page *page = context;
    const firn_model *model = page->model;
    firn_job *job = &page->job;
    double mark_s = firn_clock_seconds();
    double allowed_s = share_of_time * (mark_s - page->opened_s) - page->spent_s;
    firn_error err;
    if (page->settings->auto_classify)
        warn_once(page, firn_job_set_class_count(job, model->shape.class_count, &err), &err);
    if (job->box_px != model->shape.box_px || job->class_count != model->shape.class_count ||
        job->of_bodies != (page->settings->bodies_path != NULL)) {
        firn_job_release(job); /* a history of another shape is not this job's */
        describe_run(page->settings, job);
    }
    take_shape(page->settings, &model->shape, job);
    firn_status status = add_iteration(model, job, &err);
    charge(page, &mark_s);

    /* The last pictures are drawn now, while their maps are being written. */
    bool last = firn_settings_ends_with(page->settings, model);
    if (status == FIRN_OK && (last || allowed_s >= page->drawing_s + page->writing_s)) {
        status = draw(page->settings, model, job, &err);
        page->drawing_s = charge(page, &mark_s);
    }
    warn_once(page, status, &err);
    if (allowed_s >= page->writing_s) {
        publish(page);
        page->writing_s = charge(page, &mark_s);
    }
    return NULL;
}

static void start(firn_live_page *page, void *(*task)(void *))
{
    page->has_thread = pthread_create(&page->thread, NULL, task, page) == 0;
    if (!page->has_thread)
        task(page);
}

/* ---- The job's side ---- */

firn_live_page *firn_live_page_open(const firn_settings *settings)
{
    firn_live_page *page = NULL;
    firn_error err;
    if (settings->dry_run)
        return NULL;
    if (FIRN_ALLOCATE(page, 1, &err) != FIRN_OK) {
        firn_log_warning("the job will have no page: %s", err.message);
        return NULL;
    }
    page->settings = settings;
    page->opened_s = firn_clock_seconds();
    page->drawing_s = first_guess_of_drawing_s;
    page->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    start(page, write_first_page);
    return page;
}

void firn_live_page_note_costs(firn_live_page *page, const firn_ledger *ledger)
{
    if (!page)
        return;
    pthread_mutex_lock(&page->mutex);
    page->ledger = *ledger;
    pthread_mutex_unlock(&page->mutex);
}

void firn_live_page_show(firn_live_page *page, const firn_model *model)
{
    if (!page)
        return;
    firn_live_page_wait(page);
    page->model = model;
    start(page, refresh);
}

void firn_live_page_wait(firn_live_page *page)
{
    if (!page || !page->has_thread)
        return;
    pthread_join(page->thread, NULL);
    page->has_thread = false;
}

void firn_live_page_close(firn_live_page *page, const firn_ledger *ledger, firn_status outcome,
                          const firn_error *cause)
{
    if (!page)
        return;
    firn_live_page_wait(page);
    firn_live_page_note_costs(page, ledger);
    firn_job *job = &page->job;
    double mark_s = firn_clock_seconds();
    /* A job that stopped early may have skipped its last pictures, and has let go of those maps. */
    const firn_job_iteration *latest = firn_job_latest(job);
    firn_error err;
    if (latest && (!job->pictures || job->pictured_iteration != latest->number))
        warn_once(page, firn_job_read_pictures(page->settings->output_root, job, &err), &err);
    warn_once(page, firn_job_read_views(page->settings->output_root, job, &err), &err);
    firn_job_end(job, outcome, cause->message);
    publish(page);
    charge(page, &mark_s);
    if (outcome == FIRN_OK && page->write_count > 0)
        firn_log_line(" Page: report.html was written %d times, in %.4f s", page->write_count,
                      page->spent_s);
    firn_job_release(job);
    pthread_mutex_destroy(&page->mutex);
    free(page);
}
