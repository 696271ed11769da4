#include "parallel/exchange.h"

#include <omp.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "parallel/sparse_map.h"

/* Workers of one kind share references. One that drives several GPUs shares none. */
enum { ON_CPU, ON_GPU, KIND_COUNT };

struct firn_exchange {
    firn_exchange_setup setup;
    int worker;
    bool has_half_owners;

    /* References. The leader counts as a worker of the first one's kind, since it sends them. */
    firn_shared memory;
    int kind;
    firn_memory_span references; /* the part of that memory for this kind; empty if it has none */
    size_t reference_bytes;      /* of one in this iteration; 0 if each worker makes its own */
    size_t sent_bytes;           /* of one; 0 if each host makes its own */
    size_t pinned_bytes;
    firn_sparse_route route;
    int *makers;  /* [class]: the rank that sends each reference of a half */
    float **sent; /* [class] */

    double setup_s, mark_s;      /* this iteration's time for references */
    firn_worker_report *reports; /* [worker], and one more for the step's seconds */
};

static int kind_of(const firn_exchange_setup *s, int worker)
{
    return s->balance->workers[worker].placement.gpu_count;
}

static bool is_here(const firn_exchange_setup *s, int worker, int kind)
{
    return kind_of(s, worker) == kind &&
           firn_hosts_is_here(s->team, firn_team_first_worker(s->team) + worker);
}

static int count_here(const firn_exchange_setup *s, int kind)
{
    int count = 0;
    for (int w = 0; w < s->balance->count; w++)
        count += is_here(s, w, kind);
    return count;
}

static size_t reference_bytes(firn_volume_grid grid)
{
    size_t bytes = firn_volume_voxels(grid) * sizeof(firn_complex);
    return (bytes / FIRN_PAGE_BYTES + 2) * FIRN_PAGE_BYTES;
}

static bool may_send_references(const firn_exchange_setup *s, int kind)
{
    for (int w = 0; w < s->balance->count; w++)
        if (kind_of(s, w) != kind)
            return false;
    return firn_hosts_count(s->team) > 1;
}

/* The bytes of a map, near enough. */
static size_t unpadded_bytes(const firn_exchange_setup *s)
{
    return reference_bytes(firn_volume_grid_for(s->largest_grid.box_px, 1, s->largest_grid.box_px));
}

/* Of one reference. A GPU makes one that is larger than its map faster than it can copy it.
 * References that are images are never shared. */
static size_t room_for(const firn_exchange_setup *s, int kind)
{
    if (s->largest_grid.planar || (count_here(s, kind) < 2 && !may_send_references(s, kind)))
        return 0;
    return kind == ON_CPU ? reference_bytes(s->largest_grid) : unpadded_bytes(s);
}

firn_status firn_exchange_open(const firn_exchange_setup *setup, firn_exchange **out,
                               firn_error *err)
{
    size_t bytes[KIND_COUNT] = {room_for(setup, ON_CPU) * setup->reference_count,
                                room_for(setup, ON_GPU) * setup->reference_count};
    firn_shared memory = {0};
    if (setup->balance->count > 1)
        memory = firn_hosts_share(setup->team, bytes[ON_CPU] + bytes[ON_GPU]);
    firn_sparse_route route = {0};
    bool may_send = !setup->largest_grid.planar && may_send_references(setup, kind_of(setup, 0));
    firn_status status =
        firn_sparse_route_open(setup->team, may_send ? unpadded_bytes(setup) / sizeof(float) : 0,
                               setup->class_count, &route, err);
    if (status != FIRN_OK || FIRN_ALLOCATE(*out, 1, err) != FIRN_OK) {
        firn_shared_release(&memory);
        firn_sparse_route_release(&route);
        return FIRN_NO_MEMORY;
    }
    firn_exchange *exchange = *out;
    *exchange = (firn_exchange){
        .setup = *setup, .worker = firn_team_worker(setup->team), .memory = memory, .route = route};
    int kind = exchange->kind = kind_of(setup, setup->device ? exchange->worker : 0);
    bool places = !setup->device || setup->device->backend->place_reference;
    if (memory.memory && kind < KIND_COUNT && places)
        exchange->references =
            (firn_memory_span){memory.memory + (kind == ON_GPU ? bytes[ON_CPU] : 0), bytes[kind]};
    FIRN_TRY(FIRN_ALLOCATE(exchange->makers, setup->class_count, err));
    FIRN_TRY(FIRN_ALLOCATE(exchange->sent, setup->class_count, err));
    return FIRN_ALLOCATE(exchange->reports, setup->balance->count + 1, err);
}

