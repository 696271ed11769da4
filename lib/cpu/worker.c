#include "cpu/worker.h"

#include "base/clock.h"

static void carve_member(const firn_cpu_plan *plan, firn_carver *carver, firn_group_member *member)
{
    FIRN_CARVE(carver, member->shift_prior, firn_setup_shift_prior_count(&plan->setup));
    FIRN_CARVE(carver, member->shell_power, plan->setup.plane->box_px / 2 + 1);
    if (!firn_setup_has_panels(&plan->setup))
        firn_strip_image_carve(&plan->coarse_strips, carver, &member->coarse_image);
    firn_strip_image_carve(&plan->fine_strips, carver, &member->fine_image);
    FIRN_CARVE(carver, member->tiles, plan->insertion.tile_count);
}

/* The particles of a local search have too few orientations in common to gain from company. */
int firn_cpu_plan_group_size(const firn_cpu_plan *plan)
{
    if (!firn_setup_has_panels(&plan->setup))
        return 1;
    firn_carver carver = {0};
    firn_group_member member = {0};
    carve_member(plan, &carver, &member);
    int64_t bytes = (int64_t)carver.used + firn_panels_member_bytes(&plan->panels);
    const firn_limits *limits = &plan->setup.limits;
    return (int)firn_most(1, firn_least(limits->group_size, limits->group_bytes / bytes));
}

static void carve_worker(const firn_cpu_plan *plan, int thread, firn_carver *carver,
                         firn_worker *worker)
{
    const firn_search_setup *setup = &plan->setup;
    FIRN_CARVE(carver, worker->members, plan->group_size);
    for (int m = 0; m < plan->group_size; m++)
        carve_member(plan, carver, worker->members ? &worker->members[m] : &(firn_group_member){0});
    firn_preparer_carve(&plan->preparation, carver, &worker->preparer);
    firn_inserter_carve(&plan->insertion, thread, worker->members,
                        &worker->work[FIRN_STAGE_BACKPROJECT], carver, &worker->inserter);
    firn_selector_carve(setup->kernels, setup->limits.selector_scores, carver, &worker->selector);
    firn_coarse_parts parts = {firn_setup_has_panels(&plan->setup) ? &plan->panels : NULL,
                               &plan->coarse_strips,
                               plan->group_size,
                               worker->members,
                               &worker->frames,
                               &worker->work[FIRN_STAGE_COARSE]};
    firn_coarse_carve(setup, &parts, carver, &worker->coarse);
    firn_fine_carve(&plan->fine_strips, worker->members, &worker->frames,
                    &worker->work[FIRN_STAGE_FINE], carver, &worker->fine);
    firn_peak_finder_carve(&plan->insertion, &worker->coarse, &worker->frames,
                           &worker->work[FIRN_STAGE_FINE], carver, &worker->finder);
}

