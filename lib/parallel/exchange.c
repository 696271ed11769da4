#include "parallel/exchange.h"

#include <omp.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "parallel/hosts.h"

struct firn_exchange {
    firn_exchange_setup setup;
    int worker;

    firn_shared references;
    size_t reference_bytes;

    double setup_s, mark_s;      /* this iteration's time for references */
    firn_worker_report *reports; /* [worker], and one more for the step's seconds */
};

static bool is_cpu_here(const firn_exchange_setup *s, int worker)
{
    return s->balance->workers[worker].placement.gpu_count == 0 &&
           firn_hosts_is_here(s->team, firn_team_first_worker(s->team) + worker);
}

static int cpus_here(const firn_exchange_setup *s)
{
    int count = 0;
    for (int w = 0; w < s->balance->count; w++)
        count += is_cpu_here(s, w);
    return count;
}

/* A host's only CPU worker keeps its references to itself, and so does any worker whose references
 * are images. */
firn_status firn_exchange_open(const firn_exchange_setup *setup, firn_exchange **out,
                               firn_error *err)
{
    bool shares = cpus_here(setup) > 1 && !setup->largest_grid.planar;
    size_t bytes = firn_volume_voxels(setup->largest_grid) * sizeof(firn_complex);
    bytes = (bytes / FIRN_PAGE_BYTES + 2) * FIRN_PAGE_BYTES;
    firn_shared references = {0};
    if (setup->balance->count > 1)
        references = firn_hosts_share(setup->team, shares ? bytes * setup->reference_count : 0);
    firn_status status = FIRN_ALLOCATE(*out, 1, err);
    if (status != FIRN_OK || !shares || !setup->device || !setup->device->backend->place_reference)
        firn_shared_release(&references);
    FIRN_TRY(status);
    **out = (firn_exchange){.setup = *setup,
                            .worker = firn_team_worker(setup->team),
                            .references = references,
                            .reference_bytes = bytes};
    return FIRN_ALLOCATE((*out)->reports, setup->balance->count + 1, err);
}

void firn_exchange_free(firn_exchange *exchange)
{
    if (!exchange)
        return;
    firn_shared_release(&exchange->references);
    free(exchange->reports);
    free(exchange);
}

/* ---- Speeds ---- */

static firn_device *working_device(const firn_exchange *exchange)
{
    const firn_exchange_setup *s = &exchange->setup;
    return s->device && !s->balance->workers[exchange->worker].resting ? s->device : NULL;
}

firn_device *firn_exchange_begin_iteration(firn_exchange *exchange, firn_volume_grid grid)
{
    double voxels = pow(grid.box_px, grid.planar ? 2 : 3) + (double)firn_volume_voxels(grid);
    firn_load_balance_plan(exchange->setup.balance, exchange->setup.reference_count * voxels);
    exchange->setup_s = 0;
    exchange->mark_s = firn_clock_seconds();
    return working_device(exchange);
}

firn_device *firn_exchange_end_iteration(firn_exchange *exchange, const firn_dispatch *dispatch,
                                         bool complete)
{
    const firn_exchange_setup *s = &exchange->setup;
    firn_worker_report *reports = exchange->reports;
    int count = s->balance->count;
    if (!complete || count == 1)
        return s->device;
    memset(reports, 0, (size_t)(count + 1) * sizeof *reports);
    if (s->device)
        reports[exchange->worker].setup_s = exchange->setup_s;
    else
        reports[count].busy_s = firn_dispatch_report(dispatch, reports);
    s->team->sum(s->team, (double *)reports,
                 (size_t)(count + 1) * sizeof *reports / (sizeof(double)));
    firn_load_balance_review(s->balance, reports, reports[count].busy_s);
    return s->device;
}

int firn_exchange_owner(const firn_exchange *exchange, int class_index)
{
    const firn_exchange_setup *s = &exchange->setup;
    return firn_team_first_worker(s->team) + firn_load_balance_owner(s->balance, class_index);
}

/* ---- References, and borrowed threads ---- */

static bool is_at_work_here(const firn_exchange_setup *s, int worker)
{
    return is_cpu_here(s, worker) && !s->balance->workers[worker].resting;
}

/* The worker that makes this host's copy of a class's references. That is the owner if it is here,
 * because the owner needs their power spectra. */
static int maker_of(const firn_exchange_setup *s, int class_index)
{
    int owner = firn_load_balance_owner(s->balance, class_index), count = 0;
    if (is_cpu_here(s, owner))
        return owner;
    for (int w = 0; w < s->balance->count; w++)
        count += is_at_work_here(s, w);
    int maker = 0;
    for (int place = class_index % (count > 0 ? count : 1);; maker++)
        if (is_at_work_here(s, maker) && place-- == 0)
            return maker;
}

/* A maker gets its classes' share of the threads of the host's CPU workers. */
void firn_exchange_borrow_threads(const firn_exchange *exchange, bool borrows)
{
    const firn_exchange_setup *s = &exchange->setup;
    if (!exchange->references.memory || !working_device(exchange))
        return;
    int own = s->thread_count, made = 0;
    for (int c = 0; c < s->class_count; c++)
        made += maker_of(s, c) == exchange->worker;
    double share = (double)own * cpus_here(s) * made / s->class_count;
    omp_set_num_threads(borrows ? (int)fmax(own, fmin(share, omp_get_num_procs())) : own);
}

void firn_exchange_begin_references(firn_exchange *exchange)
{
    if (exchange->setup_s > 0)
        exchange->mark_s = firn_clock_seconds();
    firn_exchange_borrow_threads(exchange, true);
}

bool firn_exchange_place_reference(const firn_exchange *exchange, firn_reference *reference,
                                   int index)
{
    const firn_exchange_setup *s = &exchange->setup;
    if (!exchange->references.memory)
        return true;
    char *memory = exchange->references.memory + (size_t)index * exchange->reference_bytes;
    s->device->backend->place_reference(s->device, reference, (firn_complex *)memory);
    return maker_of(s, index % s->class_count) == exchange->worker;
}

void firn_exchange_end_references(firn_exchange *exchange)
{
    exchange->setup_s += firn_clock_lap(&exchange->mark_s);
    firn_exchange_borrow_threads(exchange, false);
}
