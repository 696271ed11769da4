#include "cpu/worker.h"

#include "base/clock.h"

static bool is_global(const firn_plan *plan)
{
    return plan->scene.search->direction_prior != NULL;
}

static void carve_member(const firn_plan *plan, firn_carver *carver, firn_member *member)
{
    FIRN_CARVE(carver, member->shift_prior, plan->scene.search->shift_count);
    FIRN_CARVE(carver, member->shell_power, plan->scene.plane->box_px / 2 + 1);
    FIRN_CARVE(carver, member->coarse_operand, 2 * plan->coarse_strips.pair_count);
    FIRN_CARVE(carver, member->fine_operand, 2 * plan->fine_strips.pair_count);
    FIRN_CARVE(carver, member->tiles, plan->insertion.tile_count);
}

/* The particles of a local search have too few orientations in common to gain from company. */
int firn_plan_group_size(const firn_plan *plan)
{
    if (!is_global(plan))
        return 1;
    firn_carver carver = {0};
    firn_member member;
    carve_member(plan, &carver, &member);
    int64_t bytes = (int64_t)carver.used + firn_panels_member_bytes(&plan->panels);
    const firn_limits *limits = &plan->scene.limits;
    return (int)firn_most(1, firn_least(limits->group_size, limits->group_bytes / bytes));
}

static void carve_worker(const firn_plan *plan, int thread, firn_carver *carver,
                         firn_worker *worker)
{
    const firn_scene *scene = &plan->scene;
    FIRN_CARVE(carver, worker->members, plan->group_size);
    for (int m = 0; m < plan->group_size; m++)
        carve_member(plan, carver, worker->members ? &worker->members[m] : &(firn_member){0});
    firn_preparer_carve(&plan->preparation, carver, &worker->preparer);
    firn_inserter_carve(&plan->insertion, thread, worker->members,
                        &worker->work[FIRN_STAGE_BACKPROJECT], carver, &worker->inserter);
    firn_sieve_carve(scene->kernels, scene->limits.sieve_scores, carver, &worker->sieve);
    firn_coarse_parts parts = {is_global(plan) ? &plan->panels : NULL,
                               &plan->coarse_strips,
                               plan->group_size,
                               worker->members,
                               &worker->compass,
                               &worker->work[FIRN_STAGE_COARSE]};
    firn_coarse_carve(scene, &parts, carver, &worker->coarse);
    firn_fine_carve(&plan->fine_strips, worker->members, &worker->compass,
                    &worker->work[FIRN_STAGE_FINE], carver, &worker->fine);
}

firn_status firn_worker_begin(const firn_plan *plan, int thread, firn_worker *worker,
                              firn_error *err)
{
    firn_carver carver = {0};
    carve_worker(plan, thread, &carver, worker);
    /* The margin saves a new buffer in each iteration that is a little larger than the last. */
    if (carver.used > worker->memory.bytes)
        FIRN_TRY(
            firn_buffer_reserve(&worker->memory, (int64_t)(carver.used + carver.used / 4), 1, err));
    carver = (firn_carver){worker->memory.memory, 0};
    carve_worker(plan, thread, &carver, worker);
    firn_compass_reset(&plan->turns, &worker->compass);
    worker->plan = plan;
    return FIRN_OK;
}

void firn_worker_release(firn_worker *worker)
{
    firn_buffer_release(&worker->memory);
    firn_buffer_release(&worker->coarse.notes);
}

static void end_stage(firn_worker *worker, firn_stage stage)
{
    worker->work[stage].seconds += firn_clock_lap(&worker->clock);
}

static firn_status admit(firn_worker *worker, const firn_batch *batch, int index, int m,
                         firn_error *err)
{
    const firn_plan *plan = worker->plan;
    const firn_batch_particle *particle = &batch->particles[index];
    int box = plan->scene.plane->box_px, shift_count = plan->scene.search->shift_count;
    double image_bytes = (double)box * box * sizeof(float);
    FIRN_TRY(
        plan->images.read(plan->images.context, particle->id, false, worker->preparer.raw, err));
    worker->work[FIRN_STAGE_IMAGE_WAIT].bytes += image_bytes;
    end_stage(worker, FIRN_STAGE_IMAGE_WAIT);

    firn_member *member = &worker->members[m];
    *member = (firn_member){
        .particle = particle,
        .directions = is_global(plan) ? NULL : batch->candidates + particle->first_direction,
        .psis = is_global(plan) ? NULL : batch->candidates + particle->first_psi,
        .shift_prior = member->shift_prior,
        .coarse_operand = member->coarse_operand,
        .fine_operand = member->fine_operand,
        .tiles = member->tiles,
        .shell_power = member->shell_power};
    for (int s = 0; s < shift_count; s++)
        member->shift_prior[s] =
            firn_scene_prior(&plan->scene, batch->shift_prior[(int64_t)index * shift_count + s]);
    firn_prepare(&worker->preparer, plan->insertion.tile_count, member);
    firn_coarse_pack(&worker->coarse, m, worker->preparer.operands);
    firn_strips_pack(&plan->fine_strips, worker->preparer.operands, member->fine_operand);
    /* The image is read; two copies are written, transformed and read. */
    worker->work[FIRN_STAGE_PREPARE].bytes += 9 * image_bytes;
    end_stage(worker, FIRN_STAGE_PREPARE);
    return FIRN_OK;
}

/* The scored rows of one member: some of those that are held or, if they are too many for that, all
 * in steps. */
typedef struct {
    firn_worker *worker;
    int member;
    bool stepwise;
    int first_row, end_row;
    int64_t cursor;
    bool listed;
} row_source;

static void clear_rows(firn_rows *rows)
{
    rows->count = rows->shift_count = 0;
}

