/* The loop of expectation and maximisation (Scheres 2012, J. Struct. Biol. 180, 519). */
#include "job/refine.h"

#include <omp.h>

#include "base/clock.h"
#include "base/log.h"
#include "engine/expectation.h"
#include "engine/maximisation.h"
#include "engine/planning.h"
#include "job/log.h"
#include "job/output/views.h"
#include "job/resources.h"

/* Collective. Says whether the new model is to be saved. */
static firn_status iterate(firn_refinement *job, bool *is_saved, firn_error *err)
{
    firn_engine *engine = &job->engine;
    firn_iteration step = {0};
    bool maximises = !engine->options.skip_maximize;
    firn_status status = firn_iteration_plan(engine, &step, err);
    if (status == FIRN_OK && job->output)
        firn_refine_log_expectation(job->settings, engine->model, &step);
    if (status == FIRN_OK)
        status = firn_expect(engine, &step, err);
    if (status == FIRN_OK && maximises)
        status = firn_maximise(engine, &step, err);
    *is_saved = step.is_saved;
    firn_iteration_end(engine, &step, status == FIRN_OK);

    if (status != FIRN_OK)
        firn_error_context(err, "iteration %d", engine->model->schedule.iteration);
    else if (job->output && maximises)
        firn_refine_log_maximisation(job->settings, engine->model);
    return status;
}

/* Collective. Queues the model's files and, after the last iteration, waits for all. A request to
 * stop comes too late for that one. */
static firn_status save(firn_refinement *job, firn_error *err)
{
    firn_engine_enter(&job->engine, "writing");
    firn_live_page_note_costs(job->page, &job->engine.ledger);
    firn_status status = firn_engine_save(&job->engine, err);
    if (job->output && status == FIRN_OK && job->engine.model->schedule.converged)
        status = firn_output_write_views(job->settings, job->engine.model, err);
    if (job->output && status == FIRN_OK)
        status = firn_output_submit(job->output, job->engine.model, err);
    if (job->output && status == FIRN_OK && firn_refinement_has_ended(job))
        status = firn_output_wait(job->output, 0, err);
    status = job->engine.team->agree(job->engine.team, "writing", status, err);
    firn_engine_charge(&job->engine, FIRN_COST_WRITE_WAIT);
    if (job->output && status == FIRN_OK) {
        firn_ledger_add(&job->engine.ledger, FIRN_COST_WRITE_BACKGROUND,
                        firn_output_take_work(job->output));
        firn_refine_log_costs(&job->engine.ledger, job->engine.model->schedule.iteration);
    }
    return status;
}

/* Collective. */
static firn_status align_once(firn_refinement *job, firn_error *err)
{
    bool is_saved = false;
    FIRN_TRY(iterate(job, &is_saved, err));
    firn_status status = job->output ? firn_output_wait(job->output, 0, err) : FIRN_OK;
    if (job->output && status == FIRN_OK)
        status = firn_output_write_data(job->output, job->engine.model, err);
    FIRN_TRY(job->engine.team->agree(job->engine.team, "writing", status, err));
    firn_log_line(" Alignment has finished: see %s_data.star", job->settings->output_root);
    return FIRN_OK;
}

static firn_status run(firn_refinement *job, firn_device_opener opener, firn_error *err)
{
    FIRN_TRY(firn_refinement_start(job, opener, err));
    if (firn_team_leads(job->engine.team))
        firn_refine_log_start(job->settings, job->engine.model);
    FIRN_TRY(firn_resources_check_hosts(job, err));
    if (job->settings->dry_run)
        return firn_resources_log_plan(job, err);
    if (job->output)
        firn_output_attach_page(job->output, job->page);
    FIRN_TRY(save(job, err));
    if (job->settings->engine.skip_maximize)
        return align_once(job, err);
    for (int saved = 1; !firn_refinement_has_ended(job);) {
        bool writes = false;
        FIRN_TRY(iterate(job, &writes, err));
        if (saved == 2) /* maximisation has waited for the files of the start */
            firn_input_maps_drop_references(&job->inputs);
        writes |= firn_settings_abort_is_due(job->settings, job->engine.model);
        saved += writes;
        if (writes)
            FIRN_TRY(save(job, err));
        else if (job->output)
            firn_refine_log_costs(&job->engine.ledger, job->engine.model->schedule.iteration);
    }
    if (job->output)
        firn_refine_log_end(job->settings, job->engine.model, &job->engine.ledger);
    return firn_resources_log_use(job, err);
}

firn_status firn_refine(const firn_settings *settings, firn_team *team, firn_device_opener opener,
                        firn_error *err)
{
    firn_refinement job = {
        .settings = settings,
        .engine = {.options = settings->engine, .team = team, .clock_s = firn_clock_seconds()}};
    omp_set_num_threads(settings->engine.thread_count);
    job.page = firn_team_leads(team) ? firn_live_page_open(settings) : NULL;
    firn_status status = run(&job, opener, err);
    if (status != FIRN_OK) {
        firn_output_name_checkpoint(job.output, err);
        team->broadcast(team, FIRN_LEADER, err->message, sizeof err->message);
    }
    firn_live_page_close(job.page, &job.engine.ledger, status, err);
    firn_refinement_release(&job);
    return status;
}
