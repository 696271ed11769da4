#include "cpu/expectation.h"

#include <limits.h>
#include <omp.h>
#include <string.h>

#include "base/clock.h"
#include "base/first_failure.h"
#include "cpu/setup/sort.h"

/* One thread takes up to this many neighbouring images, or particles of a local search. */
enum { NEIGHBOURS = 16 };

firn_status firn_expectation_configure(firn_expectation *expectation, firn_image_source images,
                                       firn_error *err)
{
    expectation->plan.setup.pool = &expectation->pool;
    expectation->plan.images = images;
    FIRN_TRY(FIRN_ALLOCATE(expectation->copies, expectation->plan.setup.thread_count, err));
    return FIRN_ALLOCATE_ALIGNED(expectation->workers, expectation->plan.setup.thread_count, err);
}

/* A search that never ended has left terms in the threads' copies of the sums. */
static void drop_copies(firn_expectation *expectation)
{
    for (int i = 0; i < expectation->plan.setup.thread_count && expectation->copies; i++)
        firn_buffer_release(&expectation->copies[i]);
    expectation->searching = false;
}

void firn_expectation_release(firn_expectation *expectation)
{
    drop_copies(expectation);
    for (int i = 0; i < expectation->plan.setup.thread_count && expectation->workers; i++)
        firn_worker_release(&expectation->workers[i]);
    firn_pool_release(&expectation->pool);
    firn_fft_release(&expectation->image_plans);
    firn_buffer_release(&expectation->coarse_cache);
    firn_buffer_release(&expectation->fine_cache);
    firn_buffer_release(&expectation->order);
    free(expectation->copies);
    free(expectation->workers);
}

/* Items that threads take in turn. */
typedef struct {
    int count, next;
    firn_first_failure failure;
} work_items;

/* Portions shrink towards the end, so that the threads finish together. */
static bool take_portion(work_items *items, int most, int threads, int *first, int *count)
{
#pragma omp critical(firn_work_items)
    {
        int left = items->failure.status == FIRN_OK ? items->count - items->next : 0;
        int share = threads == 1 ? left : (left + 2 * threads - 1) / (2 * threads);
        *first = items->next;
        *count = (int)firn_least(share, most);
        items->next += *count;
    }
    return *count > 0;
}

firn_status firn_expectation_load_images(firn_device *device, const int64_t *ids, int count,
                                         int box_px, firn_error *err)
{
    firn_expectation *expectation = (firn_expectation *)device;
    const firn_image_source *source = &expectation->plan.images;
    int threads = expectation->plan.setup.thread_count;
    int64_t pixels = (int64_t)box_px * box_px;
    float *images = NULL;
    FIRN_TRY(FIRN_ALLOCATE_ALIGNED(images, threads * pixels, err));
    work_items items = {count, 0, {.err = err}};
#pragma omp parallel num_threads(threads)
    {
        float *image = images + omp_get_thread_num() * pixels;
        firn_error own;
        for (int first, length; take_portion(&items, NEIGHBOURS, threads, &first, &length);)
            for (int i = first; i < first + length; i++)
                firn_first_failure_note(&items.failure, i,
                                        source->read(source->context, ids[i], false, image, &own),
                                        &own);
    }
    free(images);
    return items.failure.status;
}

void firn_expectation_start_plan(firn_expectation *expectation, const firn_search *search)
{
    firn_cpu_plan *plan = &expectation->plan;
    if (expectation->searching)
        drop_copies(expectation);
    firn_pool_release(&expectation->pool);
    *plan = (firn_cpu_plan){.setup = plan->setup, .images = plan->images};
    plan->setup.search = search;
    plan->setup.plane = search->imaging.plane;
}

static firn_status make_plan(firn_expectation *expectation, const firn_search *search,
                             firn_error *err)
{
    firn_cpu_plan *plan = &expectation->plan;
    firn_search_setup *setup = &plan->setup;
    firn_expectation_start_plan(expectation, search);
    FIRN_TRY(
        FIRN_TAKE(setup->pool, plan->totals.class_shifts, 2 * search->imaging.class_count, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, plan->totals.direction_weights,
                       (int64_t)search->imaging.class_count * search->direction_count, err));
    FIRN_TRY(firn_preparation_plan(setup, &expectation->image_plans, &plan->preparation, err));
    FIRN_TRY(firn_turns_plan(setup, &plan->turns, err));
    if (firn_setup_has_panels(setup)) {
        FIRN_TRY(firn_panels_plan(setup, &plan->turns, &expectation->coarse_cache, &plan->panels,
                                  &expectation->work[FIRN_STAGE_COARSE], err));
        FIRN_TRY(firn_screening_plan(&plan->panels, &plan->turns, &plan->screening,
                                     &expectation->work[FIRN_STAGE_COARSE], err));
    } else {
        FIRN_TRY(firn_strips_plan(setup, FIRN_PASS_COARSE, &expectation->coarse_cache,
                                  &plan->coarse_strips, err));
    }
    FIRN_TRY(
        firn_strips_plan(setup, FIRN_PASS_FINE, &expectation->fine_cache, &plan->fine_strips, err));
    FIRN_TRY(firn_insertion_plan(setup, expectation->copies, &plan->insertion, err));
    plan->group_size = firn_cpu_plan_group_size(plan);
    return FIRN_OK;
}

