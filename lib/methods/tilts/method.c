#include "methods/tilts/method.h"

#include <omp.h>

#include "base/first_failure.h"
#include "io/particles/tilt_stacks.h"
#include "methods/tilts/particles.h"

/* ---- One lane ---- */

typedef struct {
    _Alignas(64) firn_tilt_lane lane;
    firn_tilt_particle *particles;
    firn_tilt_image *images;
    float *totals;
} worker;

static firn_status start_worker(worker *w, firn_error *err)
{
    const firn_tilt_plan *plan = w->lane.plan;
    int64_t size = w->lane.device->lane_size,
            fine_count = (int64_t)plan->shift_count * plan->shift_children;
    FIRN_TRY(FIRN_ALLOCATE(w->lane.members, size, err));
    FIRN_TRY(FIRN_ALLOCATE(w->particles, size, err));
    FIRN_TRY(FIRN_ALLOCATE(w->images, size * plan->setup.most_images, err));
    FIRN_TRY(FIRN_ALLOCATE(w->totals,
                           size * firn_tilt_total_count(plan->search->imaging.plane->box_px), err));
    FIRN_TRY(FIRN_LIST_RESERVE(w->lane.damped_shifts, fine_count, err));
    for (int t = 0; t < fine_count; t++)
        w->lane.damped_shifts.items[t] = (firn_damped_shift){plan->fine[t], 0};
    return FIRN_OK;
}

static void release_worker(worker *w)
{
    firn_tilt_lane *lane = &w->lane;
    void *const arrays[] = {w->particles,
                            w->images,
                            w->totals,
                            lane->members,
                            lane->screened.items,
                            lane->views.items,
                            lane->samples.items,
                            lane->choices.items,
                            lane->blocks.items,
                            lane->orientations.items,
                            lane->shifts.items,
                            lane->poses.items,
                            lane->values.items,
                            lane->entries.items,
                            lane->terms.items,
                            lane->damped_shifts.items};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++)
        free(arrays[i]);
    firn_candidate_list_release(&lane->candidates);
}

static firn_status find_posteriors(firn_tilt_lane *lane, firn_error *err)
{
    if (lane->plan->setup.screen.radius > 0)
        FIRN_TRY(firn_tilt_screen_members(lane, err));
    for (int first = 0, end = 0; first < lane->count; first = end) {
        FIRN_TRY(firn_pipeline_check_stop(err));
        FIRN_TRY(firn_tilt_first_pass(lane, first, &end, err));
        if (lane->plan->search->peaks.enabled)
            FIRN_TRY(firn_tilt_climb(lane, first, end, err));
        FIRN_TRY(firn_tilt_second_pass(lane, first, end, err));
    }
    return FIRN_OK;
}

static firn_status expect(worker *w, const int64_t *ids, int count, firn_statistics *sums,
                          firn_error *err)
{
    firn_tilt_lane *lane = &w->lane;
    const firn_tilt_operations *operations = lane->device->operations;
    lane->count = count;
    lane->candidates.count = lane->entries.count = lane->terms.count = 0;
    lane->damped_shifts.count = (int64_t)lane->plan->shift_count * lane->plan->shift_children;
    for (int m = 0, image = 0; m < count; image += w->particles[m++].image_count) {
        w->particles[m].first_image = image;
        FIRN_TRY(firn_tilt_describe(lane, m, ids[m], &w->particles[m], w->images, err));
    }
    FIRN_TRY(operations->prepare(lane->device, lane->number, w->particles, count, w->images, err));
    FIRN_TRY(find_posteriors(lane, err));
    firn_tilt_insertion insertion = {
        (int)lane->entries.count, (int)lane->terms.count, (int)lane->damped_shifts.count,
        lane->entries.items,      lane->terms.items,      lane->damped_shifts.items};
    FIRN_TRY(operations->insert(lane->device, lane->number, &insertion, w->totals, err));
    int64_t total_count = firn_tilt_total_count(lane->plan->search->imaging.plane->box_px);
    for (int m = 0; m < count; m++)
        FIRN_TRY(firn_tilt_assign(lane->plan, &lane->members[m], w->totals + m * total_count, sums,
                                  err));
    return FIRN_OK;
}

/* ---- A run of the queue ---- */

