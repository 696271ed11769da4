#include "parallel/reduction.h"

#include <omp.h>

#include "base/buffer.h"
#include "base/log.h"
#include "parallel/link.h"

struct firn_reduction {
    firn_team *team;
    firn_device *device;
    const firn_load_balance *balance;
    bool over_link;
    bool pinned[FIRN_SUM_BUFFER_COUNT];
};

/* ---- Choosing the route ---- */

/* Collective. Fails only if trying has cost a device. */
static firn_status try_link(firn_reduction *r, firn_error *err)
{
    int on_gpus = 0, sole_users = 0;
    for (int w = 0; w < r->balance->count; w++) {
        on_gpus += r->balance->workers[w].placement.gpu_count > 0;
        sole_users += r->balance->workers[w].placement.sole_user;
    }
    if (on_gpus < 2 || firn_team_test_word("messages"))
        return FIRN_OK;
    firn_error why;
    bool may_link = sole_users == r->balance->count;
    if (may_link)
        r->over_link = firn_link_open(r->team, r->device, &why) == FIRN_OK;
    else
        firn_error_set(&why, "NCCL needs every follower to have one GPU to itself");
    if (r->over_link)
        firn_log_line(" Sums go from GPU to GPU through NCCL, which has passed its check");
    else
        firn_log_note("sums go through the host: %s", why.message);
    return may_link && !r->over_link ? firn_link_give_up(r->team, r->device, err) : FIRN_OK;
}

firn_status firn_reduction_open(firn_team *team, firn_device *device, firn_load_balance *balance,
                                firn_reduction **out, firn_error *err)
{
    firn_status status = FIRN_ALLOCATE(*out, 1, err);
    FIRN_TRY(team->agree(team, "connecting the workers", status, err));
    FIRN_TRY(status);
    firn_reduction *r = *out;
    *r = (firn_reduction){.team = team, .device = device, .balance = balance};
    if (balance->count == 1)
        return FIRN_OK;
    FIRN_TRY(try_link(r, err));
    balance->nobody_rests = r->over_link || firn_team_test_word("all");
    for (int i = 0; i < FIRN_SUM_BUFFER_COUNT && device && !r->over_link; i++)
        r->pinned[i] = device->backend->host_pin && team->sum_buffers[i].bytes > 0 &&
                       device->backend->host_pin(device, team->sum_buffers[i].start,
                                                 team->sum_buffers[i].bytes);
    return FIRN_OK;
}

void firn_reduction_free(firn_reduction *reduction)
{
    for (int i = 0; reduction && i < FIRN_SUM_BUFFER_COUNT; i++)
        if (reduction->pinned[i])
            reduction->device->backend->host_unpin(reduction->device,
                                                   reduction->team->sum_buffers[i].start);
    free(reduction);
}

/* ---- Who sends what ---- */

typedef struct {
    firn_team *team;
    firn_device *device; /* NULL while this worker rests */
    firn_reduced_sums volumes;
    firn_pool pool;
    bool *senders; /* [volume][rank] */
    int *sender_counts;
    int sets_at_once; /* whose pieces alternate */
    firn_ball_piece *pieces;
    int piece_count;
    firn_status status; /* a rank that has failed still takes part, so that none waits for ever */
    firn_error *err;
} transfer;

static int volume_count(const transfer *t)
{
    return t->volumes.set_count * t->volumes.class_count;
}

static bool *senders_of(const transfer *t, int volume)
{
    return t->senders + (size_t)volume * (size_t)t->team->size;
}

static bool takes_part(const transfer *t, int volume, int rank)
{
    return t->sender_counts[volume] > 0 &&
           (senders_of(t, volume)[rank] || t->volumes.owners[volume] == rank);
}

/* Collective. */
static firn_status find_senders(transfer *t)
{
    firn_team *team = t->team;
    int64_t count = (int64_t)volume_count(t) * team->size;
    double *holds = NULL;
    firn_status status = FIRN_TAKE(&t->pool, holds, count, t->err);
    if (status == FIRN_OK)
        status = FIRN_TAKE(&t->pool, t->senders, count, t->err);
    if (status == FIRN_OK)
        status = FIRN_TAKE(&t->pool, t->sender_counts, volume_count(t), t->err);
    FIRN_TRY(team->agree(team, "listing the ranks' sums", status, t->err));
    FIRN_TRY(status);
    for (int v = 0; t->device && v < volume_count(t); v++)
        if (t->volumes.owners[v] >= 0 && t->volumes.owners[v] != team->rank)
            holds[(int64_t)v * team->size + team->rank] =
                t->device->backend->holds_sums(t->device, t->volumes.sums[v]);
    team->sum(team, holds, (size_t)count);
    for (int64_t i = 0; i < count; i++) {
        t->senders[i] = holds[i] > 0;
        t->sender_counts[i / team->size] += holds[i] > 0;
    }
    return FIRN_OK;
}

