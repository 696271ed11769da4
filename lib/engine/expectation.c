#include "engine/expectation.h"

#include <omp.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "engine/batch.h"
#include "engine/schedule.h"
#include "engine/views.h"

/* Threads spin while they wait for a GPU. With one on every core, each batch would wait for those
 * that the writing of files has pushed aside. */
static int batch_threads(const firn_engine *engine)
{
    const firn_device *device = engine->device;
    int all = engine->options.thread_count, spare = all - device->busy_threads;
    int wanted = device->off_host && all > 4 ? 4 + (all - 4) / 4 : all;
    return spare < 1 ? 1 : spare < wanted ? spare : wanted;
}

static firn_status search_images(firn_engine *engine, const firn_search_plan *plan, int run,
                                 firn_portion portion, firn_statistics *sums, firn_error *err)
{
    const firn_backend *backend = engine->device->backend;
    double *setup_s = &engine->ledger.recent.search_setup_s, mark_s = firn_clock_seconds();
    firn_batch_work *work = NULL;
    firn_status status = firn_batch_work_create(engine, plan, &work, err);
    if (status == FIRN_OK)
        status = backend->begin_search(engine->device, &plan->search, err);
    *setup_s += firn_clock_lap(&mark_s);
    while (status == FIRN_OK && portion.batch.count > 0) {
        omp_set_num_threads(batch_threads(engine));
        status = firn_batch_expect(work, plan, portion, sums, err);
        if (status == FIRN_OK)
            status = firn_pipeline_check_stop(err);
        if (status == FIRN_OK)
            portion = firn_dispatch_next(engine->dispatch, run);
    }
    mark_s = firn_clock_seconds();
    if (status == FIRN_OK)
        status = backend->end_search(engine->device, sums->direction_weight, err);
    firn_batch_work_free(work);
    *setup_s += firn_clock_lap(&mark_s);
    return status;
}

/* The search is begun with the first batch, so a worker that gets none has no cost. */
static firn_status search_run(firn_engine *engine, firn_iteration *step, int run, firn_error *err)
{
    firn_portion portion = firn_dispatch_next(engine->dispatch, run);
    if (portion.batch.count == 0)
        return FIRN_OK;

    double mark_s = firn_clock_seconds();
    firn_search_plan plan = {0};
    firn_status status = firn_search_plan_make(engine, step, run, &plan, err);
    firn_statistics *sums = &step->sums[plan.half];
    engine->ledger.recent.search_setup_s += firn_clock_lap(&mark_s);
    if (status == FIRN_OK)
        status = (step->search_run ? step->search_run : search_images)(engine, &plan, run, portion,
                                                                       sums, err);
    for (int i = 0; plan.class_shift_sums && i < 2 * engine->model->shape.class_count; i++)
        sums->class_offset[i] += plan.class_shift_sums[i] * plan.pixel_angstrom;
    firn_search_plan_release(&plan);
    return status;
}

static firn_status search_runs(firn_engine *engine, firn_iteration *step, firn_error *err)
{
    firn_status status = FIRN_OK;
    int run_count = firn_particle_queue_run_count(engine->queue);
    for (int turn = 0; status == FIRN_OK && turn < run_count; turn++) {
        int run = firn_dispatch_run_of_turn(engine->dispatch, turn);
        if (firn_particle_queue_run_size(engine->queue, run) > 0)
            status = search_run(engine, step, run, err);
    }
    omp_set_num_threads(engine->options.thread_count);
    firn_dispatch_leave(engine->dispatch, status != FIRN_OK);
    return status;
}

/* Collective. Searches the particles that the leader has listed. */
static firn_status search_listed(firn_engine *engine, firn_iteration *step, firn_error *err)
{
    firn_status status = FIRN_OK;
    int64_t subset_size = engine->model->schedule.subset_size;
    firn_dispatch_begin(engine->dispatch,
                        subset_size > 0 ? subset_size : engine->model->shape.particle_count);
    if (engine->device)
        status = search_runs(engine, step, err);
    else if (firn_team_leads(engine->team))
        status = firn_dispatch_serve(engine->dispatch, err);
    return firn_engine_agree(engine, FIRN_COST_EXPECT_OTHER, "expectation", status, err);
}

firn_status firn_expect_chosen(firn_engine *engine, firn_iteration *step, const bool *chosen,
                               firn_error *err)
{
    if (firn_team_leads(engine->team)) {
        firn_particle_queue_reset(engine->queue);
        if (engine->model->sampling.local || engine->options.skip_rotate)
            firn_particle_queue_sort(engine->queue, firn_assigned_direction,
                                     engine->model->assignments);
        if (chosen)
            firn_particle_queue_restrict(engine->queue, chosen);
    }
    return search_listed(engine, step, err);
}