static void unpin(firn_exchange *exchange)
{
    firn_device *device = exchange->setup.device;
    if (exchange->pinned_bytes > 0)
        device->backend->host_unpin(device, exchange->references.start);
    exchange->pinned_bytes = 0;
}

void firn_exchange_free(firn_exchange *exchange)
{
    if (!exchange)
        return;
    unpin(exchange);
    firn_shared_release(&exchange->memory);
    firn_sparse_route_release(&exchange->route);
    free(exchange->makers);
    free((void *)exchange->sent);
    free(exchange->reports);
    free(exchange);
}

/* On the CPU each reference keeps its pages. For GPUs they lie close together, since pinning is
 * slow, and with room to grow. */
static void lay_out_references(firn_exchange *exchange, firn_volume_grid grid)
{
    const firn_exchange_setup *s = &exchange->setup;
    size_t room = exchange->references.bytes, each = reference_bytes(grid);
    size_t needed = each * s->reference_count;
    bool shares = needed <= room && (exchange->sent_bytes > 0 || count_here(s, exchange->kind) > 1);
    exchange->reference_bytes = !shares                    ? 0
                                : exchange->kind == ON_CPU ? room / s->reference_count
                                                           : each;
    if (!shares || needed <= exchange->pinned_bytes || !s->device || !s->device->backend->host_pin)
        return;
    unpin(exchange);
    size_t bytes = 2 * needed < room ? 2 * needed : room;
    if (s->device->backend->host_pin(s->device, exchange->references.start, bytes))
        exchange->pinned_bytes = bytes;
}

/* ---- Owners ---- */

/* A worker. */
static int owner_of(const firn_exchange *exchange, int half, int class_index)
{
    const firn_load_balance *balance = exchange->setup.balance;
    return half == 1 && exchange->has_half_owners ? firn_load_balance_second_owner(balance)
                                                  : firn_load_balance_owner(balance, class_index);
}

int firn_exchange_half_owner(const firn_exchange *exchange, int half, int class_index)
{
    return firn_team_first_worker(exchange->setup.team) + owner_of(exchange, half, class_index);
}

int firn_exchange_owner(const firn_exchange *exchange, int class_index)
{
    return firn_exchange_half_owner(exchange, 0, class_index);
}

/* ---- Iterations ---- */

/* The owners must make them, and so need the maps. Up to half the size of its map, a reference is
 * sent sooner than that map is sent and transformed. */
static bool references_can_travel(const firn_exchange *exchange, firn_volume_grid grid)
{
    const firn_exchange_setup *s = &exchange->setup;
    for (int i = 0; i < s->reference_count; i++)
        if (s->team->host[firn_exchange_half_owner(exchange, i / s->class_count,
                                                   i % s->class_count)] != FIRN_LEADER)
            return false;
    return may_send_references(s, exchange->kind) && exchange->references.bytes > 0 &&
           exchange->route.shared.memory &&
           2 * firn_volume_voxels(grid) * sizeof(firn_complex) <= unpadded_bytes(s);
}

static firn_device *working_device(const firn_exchange *exchange)
{
    const firn_exchange_setup *s = &exchange->setup;
    return s->device && !s->balance->workers[exchange->worker].resting ? s->device : NULL;
}

