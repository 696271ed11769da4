#include <omp.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "parallel/exchange_state.h"

static bool is_forced(const char *word)
{
    const char *words = getenv("FIRN_EXCHANGE");
    return words && strstr(words, word);
}

static size_t voxels_at(const firn_refinement *job, int size)
{
    firn_volume_grid grid = firn_volume_grid_for(job->data.box_px, job->settings->padding, size);
    grid.planar = job->model->shape.planar;
    return firn_volume_voxels(grid);
}

static int slot_count(const firn_refinement *job)
{
    return job->model->shape.half_count * job->model->shape.class_count;
}

/* ---- Opening ---- */

/* Collective. */
static bool open_link(const firn_refinement *job)
{
    int on_gpus = 0, sole_users = 0;
    for (int w = 0; w < job->balance.count; w++) {
        on_gpus += job->balance.hands[w].post.gpu_count > 0;
        sole_users += job->balance.hands[w].post.sole_user;
    }
    if (on_gpus < 2)
        return false;
    firn_error why;
    if (sole_users < job->balance.count) {
        firn_error_set(&why, "NCCL needs every follower to have one GPU to itself");
    } else if (firn_exchange_open_link(job->team, job->device, &why) == FIRN_OK) {
        firn_log_line(" Sums go from GPU to GPU through NCCL, which has passed its check");
        return true;
    }
    firn_log_note("sums go through the host: %s", why.message);
    return false;
}

/* Collective. */
static bool open_lanes(const firn_refinement *job, firn_exchange *exchange)
{
    firn_team *team = job->team;
    for (int rank = firn_team_first_worker(team); rank < team->size; rank++)
        if (team->host[rank] != team->host[team->size - 1])
            return false;
    size_t bytes = FIRN_PAGE_BYTES + sizeof(firn_sum) * FIRN_PIECE_VOXELS * 2 * job->balance.count;
    exchange->lanes = firn_hosts_share(team, bytes);
    firn_device *device = job->device;
    exchange->lanes_pinned = exchange->lanes.memory && device && device->backend->host_pin &&
                             device->backend->host_pin(device, exchange->lanes.memory, bytes);
    return exchange->lanes.memory != NULL;
}

/* Collective. */
static firn_route choose_route(const firn_refinement *job, firn_exchange *exchange)
{
    if (is_forced("messages"))
        return FIRN_ROUTE_MESSAGES;
    if (open_link(job))
        return FIRN_ROUTE_LINK;
    return open_lanes(job, exchange) ? FIRN_ROUTE_MEMORY : FIRN_ROUTE_MESSAGES;
}

static bool is_cpu_here(const firn_refinement *job, int worker)
{
    return job->balance.hands[worker].post.gpu_count == 0 &&
           firn_hosts_is_here(job->team, firn_team_first_worker(job->team) + worker);
}

/* Collective. A host's only CPU worker keeps its references to itself, and so does any worker
 * whose references are images. */
static void share_references(const firn_refinement *job, firn_exchange *exchange)
{
    int cpus = 0;
    for (int w = 0; w < job->balance.count; w++)
        cpus += is_cpu_here(job, w) && !job->model->shape.planar;
    size_t bytes = voxels_at(job, job->data.box_px) * sizeof(firn_complex);
    exchange->reference_bytes = (bytes / FIRN_PAGE_BYTES + 2) * FIRN_PAGE_BYTES;
    exchange->references =
        firn_hosts_share(job->team, cpus > 1 ? exchange->reference_bytes * slot_count(job) : 0);
    if (cpus < 2 || !job->device || !job->device->backend->place_reference)
        firn_shared_release(&exchange->references);
}

static firn_status allocate_piece(firn_exchange *exchange, firn_error *err)
{
    firn_device *device = exchange->device;
    exchange->piece = device->backend->host_allocate(device, sizeof(firn_sum) * FIRN_PIECE_VOXELS);
    if (!exchange->piece)
        return firn_fail(err, FIRN_NO_MEMORY, "out of host memory for adding the ranks' sums");
    return FIRN_OK;
}

firn_status firn_exchange_open(firn_refinement *job, firn_error *err)
{
    const char *stage = "connecting the workers";
    firn_status status = FIRN_ALLOCATE(job->exchange, 1, err);
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(job->exchange->reports, job->balance.count + 1, err);
    FIRN_TRY(firn_refinement_agree(job, FIRN_COST_START, stage, status, err));
    firn_exchange *exchange = job->exchange;
    exchange->device = job->device;
    if (job->balance.count == 1)
        return FIRN_OK;

    exchange->route = choose_route(job, exchange);
    job->balance.nobody_rests = exchange->route == FIRN_ROUTE_LINK || is_forced("all");
    share_references(job, exchange);
    if (exchange->route == FIRN_ROUTE_MESSAGES && job->device)
        status = allocate_piece(exchange, err);
    return firn_refinement_agree(job, FIRN_COST_START, stage, status, err);
}

void firn_exchange_free(firn_exchange *exchange)
{
    if (!exchange)
        return;
    if (exchange->lanes_pinned)
        exchange->device->backend->host_unpin(exchange->device, exchange->lanes.memory);
    if (exchange->piece)
        exchange->device->backend->host_release(exchange->device, exchange->piece);
    firn_shared_release(&exchange->lanes);
    firn_shared_release(&exchange->references);
    free(exchange->reports);
    free(exchange);
}

