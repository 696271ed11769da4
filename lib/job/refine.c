/* The loop of expectation and maximisation (Scheres 2012, J. Struct. Biol. 180, 519). */
#include "job/refine.h"

#include <omp.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "engine/accuracy.h"
#include "engine/expectation.h"
#include "engine/maximisation.h"
#include "engine/schedule.h"
#include "job/resources.h"
#include "job/start.h"
#include "methods/ctf/method.h"
#include "methods/gradient/method.h"
#include "methods/gradient/schedule.h"
#include "parallel/exchange.h"

/* Collective. The first half comes last, so that a device with room for only one has it at hand
 * when the search begins. */
static firn_status study_references(firn_refinement *job, firn_iteration *step, firn_error *err)
{
    const char *stage = "transforming the references";
    firn_status status = firn_iteration_begin(job, step, err);
    for (int half = job->model->shape.half_count - 1; half >= 0; half--) {
        if (status == FIRN_OK && job->device)
            status = firn_iteration_set_references(job, step, half, err);
        FIRN_TRY(firn_refinement_agree(job, FIRN_COST_REFERENCES, stage, status, err));
        if (!step->correlation &&
            firn_gradient_reviews(job->settings, job->model->schedule.iteration))
            FIRN_TRY(firn_accuracy_estimate(job, step, half, err));
    }
    return FIRN_OK;
}

static void enter(const firn_refinement *job, const char *stage)
{
    char text[64];
    snprintf(text, sizeof text, "iteration %d, %s", job->model->schedule.iteration, stage);
    job->team->enter(job->team, text);
}

/* Collective. Each rank works out the sampling for itself, and unlike sums must never be added. */
static firn_status check_sampling(const firn_refinement *job, firn_error *err)
{
    const firn_sampling *sampling = &job->model->sampling;
    const firn_schedule *schedule = &job->model->schedule;
    char text[256];
    snprintf(text, sizeof text,
             "HEALPix order %d, psi step %g, offsets to %g in steps of %g, oversampling %d, %s, "
             "perturbation %g, sizes %d and %d",
             sampling->steps.healpix_order, sampling->steps.psi_step_deg,
             sampling->steps.offset_range_angstrom, sampling->steps.offset_step_angstrom,
             job->settings->engine.oversampling, sampling->local ? "local" : "global",
             sampling->perturbation, schedule->alignment_size, schedule->current_size);
    return firn_team_check_same(job->team, "the sampling", text, err);
}

/* Collective. */
static firn_status iterate(firn_refinement *job, firn_error *err)
{
    firn_iteration step = {0};
    FIRN_TRY(firn_ctf_job_refine(job, err));
    firn_schedule_begin_iteration(job->settings, job->model);
    job->device = firn_exchange_begin_iteration(
        job->exchange, firn_model_grid(job->model, job->settings->engine.padding));
    enter(job, "preparing the references");
    firn_status status = study_references(job, &step, err);
    if (status == FIRN_OK) {
        firn_schedule_update_sampling(job->settings, job->model);
        status = check_sampling(job, err);
    }
    enter(job, "expectation");
    if (status == FIRN_OK)
        status = firn_expect(job, &step, err);
    enter(job, "maximisation");
    if (status == FIRN_OK && !job->settings->engine.skip_maximize)
        status = firn_maximise(job, &step, err);
    firn_iteration_release(&step);
    job->device = firn_exchange_end_iteration(job->exchange, job->dispatch, status == FIRN_OK);

    if (status != FIRN_OK)
        firn_error_context(err, "iteration %d", job->model->schedule.iteration);
    else if (job->output && !job->settings->engine.skip_maximize)
        firn_refine_log_maximisation(job->settings, job->model);
    return status;
}

static bool has_ended(const firn_settings *settings, const firn_schedule *schedule)
{
    bool must_converge = settings->force_converge || settings->join_halves;
    return schedule->converged ||
           (!must_converge && schedule->iteration >= firn_settings_last_iteration(settings));
}

/* Collective. Queues the model's files and, after the last iteration, waits for all. A request to
 * stop comes too late for that one. */
static firn_status save(firn_refinement *job, firn_error *err)
{
    enter(job, "writing");
    firn_live_page_note_costs(job->page, &job->ledger);
    firn_status status = firn_gradient_job_save(job, err);
    job->saved_bank = job->bank;
    if (job->output && status == FIRN_OK)
        status = firn_output_submit(job->output, job->model, err);
    if (job->output && status == FIRN_OK && has_ended(job->settings, &job->model->schedule))
        status = firn_output_wait(job->output, 0, err);
    status = job->team->agree(job->team, "writing", status, err);
    firn_refinement_charge(job, FIRN_COST_WRITE_WAIT);
    if (job->output && status == FIRN_OK) {
        firn_ledger_add(&job->ledger, FIRN_COST_WRITE_BACKGROUND,
                        firn_output_take_work(job->output));
        firn_refine_log_costs(&job->ledger, job->model->schedule.iteration);
    }
    return status;
}

/* Collective. */
static firn_status align_once(firn_refinement *job, firn_error *err)
{
    FIRN_TRY(iterate(job, err));
    firn_status status = job->output ? firn_output_wait(job->output, 0, err) : FIRN_OK;
    if (job->output && status == FIRN_OK)
        status = firn_output_write_data(job->output, job->model, err);
    FIRN_TRY(job->team->agree(job->team, "writing", status, err));
    firn_log_line(" Alignment has finished: see %s_data.star", job->settings->output_root);
    return FIRN_OK;
}

static firn_status run(firn_refinement *job, firn_device_opener opener, firn_error *err)
{
    FIRN_TRY(firn_refinement_start(job, opener, err));
    if (firn_team_leads(job->team))
        firn_refine_log_start(job->settings, job->model);
    FIRN_TRY(firn_resources_check_hosts(job, err));
    if (job->settings->dry_run)
        return firn_resources_log_plan(job, err);
    if (job->output)
        firn_output_attach_page(job->output, job->page);
    FIRN_TRY(save(job, err));
    if (job->settings->engine.skip_maximize)
        return align_once(job, err);
    for (int saved = 1; !has_ended(job->settings, &job->model->schedule);) {
        FIRN_TRY(iterate(job, err));
        if (saved == 2) /* maximisation has waited for the files of the start */
            firn_input_maps_drop_references(&job->inputs);
        bool writes = firn_gradient_writes(job->settings, &job->model->schedule);
        saved += writes;
        if (writes)
            FIRN_TRY(save(job, err));
        else if (job->output)
            firn_refine_log_costs(&job->ledger, job->model->schedule.iteration);
    }
    firn_ctf_job_conclude(job);
    if (job->output)
        firn_refine_log_end(job->settings, job->model, &job->ledger);
    return firn_resources_log_use(job, err);
}

firn_status firn_refine(const firn_settings *settings, firn_team *team, firn_device_opener opener,
                        firn_error *err)
{
    firn_refinement job = {.settings = settings, .team = team, .clock_s = firn_clock_seconds()};
    omp_set_num_threads(settings->engine.thread_count);
    job.page = firn_team_leads(team) ? firn_live_page_open(settings) : NULL;
    firn_status status = run(&job, opener, err);
    if (status != FIRN_OK) {
        firn_output_name_checkpoint(job.output, err);
        team->broadcast(team, FIRN_LEADER, err->message, sizeof err->message);
    }
    firn_live_page_close(job.page, &job.ledger, status, err);
    firn_refinement_release(&job);
    return status;
}