firn_device *firn_exchange_begin_iteration(firn_exchange *exchange, firn_exchange_plan plan)
{
    firn_volume_grid grid = plan.grid;
    double voxels = pow(grid.box_px, grid.planar ? 2 : 3) + (double)firn_volume_voxels(grid);
    firn_load_balance_plan(exchange->setup.balance, exchange->setup.reference_count * voxels);
    exchange->has_half_owners = plan.allows_half_owners && exchange->setup.class_count == 1;
    exchange->sent_bytes =
        plan.maps_are_withheld && references_can_travel(exchange, grid) ? reference_bytes(grid) : 0;
    lay_out_references(exchange, grid);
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

/* ---- References, and borrowed threads ---- */

static bool is_at_work_beside(const firn_exchange *exchange, int worker)
{
    const firn_exchange_setup *s = &exchange->setup;
    return is_here(s, worker, exchange->kind) && !s->balance->workers[worker].resting;
}

/* The worker that makes the copy of a reference which this one reads. That is the owner if it can
 * be, because the owner needs the power spectrum. */
static int maker_of(const firn_exchange *exchange, int index)
{
    const firn_exchange_setup *s = &exchange->setup;
    int owner = owner_of(exchange, index / s->class_count, index % s->class_count), count = 0;
    if (exchange->sent_bytes > 0 || is_at_work_beside(exchange, owner))
        return owner;
    for (int w = 0; w < s->balance->count; w++)
        count += is_at_work_beside(exchange, w);
    int maker = 0;
    for (int place = index % (count > 0 ? count : 1);; maker++)
        if (is_at_work_beside(exchange, maker) && place-- == 0)
            return maker;
}

/* A maker gets its share, of `count` references or their maps, of the threads of the host's CPU
 * workers. Idle threads spin for some 20 ms, on the cores that are lent, so they are ended. */
static void borrow_for(const firn_exchange *exchange, int first, int count)
{
    const firn_exchange_setup *s = &exchange->setup;
    if (!working_device(exchange) || exchange->kind != ON_CPU || exchange->reference_bytes == 0 ||
        count_here(s, ON_CPU) < 2)
        return;
    int own = s->thread_count, made = 0;
    for (int index = first; index < first + count; index++)
        made += maker_of(exchange, index) == exchange->worker;
    double share = made > 0 ? (double)own * count_here(s, ON_CPU) * made / count : 0;
    int wanted = (int)fmax(own, fmin(share, omp_get_num_procs()));
    if (wanted < omp_get_max_threads() || (count > 0 && made == 0))
        omp_pause_resource_all(omp_pause_soft);
    omp_set_num_threads(wanted);
}

void firn_exchange_borrow_threads(const firn_exchange *exchange, bool borrows)
{
    const firn_exchange_setup *s = &exchange->setup;
    int count = exchange->has_half_owners ? s->reference_count : s->class_count;
    borrow_for(exchange, 0, borrows ? count : 0);
}

void firn_exchange_begin_references(firn_exchange *exchange, int half)
{
    if (exchange->setup_s > 0)
        exchange->mark_s = firn_clock_seconds();
    borrow_for(exchange, half * exchange->setup.class_count, exchange->setup.class_count);
}

static char *place_of(const firn_exchange *exchange, int index)
{
    return exchange->references.start + (size_t)index * exchange->reference_bytes;
}

bool firn_exchange_place_reference(const firn_exchange *exchange, firn_reference *reference,
                                   int index)
{
    firn_device *device = exchange->setup.device;
    if (exchange->reference_bytes == 0)
        return true;
    device->backend->place_reference(device, reference, (firn_complex *)place_of(exchange, index));
    return maker_of(exchange, index) == exchange->worker;
}

void firn_exchange_end_references(firn_exchange *exchange)
{
    exchange->setup_s += firn_clock_lap(&exchange->mark_s);
    firn_exchange_borrow_threads(exchange, false);
}

bool firn_exchange_sends_references(const firn_exchange *exchange)
{
    return exchange->sent_bytes > 0;
}

double firn_exchange_send_references(const firn_exchange *exchange, int half, const bool *searched)
{
    int class_count = exchange->setup.class_count;
    for (int c = 0; c < class_count; c++) {
        exchange->makers[c] = firn_exchange_half_owner(exchange, half, c);
        exchange->sent[c] =
            searched[c] ? (float *)place_of(exchange, half * class_count + c) : NULL;
    }
    return firn_sparse_publish(&exchange->route, exchange->makers, exchange->sent, class_count,
                               exchange->sent_bytes / sizeof(float));
}