firn_status firn_expect_subset(void *self, firn_engine *engine, firn_iteration *step,
                               firn_error *err)
{
    (void)self;
    const firn_model *model = engine->model;
    if (model->schedule.subset_size == 0)
        return firn_expect_chosen(engine, step, NULL, err);
    if (step->subset) { /* on every rank, so that all have the list in one order */
        firn_particle_queue_select(engine->queue, step->subset, model->schedule.subset_size);
        return search_listed(engine, step, err);
    }
    bool *chosen = NULL;
    firn_status status = FIRN_ALLOCATE(chosen, model->shape.particle_count, err);
    status = firn_engine_agree(engine, FIRN_COST_EXPECT_OTHER, "drawing the subset", status, err);
    if (status == FIRN_OK) {
        firn_schedule_choose_subset(model, chosen);
        status = firn_expect_chosen(engine, step, chosen, err);
    }
    free(chosen);
    return status;
}

/* Collective. Moves the devices' own account of their stages out of the rest of expectation. */
static void account_for_devices(firn_engine *engine)
{
    firn_work stages[FIRN_STAGE_COUNT + 1] = {0}, *setup = &stages[FIRN_STAGE_COUNT];
    if (engine->device) {
        engine->device->backend->take_work(engine->device, stages);
        setup->seconds = engine->ledger.recent.search_setup_s;
    }
    engine->team->sum(engine->team, (double *)stages,
                      (FIRN_STAGE_COUNT + 1) * (sizeof *stages / (sizeof(double))));
    engine->ledger.recent.search_setup_s = setup->seconds / engine->balance.working_count;
    for (int stage = 0; stage < FIRN_STAGE_COUNT; stage++) {
        stages[stage].seconds /= engine->balance.working_count;
        firn_ledger_add(&engine->ledger, FIRN_COST_BACKEND + stage, stages[stage]);
        firn_ledger_add(&engine->ledger, FIRN_COST_EXPECT_OTHER,
                        (firn_work){.seconds = -stages[stage].seconds});
    }
}

/* Collective. */
static void share_listed(firn_team *team, const int64_t *ids, int64_t count, firn_model *model)
{
    enum { PIECE = 2048 };
    firn_assignment piece[PIECE];
    for (int64_t first = 0; first < count && team->size > 1; first += PIECE) {
        int64_t length = count - first < PIECE ? count - first : PIECE;
        for (int64_t i = 0; i < length; i++)
            piece[i] = model->assignments[ids[first + i]];
        team->broadcast(team, FIRN_LEADER, piece, (size_t)length * sizeof *piece);
        for (int64_t i = 0; i < length; i++)
            model->assignments[ids[first + i]] = piece[i];
    }
}

/* Collective. Local assignments travel with their batches, but for those that accuracies need. */
static void share_assignments(const firn_engine *engine, const int64_t *subset)
{
    firn_team *team = engine->team;
    firn_model *model = engine->model;
    const firn_accuracy_sample *samples = engine->accuracy_samples;
    if (firn_engine_allows(engine, FIRN_LOCAL_ASSIGNMENTS))
        for (int h = 0; h < model->shape.half_count; h++)
            share_listed(team, samples[h].ids, samples[h].count, model);
    else if (subset)
        share_listed(team, subset, model->schedule.subset_size, model);
    else
        team->broadcast(team, FIRN_LEADER, model->assignments,
                        (size_t)model->shape.particle_count * sizeof *model->assignments);
}

firn_status firn_expect(firn_engine *engine, firn_iteration *step, firn_error *err)
{
    firn_team *team = engine->team;
    firn_work earlier[FIRN_STAGE_COUNT]; /* is in the ledger under other names */
    firn_engine_enter(engine, "expectation");
    if (engine->device)
        engine->device->backend->take_work(engine->device, earlier);
    engine->ledger.recent.search_setup_s = 0;
    FIRN_TRY(step->search.run(step->search.self, engine, step, err));
    for (int h = 0; h < engine->model->shape.half_count; h++)
        team->sum(team, step->sums[h].block, (size_t)step->sums[h].block_length);
    share_assignments(engine, step->subset);
    account_for_devices(engine);
    firn_engine_charge(engine, team->size > 1 ? FIRN_COST_EXCHANGE : FIRN_COST_EXPECT_OTHER);
    return FIRN_OK;
}