/* Makes first_row and end_row the next step's. After the last one it returns false and rewinds. */
static bool next_rows(row_source *source)
{
    if (source->listed) {
        source->listed = false;
        source->cursor = 0;
        return false;
    }
    source->listed = true;
    if (source->stepwise) {
        firn_fine *fine = &source->worker->fine;
        clear_rows(&fine->rows);
        source->listed =
            firn_coarse_list(&source->worker->coarse, source->member, &source->cursor, &fine->rows);
        firn_fine_score(fine);
        source->first_row = 0;
        source->end_row = fine->rows.count;
    }
    return true;
}

static void sweep_rows(void *context, firn_sieve *sieve)
{
    row_source *source = context;
    const firn_rows *rows = &source->worker->fine.rows;
    while (next_rows(source)) {
        for (int i = source->first_row; i < source->end_row; i++) {
            const firn_row *row = &rows->rows[i];
            if (firn_sieve_wants(sieve, row->highest))
                firn_sieve_add(sieve, firn_row_scores(rows, row, 0),
                               (int64_t)row->shift_count * rows->octets * FIRN_OCTET);
        }
    }
}

static void select_fine(row_source *source)
{
    firn_worker *worker = source->worker;
    const firn_scene *scene = &worker->plan->scene;
    firn_member *member = &worker->members[source->member];
    if (scene->search->grid.oversampling == 0) {
        member->fine = member->coarse;
        return;
    }
    float best = -INFINITY;
    while (next_rows(source))
        for (int i = source->first_row; i < source->end_row; i++)
            best = fmaxf(best, worker->fine.rows.rows[i].highest);
    firn_significance rule = {scene->search->adaptive_fraction, 0};
    member->fine = scene->plane->correlation
                       ? firn_select_best(best)
                       : firn_sieve_select(&worker->sieve, rule, best, sweep_rows, source);
}

static void insert_rows(firn_worker *worker)
{
    end_stage(worker, FIRN_STAGE_FINE);
    firn_fine_weigh(&worker->fine, worker->plan->direction_weights, &worker->inserter);
    clear_rows(&worker->fine.rows);
    end_stage(worker, FIRN_STAGE_BACKPROJECT);
}

/* Finishes the members whose rows are all held. */
static void finish_held(firn_worker *worker)
{
    const firn_rows *rows = &worker->fine.rows;
    end_stage(worker, FIRN_STAGE_COARSE);
    firn_fine_score(&worker->fine);
    for (int first = 0, end = 0; first < rows->count; first = end) {
        while (end < rows->count && rows->rows[end].member == rows->rows[first].member)
            end++;
        select_fine(
            &(row_source){worker, rows->rows[first].member, .first_row = first, .end_row = end});
    }
    insert_rows(worker);
}

static void finish_in_steps(firn_worker *worker, int member)
{
    row_source source = {worker, member, .stepwise = true};
    select_fine(&source);
    while (next_rows(&source))
        insert_rows(worker);
}

/* Adds all of a member's rows, or none. */
static bool hold_rows(firn_worker *worker, int member)
{
    firn_rows *rows = &worker->fine.rows, before = *rows;
    int64_t cursor = 0;
    if (firn_coarse_list(&worker->coarse, member, &cursor, rows))
        return true;
    *rows = before;
    return false;
}

/* Without a finite score there is no posterior, and the evidence is not a number. */
static double log_evidence(const firn_plane *plane, const firn_member *member)
{
    if (member->weight == 0)
        return NAN;
    if (plane->correlation)
        return member->constant > 0 ? member->fine.best / sqrt(member->constant) : 0;
    return member->fine.best + log(member->fine.total) - member->constant;
}

static void report(const firn_plan *plan, firn_member *member, firn_posterior *posterior,
                   float *residuals)
{
    const firn_plane *plane = plan->scene.plane;
    *posterior = member->posterior;
    posterior->significant_count = (int32_t)firn_least(member->coarse.run_length, INT32_MAX);
    posterior->total_weight = (float)member->weight;
    posterior->log_evidence = log_evidence(plane, member);
    posterior->shift_x = (float)member->shift_x;
    posterior->shift_y = (float)member->shift_y;
    posterior->shift_squared = (float)member->shift_squared;
    posterior->scale_cross = (float)member->scale_sums[0];
    posterior->scale_power = (float)member->scale_sums[1];

    double *sums = member->shell_power;
    for (int shell = 0; shell <= plane->radius; shell++)
        sums[shell] *= member->weight;
    for (int i = 0; i < plane->predicted_count; i++)
        sums[plane->shell[i]] += member->tiles[i / FIRN_TILE].residual[i % FIRN_TILE];
    for (int shell = 0; shell <= plane->box_px / 2; shell++)
        residuals[shell] = sums[shell] < 0 ? 0 : (float)sums[shell];
}

firn_status firn_worker_expect(firn_worker *worker, const firn_request *request, int first,
                               int count, firn_error *err)
{
    worker->clock = firn_clock_seconds();
    for (int m = 0; m < count; m++)
        FIRN_TRY(admit(worker, request->batch, first + m, m, err));
    FIRN_TRY(firn_coarse_select(&worker->coarse, count, &worker->sieve, err));
    for (int m = 0; m < count; m++) {
        if (hold_rows(worker, m))
            continue;
        finish_held(worker);
        if (!hold_rows(worker, m))
            finish_in_steps(worker, m);
    }
    finish_held(worker);
    firn_inserter_run(&worker->inserter);

    int64_t shell_count = worker->plan->scene.plane->box_px / 2 + 1;
    for (int m = 0; m < count; m++)
        report(worker->plan, &worker->members[m], &request->posteriors[first + m],
               request->residuals + (first + m) * shell_count);
    end_stage(worker, FIRN_STAGE_BACKPROJECT);
    return FIRN_OK;
}
