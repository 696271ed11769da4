#include "mpi/summing.h"

#include <assert.h>
#include <omp.h>
#include <string.h>

#include "mpi/watch.h"

enum { BLOCK_BYTES = 16 << 10, ALIGNMENT = 64, THREADED_BYTES = 512 << 10 };

/* The counts and the displacements, by host, of what a collective sends and receives. */
enum { SENT, SENT_AT, RECEIVED, RECEIVED_AT, ARRAY_COUNT };

typedef struct {
    firn_sum_part part;
    int64_t index;
    size_t offset;    /* in the round's buffers */
    int senders_here; /* on this host */
    int sharer_count; /* the hosts that send, but for the root's */
    int own_share;    /* this host's number among those, or -1 */
    char *received;
} placed_part;

typedef struct {
    placed_part parts[FIRN_ROUND_PARTS];
    int count;
} round_of_parts;

typedef struct {
    const firn_route *route;
    const firn_host_group *group;
    const firn_sum_parts *parts;
    size_t item_bytes;
    int rank, size;
    int64_t next_index, round_count;
    round_of_parts rounds[FIRN_TOTAL_BUFFERS];
    MPI_Request requests[2 * FIRN_ROUND_PARTS];
    int request_count;
} summing;

static bool is_here(const summing *s, int rank)
{
    return s->group->places[rank] == s->group->places[s->rank];
}

static bool sends(const firn_sum_part *part, int rank)
{
    return rank != part->root && (!part->senders || part->senders[rank]);
}

/* shares[host] gets its number among the hosts that add up a share of the part, or -1. */
static int list_sharers(const summing *s, const firn_sum_part *part, int *shares)
{
    const int *places = s->group->places;
    memset(shares, 0, (size_t)s->group->host_count * sizeof *shares);
    for (int rank = 0; rank < s->size; rank++)
        if (places[rank] >= 0 && places[rank] != places[part->root] && sends(part, rank))
            shares[places[rank]] = 1;
    int count = 0;
    for (int place = 0; place < s->group->host_count; place++)
        shares[place] = shares[place] ? count++ : -1;
    return count;
}

/* Where a share of the part starts, in bytes. */
static int share_start(const summing *s, const placed_part *p, int share)
{
    return (int)(p->part.count * (size_t)share / (size_t)p->sharer_count * s->item_bytes);
}

static int share_bytes(const summing *s, const placed_part *p, int share)
{
    return share_start(s, p, share + 1) - share_start(s, p, share);
}

/* The last of the route's arrays is for list_sharers. */
static int *array_of(const summing *s, int request, int kind)
{
    return s->route->counts + (size_t)(request * ARRAY_COUNT + kind) * s->group->host_count;
}

static int *shares_of(const summing *s)
{
    return array_of(s, 2 * FIRN_ROUND_PARTS, 0);
}

