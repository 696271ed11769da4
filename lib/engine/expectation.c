#include "engine/expectation.h"

#include <omp.h>

#include "base/alloc.h"
#include "base/pipeline.h"
#include "engine/batch.h"
#include "engine/schedule.h"
#include "methods/gradient/schedule.h"
#include "methods/regularisers/quarters.h"

/* The search is begun with the first batch, so a worker that gets none has no cost. */
static firn_status search_run(firn_refinement *job, firn_iteration *step,
                              const firn_offsets *offsets, firn_batch_work *work, int run,
                              firn_error *err)
{
    const firn_backend *backend = job->device->backend;
    firn_portion portion = firn_dispatch_next(job->dispatch, run);
    if (portion.batch.count == 0)
        return FIRN_OK;

    firn_search_plan plan = {0};
    firn_status status = firn_search_plan_make(job, step, offsets, run, &plan, err);
    firn_statistics *sums = &step->sums[plan.half];
    if (status == FIRN_OK)
        status = backend->begin_search(job->device, &plan.search, err);
    while (status == FIRN_OK && portion.batch.count > 0) {
        int spare_threads = job->settings->engine.thread_count - job->device->busy_threads;
        omp_set_num_threads(spare_threads > 1 ? spare_threads : 1);
        status = firn_batch_expect(work, &plan, portion, sums, err);
        if (status == FIRN_OK)
            status = firn_pipeline_check_stop(err);
        if (status == FIRN_OK)
            portion = firn_dispatch_next(job->dispatch, run);
    }
    if (status == FIRN_OK)
        status = backend->end_search(job->device, sums->direction_weight, err);
    for (int i = 0; plan.class_shift_sums && i < 2 * job->model->shape.class_count; i++)
        sums->class_offset[i] += plan.class_shift_sums[i] * plan.pixel_angstrom;
    firn_search_plan_release(&plan);
    return status;
}

static firn_status search_runs(firn_refinement *job, firn_iteration *step,
                               const firn_offsets *offsets, firn_error *err)
{
    firn_batch_work *work = NULL;
    firn_status status =
        firn_batch_work_create(job, firn_shift_prior_count(job, offsets), &work, err);
    for (int run = 0; status == FIRN_OK && run < firn_particle_queue_run_count(job->queue); run++)
        if (firn_particle_queue_run_size(job->queue, run) > 0)
            status = search_run(job, step, offsets, work, run, err);
    omp_set_num_threads(job->settings->engine.thread_count);
    firn_dispatch_leave(job->dispatch, status != FIRN_OK);
    firn_batch_work_free(work);
    return status;
}

static firn_status list_offsets(const firn_settings *settings, const firn_sampling *sampling,
                                firn_offsets **offsets, firn_error *err)
{
    double range = sampling->steps.offset_range_angstrom,
           step = sampling->steps.offset_step_angstrom;
    if (settings->engine.skip_align)
        return firn_offsets_create(0, 1, 0, 0, offsets, err);
    if (firn_helix_has_symmetry(&settings->helix))
        return firn_helix_offsets_create(sampling->axial, range, step,
                                         settings->engine.oversampling, sampling->perturbation,
                                         offsets, err);
    return firn_offsets_create(range, step, settings->engine.oversampling, sampling->perturbation,
                               offsets, err);
}

static firn_vector direction_of(const void *model, int64_t id)
{
    const firn_assignment *pose = &((const firn_model *)model)->assignments[id];
    return firn_viewing_direction(pose->rot_deg, pose->tilt_deg);
}

/* On the leader. */
static firn_status list_particles(const firn_refinement *job, firn_error *err)
{
    const firn_model *model = job->model;
    bool by_direction = model->sampling.local || job->settings->engine.skip_rotate, *chosen = NULL;
    firn_particle_queue_reset(job->queue);
    if (by_direction)
        firn_particle_queue_sort(job->queue, direction_of, model);
    if (model->schedule.subset_size == 0)
        return FIRN_OK;
    FIRN_TRY(FIRN_ALLOCATE(chosen, model->shape.particle_count, err));
    firn_schedule_choose_subset(model, chosen);
    firn_particle_queue_restrict(job->queue, chosen);
    free(chosen);
    return FIRN_OK;
}

/* Every rank lists the batch of a gradient optimisation in the same order. */
static firn_status draw_batch(const firn_refinement *job, firn_iteration *step, firn_error *err)
{
    int64_t count = job->model->schedule.subset_size;
    FIRN_TRY(FIRN_ALLOCATE(step->batch, count, err));
    FIRN_TRY(firn_gradient_draw_batch(job->model, step->batch, err));
    firn_particle_queue_select(job->queue, step->batch, count);
    return job->team->size > 1 ? FIRN_ALLOCATE(step->batch_results, count, err) : FIRN_OK;
}

static firn_status prepare(firn_refinement *job, firn_iteration *step, firn_offsets **offsets,
                           firn_error *err)
{
    const firn_model *model = job->model;
    FIRN_TRY(firn_refinement_update_directions(job, err));
    FIRN_TRY(list_offsets(job->settings, &model->sampling, offsets, err));
    for (int h = 0; h < model->shape.half_count; h++)
        FIRN_TRY(firn_statistics_create(model, &step->sums[h], err));
    if (firn_team_leads(job->team))
        firn_refine_log_expectation(job->settings, model, (*offsets)->count);
    if (job->settings->gradient.enabled && model->schedule.subset_size > 0)
        return draw_batch(job, step, err);
    return firn_team_leads(job->team) ? list_particles(job, err) : FIRN_OK;
}