/* A GPU may have room for only one volume, so no rank is made to alternate between two. */
static bool sets_are_apart(const transfer *t)
{
    int classes = t->volumes.class_count;
    for (int c = 0; t->volumes.set_count == 2 && c < classes; c++)
        for (int rank = 0; rank < t->team->size; rank++)
            if (takes_part(t, c, rank) && takes_part(t, classes + c, rank))
                return false;
    return t->volumes.set_count == 2;
}

/* ---- Through the team ---- */

static int volume_of(const transfer *t, int64_t part)
{
    return (int)(part % t->sets_at_once * t->volumes.class_count +
                 part / t->sets_at_once / t->piece_count);
}

static const firn_ball_piece *piece_of(const transfer *t, int64_t part)
{
    return &t->pieces[part / t->sets_at_once % t->piece_count];
}

static firn_sum_part describe_part(void *context, int64_t part)
{
    const transfer *t = context;
    int volume = volume_of(t, part);
    size_t count = t->sender_counts[volume] > 0 ? firn_ball_piece_floats(piece_of(t, part)) : 0;
    return (firn_sum_part){count, t->volumes.owners[volume], senders_of(t, volume)};
}

static void pack_part(void *context, int64_t part, void *values)
{
    transfer *t = context;
    if (t->status == FIRN_OK)
        t->status = t->device->backend->pack_sums(t->device, t->volumes.sums[volume_of(t, part)],
                                                  piece_of(t, part), values, t->err);
}

static void add_part(void *context, int64_t part, const void *values)
{
    transfer *t = context;
    if (t->status == FIRN_OK)
        t->status = t->device->backend->add_packed(t->device, t->volumes.sums[volume_of(t, part)],
                                                   piece_of(t, part), values, t->err);
}

/* A GPU is slow to change from one process to another, so those that share one take long turns. */
static size_t choose_round_bytes(const firn_reduction *r, size_t total_bytes)
{
    for (int w = 0; w < r->balance->count; w++)
        if (r->balance->workers[w].placement.first_sharer != w)
            return r->team->piece_bytes;
    return firn_sum_round_bytes(total_bytes, r->team->piece_bytes);
}

/* Collective. */
static firn_status pass_through_team(transfer *t, size_t round_bytes)
{
    firn_team *team = t->team;
    t->sets_at_once = sets_are_apart(t) ? 2 : 1;
    firn_status status = firn_ball_pieces_list(t->volumes.ball, round_bytes / t->sets_at_once,
                                               &t->pieces, &t->piece_count, t->err);
    FIRN_TRY(team->agree(team, "cutting the ranks' sums", status, t->err));
    firn_sum_parts parts = {.count = (int64_t)volume_count(t) * t->piece_count,
                            .round_bytes = round_bytes,
                            .thread_count = omp_get_max_threads(),
                            .context = t,
                            .describe = describe_part,
                            .fill = pack_part,
                            .take = add_part};
    if (firn_team_works(team))
        team->sum_parts(team, &parts);
    return t->status;
}

/* ---- From GPU to GPU ---- */

/* Collective. The devices must not start on a volume unless all can. */
static firn_status pass_over_link(transfer *t)
{
    firn_team *team = t->team;
    firn_device *device = t->device;
    firn_status status = FIRN_OK;
    for (int v = 0; v < volume_count(t); v++) {
        if (t->sender_counts[v] == 0)
            continue;
        float none = 0;
        if (status == FIRN_OK && device && takes_part(t, v, team->rank))
            status = device->backend->pack_sums(device, t->volumes.sums[v],
                                                &(firn_ball_piece){.ball = t->volumes.ball}, &none,
                                                t->err);
        FIRN_TRY(team->agree(team, "gathering a class's sums", status, t->err));
        if (device)
            status = device->backend->link->reduce(
                device, t->volumes.owners[v] - firn_team_first_worker(team), t->volumes.sums[v],
                &t->volumes.ball, firn_link_patience_s(team), t->err);
        /* Closing ends this device's kernel, and may tell the others before their patience ends. */
        if (device && status != FIRN_OK)
            (void)device->backend->link->close(device, &(firn_error){0});
    }
    return status;
}

firn_status firn_reduction_add(firn_reduction *reduction, const firn_reduced_sums *volumes,
                               double *bytes, firn_error *err)
{
    const firn_load_balance *balance = reduction->balance;
    if (balance->working_count == 1)
        return FIRN_OK;
    bool works = reduction->device && !balance->workers[firn_team_worker(reduction->team)].resting;
    transfer t = {.team = reduction->team,
                  .device = works ? reduction->device : NULL,
                  .volumes = *volumes,
                  .err = err};
    size_t volume_bytes = firn_packed_ball_bytes(volumes->ball);
    size_t round_bytes = choose_round_bytes(reduction, volume_bytes * volume_count(&t));
    int sent = 0;
    firn_status status = find_senders(&t);
    for (int v = 0; status == FIRN_OK && v < volume_count(&t); v++)
        sent += t.sender_counts[v];
    if (sent > 0)
        status = reduction->over_link ? pass_over_link(&t) : pass_through_team(&t, round_bytes);
    *bytes += (double)sent * (double)volume_bytes;
    free(t.pieces);
    firn_pool_release(&t.pool);
    return status;
}