/* Lists the parts that come next. Gives whether there are any. */
static bool plan_round(summing *s, round_of_parts *round)
{
    size_t used = 0;
    for (round->count = 0; s->next_index < s->parts->count && round->count < FIRN_ROUND_PARTS;
         s->next_index++) {
        placed_part p = {.part = s->parts->describe(s->parts->context, s->next_index),
                         .index = s->next_index,
                         .offset = (used + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT};
        size_t end = p.offset + p.part.count * s->item_bytes;
        if (round->count > 0 && end > s->parts->round_bytes + ALIGNMENT)
            break;
        assert(end <= s->route->buffer_bytes);
        if (p.part.count == 0)
            continue;
        for (int rank = 0; rank < s->size; rank++)
            p.senders_here += is_here(s, rank) && sends(&p.part, rank);
        p.sharer_count = list_sharers(s, &p.part, shares_of(s));
        p.own_share = shares_of(s)[s->group->places[s->rank]];
        round->parts[round->count++] = p;
        used = end;
    }
    return round->count > 0;
}

/* ---- Adding ---- */

static void add(const void *restrict terms, void *restrict sums, size_t bytes, size_t item_bytes)
{
    if (item_bytes == sizeof(float)) {
#pragma omp simd
        for (size_t i = 0; i < bytes / sizeof(float); i++)
            ((float *)sums)[i] += ((const float *)terms)[i];
        return;
    }
#pragma omp simd
    for (size_t i = 0; i < bytes / sizeof(double); i++)
        ((double *)sums)[i] += ((const double *)terms)[i];
}

/* Four streams at once keep more loads under way than one. */
static void add_four(const float *const *terms, float *restrict sums, size_t count, bool overwrites)
{
    const float *a = terms[0], *b = terms[1], *c = terms[2], *d = terms[3];
    if (overwrites) {
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            sums[i] = (a[i] + b[i]) + (c[i] + d[i]);
        return;
    }
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        sums[i] += (a[i] + b[i]) + (c[i] + d[i]);
}

typedef struct {
    const char *const *terms;
    int term_count;
    bool overwrites; /* what the sums held before */
    size_t item_bytes;
    int thread_count;
} addition;

/* Block by block, so that the sums stay in the first-level cache. */
static void add_all(addition a, char *sums, size_t bytes)
{
    static const float zeros[BLOCK_BYTES / sizeof(float)];
#pragma omp parallel for num_threads(a.thread_count) if (bytes * a.term_count >= THREADED_BYTES)
    for (size_t first = 0; first < bytes; first += BLOCK_BYTES) {
        size_t length = bytes - first < BLOCK_BYTES ? bytes - first : BLOCK_BYTES;
        int next = 0;
        for (; a.item_bytes == sizeof(float) && next + 1 < a.term_count; next += 4) {
            const float *four[4];
            for (int i = 0; i < 4; i++)
                four[i] =
                    next + i < a.term_count ? (const float *)(a.terms[next + i] + first) : zeros;
            add_four(four, (float *)(sums + first), length / sizeof(float),
                     a.overwrites && next == 0);
        }
        if (a.overwrites && next == 0)
            memcpy(sums + first, a.terms[next++] + first, length);
        for (; next < a.term_count; next++)
            add(a.terms[next] + first, sums + first, length, a.item_bytes);
    }
}

/* ---- The stages ---- */

/* While the caller's functions run, the watch must not take this rank for one that waits. */
static void fill(summing *s, placed_part *p, int64_t round)
{
    if (!sends(&p->part, s->rank))
        return;
    char *buffer = p->senders_here == 1 ? firn_route_totals(s->route, round)
                                        : firn_route_terms(s->route, s->rank, round);
    firn_watch_set_waiting(false);
    s->parts->fill(s->parts->context, p->index, buffer + p->offset);
    firn_watch_set_waiting(true);
}

/* The rank that deals with the other hosts meanwhile takes no stretch. */
static void add_within_host(summing *s, placed_part *p, int64_t round)
{
    int first_adder = s->group->root + !s->route->hosts->single;
    if (p->senders_here < 2 || s->rank < first_adder)
        return;
    size_t bytes = p->part.count * s->item_bytes, lines = (bytes + ALIGNMENT - 1) / ALIGNMENT;
    size_t place = 0, adders = (size_t)s->group->other_count + s->route->hosts->single;
    for (int rank = first_adder; rank < s->rank; rank++)
        place += is_here(s, rank);
    size_t first = lines * place / adders * ALIGNMENT;
    size_t end = place + 1 < adders ? lines * (place + 1) / adders * ALIGNMENT : bytes;
    const char *terms[p->senders_here];
    for (int rank = 0, count = 0; rank < s->size; rank++)
        if (is_here(s, rank) && sends(&p->part, rank))
            terms[count++] = firn_route_terms(s->route, rank, round) + p->offset + first;
    add_all((addition){terms, p->senders_here, true, s->item_bytes, s->parts->thread_count},
            firn_route_totals(s->route, round) + p->offset + first, end - first);
}

static void start_sharing_out(summing *s, placed_part *p, int64_t round)
{
    if (p->sharer_count < 2)
        return;
    int request = s->request_count++, *shares = shares_of(s), own = p->own_share, received = 0;
    list_sharers(s, &p->part, shares);
    for (int place = 0; place < s->group->host_count; place++) {
        bool trades = own >= 0 && shares[place] >= 0 && shares[place] != own;
        array_of(s, request, SENT)[place] = trades ? share_bytes(s, p, shares[place]) : 0;
        array_of(s, request, SENT_AT)[place] = trades ? share_start(s, p, shares[place]) : 0;
        array_of(s, request, RECEIVED)[place] = trades ? share_bytes(s, p, own) : 0;
        array_of(s, request, RECEIVED_AT)[place] = received;
        received += array_of(s, request, RECEIVED)[place];
    }
    /* A share may be one item longer than the mean. */
    size_t number = (size_t)(p - s->rounds[round % FIRN_TOTAL_BUFFERS].parts);
    p->received = s->route->received + p->offset + number * (size_t)s->size * sizeof(double);
    FIRN_MPI_LOCKED(MPI_Ialltoallv(
        firn_route_totals(s->route, round) + p->offset, array_of(s, request, SENT),
        array_of(s, request, SENT_AT), MPI_BYTE, p->received, array_of(s, request, RECEIVED),
        array_of(s, request, RECEIVED_AT), MPI_BYTE, s->group->roots, &s->requests[request]));
}

static void add_own_share(summing *s, placed_part *p, int64_t round)
{
    if (p->sharer_count < 2 || p->own_share < 0)
        return;
    size_t bytes = (size_t)share_bytes(s, p, p->own_share);
    const char *terms[p->sharer_count - 1];
    for (int i = 0; i < p->sharer_count - 1; i++)
        terms[i] = p->received + (size_t)i * bytes;
    add_all((addition){terms, p->sharer_count - 1, false, s->item_bytes, s->parts->thread_count},
            firn_route_totals(s->route, round) + p->offset + share_start(s, p, p->own_share),
            bytes);
}

static void start_gathering(summing *s, placed_part *p, int64_t round)
{
    if (p->sharer_count == 0)
        return;
    int request = s->request_count++, *shares = shares_of(s), own = s->group->places[s->rank];
    int *counts = array_of(s, request, RECEIVED), *starts = array_of(s, request, RECEIVED_AT);
    list_sharers(s, &p->part, shares);
    for (int place = 0; place < s->group->host_count; place++) {
        counts[place] = shares[place] >= 0 ? share_bytes(s, p, shares[place]) : 0;
        starts[place] = shares[place] >= 0 ? share_start(s, p, shares[place]) : 0;
    }
    FIRN_MPI_LOCKED(MPI_Igatherv(
        firn_route_totals(s->route, round) + p->offset + starts[own], counts[own], MPI_BYTE,
        firn_route_arrivals(s->route, round) + p->offset, counts, starts, MPI_BYTE,
        s->group->places[p->part.root], s->group->roots, &s->requests[request]));
}

static void take(summing *s, placed_part *p, int64_t round)
{
    if (s->rank != p->part.root)
        return;
    const firn_sum_parts *parts = s->parts;
    firn_watch_set_waiting(false);
    if (p->senders_here > 0)
        parts->take(parts->context, p->index, firn_route_totals(s->route, round) + p->offset);
    if (p->sharer_count > 0)
        parts->take(parts->context, p->index, firn_route_arrivals(s->route, round) + p->offset);
    firn_watch_set_waiting(true);
}

typedef void stage(summing *s, placed_part *p, int64_t round);

static void run_stage(summing *s, stage *work, int64_t round)
{
    if (round < 0 || round >= s->round_count)
        return;
    round_of_parts *listed = &s->rounds[round % FIRN_TOTAL_BUFFERS];
    for (int i = 0; i < listed->count; i++)
        work(s, &listed->parts[i], round);
}

/* A network that moves data by itself does so while this rank fills and adds. */
static void run_step(summing *s, int64_t step, int last_stage)
{
    bool calls_mpi = !s->route->hosts->single && s->rank == s->group->root;
    s->request_count = 0;
    if (calls_mpi) {
        run_stage(s, start_sharing_out, step - 2);
        run_stage(s, start_gathering, step - 3);
    }
    run_stage(s, fill, step);
    run_stage(s, add_within_host, step - 1);
    run_stage(s, take, step - last_stage);
    for (int i = 0; i < s->request_count; i++)
        firn_route_complete(&s->requests[i]);
    if (calls_mpi)
        run_stage(s, add_own_share, step - 2);
}

void firn_sum_in_parts(const firn_route *route, firn_rank_group group, const firn_sum_parts *parts,
                       size_t item_bytes)
{
    summing s = {.route = route,
                 .group = &route->hosts->groups[group],
                 .parts = parts,
                 .item_bytes = item_bytes,
                 .rank = route->hosts->rank,
                 .size = route->hosts->size};
    int last_stage = firn_route_stage_count(route) - 1;
    for (int64_t step = 0;; step++) {
        if (s.round_count == step && plan_round(&s, &s.rounds[step % FIRN_TOTAL_BUFFERS]))
            s.round_count++;
        if (s.round_count == 0 || step == s.round_count + last_stage)
            return;
        run_step(&s, step, last_stage);
        firn_mpi_hosts_step(route->hosts, group);
        firn_watch_set_waiting(true);
    }
}

/* ---- One array ---- */

typedef struct {
    char *values;
    size_t count, item_bytes, part_items;
    int root, thread_count;
} array;

static firn_sum_part describe_run(void *context, int64_t index)
{
    const array *a = context;
    size_t left = a->count - (size_t)index * a->part_items;
    return (firn_sum_part){left < a->part_items ? left : a->part_items, a->root, NULL};
}

static char *run_at(const array *a, int64_t index)
{
    return a->values + (size_t)index * a->part_items * a->item_bytes;
}

static void copy_run(void *context, int64_t index, void *values)
{
    const array *a = context;
    addition copy = {&(const char *){run_at(a, index)}, 1, true, a->item_bytes, a->thread_count};
    add_all(copy, values, describe_run(context, index).count * a->item_bytes);
}

static void add_run(void *context, int64_t index, const void *values)
{
    const array *a = context;
    addition one = {&(const char *){values}, 1, false, a->item_bytes, a->thread_count};
    add_all(one, run_at(a, index), describe_run(context, index).count * a->item_bytes);
}

void firn_sum_to_root(const firn_route *route, firn_rank_group group, int root, void *values,
                      size_t count, size_t item_bytes)
{
    size_t round_bytes = firn_sum_round_bytes(count * item_bytes, route->piece_bytes);
    int threads =
        group == FIRN_WORKERS && count * item_bytes > THREADED_BYTES ? omp_get_max_threads() : 1;
    array a = {values, count, item_bytes, round_bytes / item_bytes, root, threads};
    firn_sum_parts parts = {.count = (int64_t)((count + a.part_items - 1) / a.part_items),
                            .round_bytes = round_bytes,
                            .thread_count = threads,
                            .context = &a,
                            .describe = describe_run,
                            .fill = copy_run,
                            .take = add_run};
    firn_sum_in_parts(route, group, &parts, item_bytes);
}