firn_status firn_expectation_begin_search(firn_expectation *expectation, const firn_search *search,
                                          firn_error *err)
{
    double clock = firn_clock_seconds();
    FIRN_TRY(make_plan(expectation, search, err));

    int threads = expectation->plan.setup.thread_count;
    work_items items = {threads, 0, {.err = err}};
#pragma omp parallel for schedule(static, 1) num_threads(threads)
    for (int i = 0; i < threads; i++) {
        firn_error own;
        firn_first_failure_note(
            &items.failure, i,
            firn_worker_begin(&expectation->plan, i, &expectation->workers[i], &own), &own);
    }
    expectation->searching = true;
    expectation->work[FIRN_STAGE_COARSE].seconds += firn_clock_lap(&clock);
    return items.failure.status;
}

/* Divides the batch's seconds among the stages as the threads did. */
static void collect_work(firn_expectation *expectation, double seconds)
{
    int threads = expectation->plan.setup.thread_count;
    double busy = 0;
    for (int i = 0; i < threads; i++)
        for (int stage = 0; stage < FIRN_STAGE_COUNT; stage++)
            busy += expectation->workers[i].work[stage].seconds;
    for (int i = 0; i < threads && busy > 0; i++) {
        for (int stage = 0; stage < FIRN_STAGE_COUNT; stage++) {
            firn_work *own = &expectation->workers[i].work[stage];
            firn_work_add(&expectation->work[stage], *own, seconds / busy);
            *own = (firn_work){0};
        }
    }
}

void firn_expectation_merge_copies(firn_expectation *expectation)
{
    double clock = firn_clock_seconds();
    firn_work *work = &expectation->work[FIRN_STAGE_BACKPROJECT];
    work->bytes += firn_targets_merge(&expectation->plan.insertion.targets);
    work->seconds += firn_clock_lap(&clock);
}

firn_status firn_expectation_keep_sums_precise(firn_expectation *expectation, int count,
                                               firn_error *err)
{
    const firn_search *search = expectation->plan.setup.search;
    bool merged = false;
    for (int c = 0; c < search->imaging.class_count; c++) {
        if (!search->class_active[c])
            continue;
        firn_cpu_handle *own = firn_cpu_sums(search->sums[c]);
        if (own->unflushed >= FIRN_PARTICLES_PER_FLUSH) {
            if (!merged)
                firn_expectation_merge_copies(expectation);
            merged = true;
            FIRN_TRY(firn_host_sums_flush(&own->sums, err));
            own->unflushed = 0;
        }
        own->unflushed += count;
    }
    return FIRN_OK;
}

/* A local search goes by direction, so that a particle finds much of its neighbour's part of the
 * volumes in the cache. */
static void order_particles(const firn_search *search, const firn_batch *batch, uint64_t *order)
{
    for (int i = 0; i < batch->count; i++) {
        order[i] = (uint64_t)i;
        if (search->direction_prior || search->grid_follows_particle)
            continue;
        const firn_candidate *directions = batch->candidates + batch->particles[i].first_direction;
        const firn_candidate *nearest = directions;
        for (int d = 1; d < batch->particles[i].direction_count; d++)
            nearest = directions[d].prior > nearest->prior ? &directions[d] : nearest;
        order[i] |= (uint64_t)search->direction_pixel[nearest->index] << 32;
    }
    firn_sort_keys(order, batch->count, 32);
}

firn_status firn_expectation_expect(firn_device *device, const firn_batch *batch,
                                    firn_posterior *posteriors, float *residuals, firn_error *err)
{
    firn_expectation *expectation = (firn_expectation *)device;
    const firn_cpu_plan *plan = &expectation->plan;
    FIRN_TRY(firn_buffer_reserve(&expectation->order, batch->count, 2 * sizeof(uint64_t), err));
    order_particles(plan->setup.search, batch, expectation->order.memory);
    firn_worker_batch request = {batch, posteriors, residuals, expectation->order.memory};
    int threads = plan->setup.thread_count;
    int portion = firn_setup_has_panels(&plan->setup) ? plan->group_size : NEIGHBOURS;
    for (int start = 0; start < batch->count; start += FIRN_PARTICLES_PER_FLUSH) {
        int end = (int)firn_least(batch->count, (int64_t)start + FIRN_PARTICLES_PER_FLUSH);
        FIRN_TRY(firn_expectation_keep_sums_precise(expectation, end - start, err));
        double clock = firn_clock_seconds();
        work_items items = {end, start, {.err = err}};
#pragma omp parallel num_threads(threads)
        {
            firn_worker *worker = &expectation->workers[omp_get_thread_num()];
            firn_error own;
            for (int first, count; take_portion(&items, portion, threads, &first, &count);)
                firn_first_failure_note(&items.failure, first,
                                        firn_worker_expect(worker, &request, first, count, &own),
                                        &own);
        }
        collect_work(expectation, firn_clock_lap(&clock));
        FIRN_TRY(items.failure.status);
    }
    return FIRN_OK;
}

firn_status firn_expectation_end_search(firn_device *device, double *direction_weights,
                                        firn_error *err)
{
    firn_expectation *expectation = (firn_expectation *)device;
    (void)err;
    const firn_search *search = expectation->plan.setup.search;
    firn_expectation_merge_copies(expectation);
    for (int64_t i = 0; i < (int64_t)search->imaging.class_count * search->direction_count; i++)
        direction_weights[i] += expectation->plan.totals.direction_weights[i];
    for (int i = 0; i < 2 * search->imaging.class_count && search->class_shift_sums; i++)
        search->class_shift_sums[i] += expectation->plan.totals.class_shifts[i];
    firn_pool_release(&expectation->pool);
    expectation->searching = false;
    return FIRN_OK;
}

void firn_expectation_take_work(firn_device *device, firn_work *work)
{
    firn_expectation *expectation = (firn_expectation *)device;
    memcpy(work, expectation->work, sizeof expectation->work);
    memset(expectation->work, 0, sizeof expectation->work);
}