/* Collective. Moves the devices' own account of their stages out of the rest of expectation. */
static void account_for_devices(firn_refinement *job)
{
    firn_work stages[FIRN_STAGE_COUNT] = {0};
    if (job->device)
        job->device->backend->take_work(job->device, stages);
    job->team->sum(job->team, (double *)stages,
                   FIRN_STAGE_COUNT * (sizeof(firn_work) / sizeof(double)));
    for (int stage = 0; stage < FIRN_STAGE_COUNT; stage++) {
        stages[stage].seconds /= job->balance.working_count;
        firn_ledger_add(&job->ledger, FIRN_COST_BACKEND + stage, stages[stage]);
        firn_ledger_add(&job->ledger, FIRN_COST_EXPECT_OTHER,
                        (firn_work){.seconds = -stages[stage].seconds});
    }
}

/* Collective. */
static void share_assignments(firn_team *team, const firn_iteration *step, firn_model *model)
{
    if (!step->batch_results) {
        team->broadcast(team, FIRN_LEADER, model->assignments,
                        (size_t)model->shape.particle_count * sizeof *model->assignments);
        return;
    }
    int64_t count = model->schedule.subset_size;
    for (int64_t i = 0; i < count; i++)
        step->batch_results[i] = model->assignments[step->batch[i]];
    team->broadcast(team, FIRN_LEADER, step->batch_results,
                    (size_t)count * sizeof *step->batch_results);
    for (int64_t i = 0; i < count; i++)
        model->assignments[step->batch[i]] = step->batch_results[i];
}

static void share_results(firn_refinement *job, firn_iteration *step)
{
    firn_team *team = job->team;
    firn_model *model = job->model;
    for (int h = 0; h < model->shape.half_count; h++)
        team->sum(team, step->sums[h].block, (size_t)step->sums[h].block_length);
    share_assignments(team, step, model);
    account_for_devices(job);
    firn_refinement_charge(job, team->size > 1 ? FIRN_COST_EXCHANGE : FIRN_COST_EXPECT_OTHER);
}

/* Collective. Searches the particles that the leader has listed. */
static firn_status search_listed(firn_refinement *job, firn_iteration *step,
                                 const firn_offsets *offsets, firn_error *err)
{
    firn_status status = FIRN_OK;
    int64_t subset_size = job->model->schedule.subset_size;
    firn_dispatch_begin(job->dispatch,
                        subset_size > 0 ? subset_size : job->model->shape.particle_count);
    if (job->device)
        status = search_runs(job, step, offsets, err);
    else if (firn_team_leads(job->team))
        status = firn_dispatch_serve(job->dispatch, err);
    return firn_refinement_agree(job, FIRN_COST_EXPECT_OTHER, "expectation", status, err);
}

/* Makes one quarter of each half set the subset that is searched. */
static firn_status list_quarters(const firn_refinement *job, int quarter, firn_error *err)
{
    firn_model *model = job->model;
    bool *chosen = NULL;
    FIRN_TRY(FIRN_ALLOCATE(chosen, model->shape.particle_count, err));
    firn_status status =
        firn_quarters_choose(&job->data, quarter, chosen, &model->schedule.subset_size, err);
    if (status == FIRN_OK && firn_team_leads(job->team))
        firn_particle_queue_restrict(job->queue, chosen);
    free(chosen);
    return status;
}

/* Collective. */
static firn_status search_quarters(firn_refinement *job, firn_iteration *step,
                                   const firn_offsets *offsets, firn_error *err)
{
    for (int quarter = 0; quarter < 2; quarter++) {
        if (quarter > 0)
            FIRN_TRY(firn_quarters_set_aside(job, step, err));
        firn_status status =
            quarter > 0 && firn_team_leads(job->team) ? list_particles(job, err) : FIRN_OK;
        if (status == FIRN_OK)
            status = list_quarters(job, quarter, err);
        FIRN_TRY(
            firn_refinement_agree(job, FIRN_COST_EXPECT_OTHER, "making quarters", status, err));
        FIRN_TRY(search_listed(job, step, offsets, err));
        job->model->schedule.subset_size = 0;
    }
    return FIRN_OK;
}

firn_status firn_expect(firn_refinement *job, firn_iteration *step, firn_error *err)
{
    firn_offsets *offsets = NULL;
    firn_status status = prepare(job, step, &offsets, err);
    status = firn_refinement_agree(job, FIRN_COST_ACCURACY, "making the sampling", status, err);
    if (status == FIRN_OK) {
        firn_work earlier[FIRN_STAGE_COUNT]; /* is in the ledger under other names */
        if (job->device)
            job->device->backend->take_work(job->device, earlier);
        status = firn_needs_quarters(job) ? search_quarters(job, step, offsets, err)
                                          : search_listed(job, step, offsets, err);
    }
    if (status == FIRN_OK)
        share_results(job, step);
    firn_offsets_free(offsets);
    return status;
}