static firn_status expect_batch(worker *workers, firn_id_list batch, firn_statistics *sums,
                                firn_error *err)
{
    firn_tilt_search *device = workers->lane.device;
    int64_t at_once = (int64_t)device->lane_count * device->lane_size;
    int64_t part_count =
        firn_least((batch.count + at_once - 1) / at_once * device->lane_count, batch.count);
    FIRN_TRY(device->operations->expect_images(
        device, (int)batch.count * workers->lane.plan->setup.most_images, err));
    firn_first_failure failure = {.err = err};
#pragma omp parallel for schedule(dynamic) num_threads(device->lane_count)
    for (int64_t part = 0; part < part_count; part++) {
        int64_t first = batch.count * part / part_count,
                end = batch.count * (part + 1) / part_count;
        firn_error own;
        if (failure.status == FIRN_OK)
            firn_first_failure_note(&failure, part,
                                    expect(&workers[omp_get_thread_num()], batch.ids + first,
                                           (int)(end - first), sums, &own),
                                    &own);
    }
    return failure.status;
}

static firn_status expect_run(firn_engine *engine, const firn_tilt_plan *plan,
                              firn_tilt_search *device, int run, firn_portion portion,
                              firn_statistics *sums, firn_error *err)
{
    worker *workers = NULL;
    FIRN_TRY(FIRN_ALLOCATE_ALIGNED(workers, device->lane_count, err));
    firn_status status = FIRN_OK;
    for (int i = 0; i < device->lane_count; i++) {
        workers[i] =
            (worker){.lane = {plan, device, i, .direction_weights = sums->direction_weight}};
        if (status == FIRN_OK)
            status = start_worker(&workers[i], err);
    }
    while (status == FIRN_OK && portion.batch.count > 0) {
        status = expect_batch(workers, portion.batch, sums, err);
        if (status == FIRN_OK)
            portion = firn_dispatch_next(engine->dispatch, run);
    }
    for (int i = 0; i < device->lane_count; i++)
        release_worker(&workers[i]);
    free(workers);
    return status;
}

static firn_status search_run(firn_engine *engine, const firn_search_plan *base, int run,
                              firn_portion portion, firn_statistics *sums, firn_error *err)
{
    firn_tilt_plan plan;
    firn_tilt_search *device = NULL;
    firn_status status = firn_tilt_plan_make(base, &plan, err);
    if (status == FIRN_OK)
        status = engine->device->backend->open_tilts(engine->device, &plan.setup, &device, err);
    if (status == FIRN_OK) {
        firn_error ignored;
        status = expect_run(engine, &plan, device, run, portion, sums, err);
        firn_status closed = device->operations->close(device, status != FIRN_OK,
                                                       status == FIRN_OK ? err : &ignored);
        status = status == FIRN_OK ? closed : status;
    }
    firn_tilt_plan_release(&plan);
    return status;
}

/* ---- The table ---- */

static firn_status start(void *self, firn_engine *engine, firn_error *err)
{
    (void)self;
    return firn_tilt_check_offsets(&engine->options, &engine->model->sampling.steps, err);
}

static firn_status decide(void *self, firn_engine *engine, firn_iteration *step, firn_error *err)
{
    (void)self, (void)engine, (void)err;
    step->search_run = search_run;
    return FIRN_OK;
}

firn_status firn_tilts_add(firn_engine *engine, firn_error *err)
{
    static const firn_method table = {.start = start,
                                      .decide = decide,
                                      .allows = FIRN_HALF_OWNERS | FIRN_LOCAL_ASSIGNMENTS |
                                                FIRN_LOCAL_MAPS};
    return firn_engine_add_method(engine, &table, NULL, 0, err);
}

firn_status firn_tilts_load(const firn_dataset *data, const int64_t *ids, int64_t count,
                            firn_error *err)
{
    int64_t widest = 2 * (int64_t)data->largest_shell_count;
    int64_t each = widest * widest * data->particles->tilts->most_observations;
    float *images = NULL;
    FIRN_TRY(FIRN_ALLOCATE(images, each * omp_get_max_threads(), err));
    firn_first_failure failure = {.err = err};
#pragma omp parallel for schedule(dynamic)
    for (int64_t i = 0; i < count; i++) {
        firn_error own;
        if (failure.status == FIRN_OK)
            firn_first_failure_note(&failure, i,
                                    firn_images_read(data->images, ids[i], false,
                                                     images + each * omp_get_thread_num(), &own),
                                    &own);
    }
    free(images);
    return failure.status;
}