/* ---- The crew's turns ---- */

void firn_exchange_begin_iteration(firn_refinement *job)
{
    double map_voxels = (double)firn_shape_voxels(&job->model->shape);
    double padded_voxels = (double)voxels_at(job, job->model->schedule.current_size);
    firn_load_balance_plan(&job->balance, slot_count(job) * (map_voxels + padded_voxels));
    job->exchange->setup_s = 0;
    job->exchange->mark_s = firn_clock_seconds();
    if (job->device && job->balance.hands[firn_refinement_worker(job)].resting)
        job->device = NULL;
}

void firn_exchange_end_iteration(firn_refinement *job, bool complete)
{
    firn_worker_report *reports = job->exchange->reports;
    int count = job->balance.count;
    job->device = job->exchange->device;
    if (!complete || count == 1)
        return;
    memset(reports, 0, (size_t)(count + 1) * sizeof *reports);
    if (job->device)
        reports[firn_refinement_worker(job)].setup_s = job->exchange->setup_s;
    else
        reports[count].busy_s = firn_dispatch_report(job->dispatch, reports);
    job->team->sum(job->team, (double *)reports,
                   (size_t)(count + 1) * sizeof *reports / (sizeof(double)));
    firn_load_balance_review(&job->balance, reports, reports[count].busy_s);
}

int firn_class_owner(const firn_refinement *job, int class_index)
{
    return firn_team_first_worker(job->team) + firn_load_balance_owner(&job->balance, class_index);
}

/* ---- References, and borrowed threads ---- */

static bool is_at_work_here(const firn_refinement *job, int worker)
{
    return is_cpu_here(job, worker) && !job->balance.hands[worker].resting;
}

/* The owner needs a reference's power spectrum, so it makes its host's. */
static int maker_of(const firn_refinement *job, int class_index)
{
    int owner = firn_load_balance_owner(&job->balance, class_index), count = 0;
    if (is_cpu_here(job, owner))
        return owner;
    for (int w = 0; w < job->balance.count; w++)
        count += is_at_work_here(job, w);
    int maker = 0;
    for (int place = class_index % (count > 0 ? count : 1);; maker++)
        if (is_at_work_here(job, maker) && place-- == 0)
            return maker;
}

/* A maker gets its classes' share of the threads of the host's CPU workers. */
static firn_status borrow_threads(const firn_refinement *job, bool borrows, firn_error *err)
{
    if (!job->exchange->references.memory || !job->device)
        return FIRN_OK;
    int own = job->settings->thread_count, all = 0, made = 0;
    int class_count = job->model->shape.class_count;
    for (int w = 0; w < job->balance.count; w++)
        all += is_cpu_here(job, w) ? own : 0;
    for (int c = 0; c < class_count; c++)
        made += maker_of(job, c) == firn_refinement_worker(job);
    int count =
        borrows ? (int)fmax(own, fmin(all * (double)made / class_count, omp_get_num_procs())) : own;
    omp_set_num_threads(count);
    return job->device->backend->set_volume_threads(job->device, count, err);
}

firn_status firn_exchange_begin_references(const firn_refinement *job, firn_error *err)
{
    if (job->exchange->setup_s > 0)
        job->exchange->mark_s = firn_clock_seconds();
    return borrow_threads(job, true, err);
}

bool firn_exchange_place_reference(const firn_refinement *job, int slot, int source)
{
    const firn_exchange *exchange = job->exchange;
    if (!exchange->references.memory)
        return true;
    char *memory = exchange->references.memory + (size_t)source * exchange->reference_bytes;
    job->device->backend->place_reference(job->device, slot, (firn_complex *)memory);
    return slot == source &&
           maker_of(job, slot % job->model->shape.class_count) == firn_refinement_worker(job);
}

firn_status firn_exchange_end_references(const firn_refinement *job, firn_error *err)
{
    job->exchange->setup_s += firn_clock_lap(&job->exchange->mark_s);
    return borrow_threads(job, false, err);
}

/* ---- Volumes ---- */

/* The threads stay borrowed until the next references have been set. */
firn_status firn_exchange_sums(firn_refinement *job, firn_error *err)
{
    if (job->exchange->route == FIRN_ROUTE_NONE)
        return FIRN_OK;
    firn_status status = firn_exchange_reduce(job, err);
    if (status == FIRN_OK)
        status = borrow_threads(job, true, err);
    return firn_refinement_agree(job, FIRN_COST_EXCHANGE, "adding the ranks' sums", status, err);
}

void firn_exchange_map(const firn_refinement *job, int root, float *map)
{
    size_t bytes = (size_t)firn_shape_voxels(&job->model->shape) * sizeof *map;
    if (firn_map_store_shares(job->maps, map))
        firn_hosts_publish(job->team, root, map, bytes);
    else
        job->team->broadcast(job->team, root, map, bytes);
}

void firn_exchange_spectra(const firn_refinement *job, int root, firn_class_model *class)
{
    size_t length = (size_t)FIRN_CLASS_SPECTRUM_COUNT * job->model->shape.shell_count;
    job->team->broadcast(job->team, root, class->ssnr, length * sizeof *class->ssnr);
}