firn_status firn_worker_begin(const firn_cpu_plan *plan, int thread, firn_worker *worker,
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
    firn_frame_cache_reset(&plan->turns, &worker->frames);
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

static firn_status read_images(firn_worker *worker, const firn_batch_particle *particle,
                               firn_error *err)
{
    const firn_cpu_plan *plan = worker->plan;
    const firn_image_source *source = &plan->images;
    bool two = plan->setup.search->separate_insertion;
    FIRN_TRY(source->read(source->context, particle->id, false, worker->preparer.raw, err));
    if (two)
        FIRN_TRY(source->read(source->context, particle->inserted_id, false,
                              worker->preparer.raw_inserted, err));
    double bytes = (double)plan->setup.plane->box_px * plan->setup.plane->box_px * sizeof(float);
    worker->work[FIRN_STAGE_IMAGE_WAIT].bytes += two ? 2 * bytes : bytes;
    /* The image is read; two copies are written, transformed and read. */
    worker->work[FIRN_STAGE_PREPARE].bytes += 9 * bytes;
    end_stage(worker, FIRN_STAGE_IMAGE_WAIT);
    return FIRN_OK;
}

/* Keeps the member's memory, and clears the rest. */
static void describe_member(const firn_search_setup *setup, const firn_batch *batch, int index,
                            firn_group_member *member)
{
    *member = (firn_group_member){.particle = &batch->particles[index],
                                  .shift_prior = member->shift_prior,
                                  .coarse_image = member->coarse_image,
                                  .fine_image = member->fine_image,
                                  .tiles = member->tiles,
                                  .shell_power = member->shell_power};
    if (!setup->search->direction_prior) {
        member->directions = batch->candidates + member->particle->first_direction;
        member->psis = batch->candidates + member->particle->first_psi;
    }
    int64_t count = firn_setup_shift_prior_count(setup);
    for (int64_t i = 0; i < count; i++)
        member->shift_prior[i] = firn_setup_prior(setup, batch->shift_prior[index * count + i]);
}

static firn_status admit(firn_worker *worker, const firn_batch *batch, int index, int m,
                         firn_error *err)
{
    const firn_cpu_plan *plan = worker->plan;
    firn_group_member *member = &worker->members[m];
    describe_member(&plan->setup, batch, index, member);
    worker->frames.particle = member->particle;
    FIRN_TRY(read_images(worker, member->particle, err));
    firn_prepare(&worker->preparer, plan->insertion.tile_count, member);
    bool has_grid = firn_has_grid(plan->setup.search, member->particle);
    if (has_grid)
        firn_coarse_pack(&worker->coarse, m, worker->preparer.operands);
    if (has_grid && plan->setup.search->grid.oversampling > 0)
        firn_strips_pack(&plan->fine_strips, member->particle, worker->preparer.operands,
                         &member->fine_image);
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

static void sweep_rows(void *context, firn_selector *selector)
{
    row_source *source = context;
    const firn_rows *rows = &source->worker->fine.rows;
    while (next_rows(source)) {
        for (int i = source->first_row; i < source->end_row; i++) {
            const firn_row *row = &rows->rows[i];
            if (firn_selector_wants(selector, row->highest))
                firn_selector_add(selector, firn_row_scores(rows, row, 0),
                                  (int64_t)row->shift_count * rows->octets * FIRN_OCTET);
        }
    }
}

static void select_fine(row_source *source)
{
    firn_worker *worker = source->worker;
    const firn_search_setup *setup = &worker->plan->setup;
    firn_group_member *member = &worker->members[source->member];
    if (setup->search->grid.oversampling == 0) {
        member->fine = member->coarse;
        return;
    }
    float best = -INFINITY;
    while (next_rows(source))
        for (int i = source->first_row; i < source->end_row; i++)
            best = fmaxf(best, worker->fine.rows.rows[i].highest);
    firn_significance rule = {setup->search->adaptive_fraction, 0};
    member->fine = setup->plane->correlation
                       ? firn_select_best(best)
                       : firn_selector_select(&worker->selector, rule, best, sweep_rows, source);
}

static void insert_rows(firn_worker *worker)
{
    end_stage(worker, FIRN_STAGE_FINE);
    firn_fine_weigh(&worker->fine, &worker->plan->totals, &worker->inserter);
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

/* Finishes the members whose posteriors are found by their peaks. */
static void finish_off_grid(firn_worker *worker, int count)
{
    end_stage(worker, FIRN_STAGE_COARSE);
    for (int m = 0; m < count; m++) {
        bool found = firn_find_peaks(&worker->finder, m);
        end_stage(worker, FIRN_STAGE_FINE);
        if (found)
            firn_insert_peaks(&worker->finder, m, &worker->inserter,
                              worker->plan->totals.direction_weights);
        end_stage(worker, FIRN_STAGE_BACKPROJECT);
    }
}

static void report(const firn_cpu_plan *plan, firn_group_member *member, firn_posterior *posterior,
                   float *residuals)
{
    const firn_plane *plane = plan->setup.plane;
    *posterior = member->posterior;
    if (firn_has_grid(plan->setup.search, member->particle))
        posterior->significant_count = (int32_t)firn_least(member->coarse.run_length, INT32_MAX);
    if (posterior->off_grid) {
        member->weight = posterior->total_weight;
        posterior->log_evidence -= member->constant;
    } else {
        posterior->total_weight = (float)member->weight;
        posterior->log_evidence = firn_log_evidence(plane->correlation, member->fine.best,
                                                    member->fine.total, member->constant);
        if (member->weight == 0) /* no score was finite */
            posterior->log_evidence = NAN;
        posterior->shift_x = (float)member->shift_x;
        posterior->shift_y = (float)member->shift_y;
        posterior->shift_squared = (float)member->shift_squared;
        posterior->shift_y_squared = (float)member->shift_y_squared;
    }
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

static firn_status expect_group(firn_worker *worker, const firn_worker_batch *request,
                                const uint64_t *order, int count, firn_error *err)
{
    for (int m = 0; m < count; m++)
        FIRN_TRY(admit(worker, request->batch, (int)(uint32_t)order[m], m, err));
    /* Only a local search can lack pass 1, and its groups have one member. */
    const firn_search *search = worker->plan->setup.search;
    bool has_grid = firn_has_grid(search, worker->members->particle);
    if (has_grid)
        FIRN_TRY(firn_coarse_select(&worker->coarse, count, &worker->selector, err));
    if (search->peaks.enabled)
        finish_off_grid(worker, count);
    for (int m = 0; m < count && has_grid; m++) {
        if (worker->members[m].posterior.off_grid || hold_rows(worker, m))
            continue;
        finish_held(worker);
        if (!hold_rows(worker, m))
            finish_in_steps(worker, m);
    }
    finish_held(worker);
    firn_inserter_run(&worker->inserter);

    int64_t shell_count = worker->plan->setup.plane->box_px / 2 + 1;
    for (int m = 0; m < count; m++) {
        uint32_t index = (uint32_t)order[m];
        report(worker->plan, &worker->members[m], &request->posteriors[index],
               request->residuals + index * shell_count);
    }
    end_stage(worker, FIRN_STAGE_BACKPROJECT);
    return FIRN_OK;
}

firn_status firn_worker_expect(firn_worker *worker, const firn_worker_batch *request, int first,
                               int count, firn_error *err)
{
    int size = worker->plan->group_size;
    worker->clock = firn_clock_seconds();
    for (int done = 0; done < count; done += size)
        FIRN_TRY(expect_group(worker, request, request->order + first + done,
                              (int)firn_least(size, count - done), err));
    return FIRN_OK;
}
