#include "parallel/reduction.h"

#include <assert.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "parallel/hosts.h"
#include "parallel/link.h"

/* Sums travel in pieces of whole rows, of at most this many voxels. */
enum { PIECE_VOXELS = 1 << 19 };

struct firn_reduction {
    firn_team *team;
    firn_device *device;
    const firn_load_balance *balance;
    int worker;

    enum { ALONE, THROUGH_MEMORY, AS_MESSAGES, OVER_LINK } route;
    /* A page with the barrier, and then two buffers for each worker, which it fills in turn. */
    firn_shared buffers;
    bool pinned;
    int turn;
    firn_sum *piece; /* for messages */
};

/* ---- Choosing the route ---- */

static bool is_forced(const char *word)
{
    const char *words = getenv("FIRN_EXCHANGE");
    return words && strstr(words, word);
}

/* Collective. */
static bool open_link(const firn_reduction *r)
{
    int on_gpus = 0, sole_users = 0;
    for (int w = 0; w < r->balance->count; w++) {
        on_gpus += r->balance->workers[w].placement.gpu_count > 0;
        sole_users += r->balance->workers[w].placement.sole_user;
    }
    if (on_gpus < 2)
        return false;
    firn_error why;
    if (sole_users < r->balance->count) {
        firn_error_set(&why, "NCCL needs every follower to have one GPU to itself");
    } else if (firn_link_open(r->team, r->device, &why) == FIRN_OK) {
        firn_log_line(" Sums go from GPU to GPU through NCCL, which has passed its check");
        return true;
    }
    firn_log_note("sums go through the host: %s", why.message);
    return false;
}

/* Collective. */
static bool share_buffers(firn_reduction *r)
{
    firn_team *team = r->team;
    for (int rank = firn_team_first_worker(team); rank < team->size; rank++)
        if (team->host[rank] != team->host[team->size - 1])
            return false;
    size_t bytes = FIRN_PAGE_BYTES + sizeof(firn_sum) * PIECE_VOXELS * 2 * r->balance->count;
    r->buffers = firn_hosts_share(team, bytes);
    r->pinned = r->buffers.memory && r->device && r->device->backend->host_pin &&
                r->device->backend->host_pin(r->device, r->buffers.memory, bytes);
    return r->buffers.memory != NULL;
}

firn_status firn_reduction_open(firn_team *team, firn_device *device, firn_load_balance *balance,
                                firn_reduction **out, firn_error *err)
{
    firn_status status = FIRN_ALLOCATE(*out, 1, err);
    FIRN_TRY(team->agree(team, "connecting the workers", status, err));
    FIRN_TRY(status);
    firn_reduction *r = *out;
    *r = (firn_reduction){
        .team = team, .device = device, .balance = balance, .worker = firn_team_worker(team)};
    if (balance->count == 1)
        return FIRN_OK;
    r->route = is_forced("messages") ? AS_MESSAGES
               : open_link(r)        ? OVER_LINK
               : share_buffers(r)    ? THROUGH_MEMORY
                                     : AS_MESSAGES;
    balance->nobody_rests = r->route == OVER_LINK || is_forced("all");
    if (r->route != AS_MESSAGES || !device)
        return FIRN_OK;
    r->piece = device->backend->host_allocate(device, sizeof(firn_sum) * PIECE_VOXELS);
    return r->piece
               ? FIRN_OK
               : firn_fail(err, FIRN_NO_MEMORY, "out of host memory for adding the ranks' sums");
}

void firn_reduction_free(firn_reduction *reduction)
{
    if (!reduction)
        return;
    if (reduction->pinned)
        reduction->device->backend->host_unpin(reduction->device, reduction->buffers.memory);
    if (reduction->piece)
        reduction->device->backend->host_release(reduction->device, reduction->piece);
    firn_shared_release(&reduction->buffers);
    free(reduction);
}

/* ---- One piece of one volume ---- */

typedef struct {
    firn_reduction *r;
    firn_device *device; /* NULL while this worker rests */
    firn_volume_grid grid;
    firn_sums *sums;
    int owner; /* a worker */
    size_t first_row, row_count;
    firn_status status;
    firn_error *err;
} transfer;

static size_t row_voxels(const transfer *t)
{
    return (size_t)t->grid.reach + 1;
}

/* How far a row of the piece can hold anything: back-projection reaches the corners of the cells
 * within the radius, and those make up little more than half of the grid. */
static size_t filled_length(const transfer *t, size_t row)
{
    int side = 2 * t->grid.reach + 1, limit = t->grid.radius + 2;
    int y = (int)((t->first_row + row) % side) - t->grid.reach;
    int z = (int)((t->first_row + row) / side) - firn_volume_depth(t->grid);
    int room = limit * limit - y * y - z * z;
    return room < 0 ? 0 : (size_t)fmin(sqrt(room), t->grid.reach) + 1;
}

static void read_piece(transfer *t, firn_sum *piece)
{
    firn_device *device = t->device;
    if (t->status == FIRN_OK)
        t->status = device->backend->read_sums(device, t->sums, t->first_row * row_voxels(t),
                                               t->row_count * row_voxels(t), piece, t->err);
}

static void add_piece(transfer *t, const firn_sum *piece)
{
    firn_device *device = t->device;
    assert(device); /* an owner never rests */
    if (t->status == FIRN_OK)
        t->status = device->backend->add_to_sums(device, t->sums, t->first_row * row_voxels(t),
                                                 t->row_count * row_voxels(t), piece, t->err);
}

/* ---- Through a host's memory ---- */

static firn_sum *buffer_of(const transfer *t, int worker)
{
    return (firn_sum *)(t->r->buffers.memory + FIRN_PAGE_BYTES) +
           (size_t)(2 * worker + t->r->turn) * PIECE_VOXELS;
}

/* The owner's own sums stay on its device, which adds the total of the others to them. */
static bool contributes(const transfer *t, int worker)
{
    return !t->r->balance->workers[worker].resting && worker != t->owner;
}

/* Each worker adds a stretch of rows from all buffers into the first. */
static void fold_buffers(const transfer *t, int first)
{
    const firn_load_balance *balance = t->r->balance;
    size_t place = 0;
    for (int w = 0; w < t->r->worker; w++)
        place += !balance->workers[w].resting;
    size_t begin = t->row_count * place / balance->working_count;
    size_t end = t->row_count * (place + 1) / balance->working_count;
    for (size_t row = begin; row < end; row++) {
        size_t count = filled_length(t, row) * (sizeof(firn_sum) / (sizeof(float)));
        float *total = (float *)(buffer_of(t, first) + row * row_voxels(t));
        for (int w = first + 1; w < balance->count; w++) {
            if (!contributes(t, w))
                continue;
            const float *term = (float *)(buffer_of(t, w) + row * row_voxels(t));
#pragma omp simd
            for (size_t i = 0; i < count; i++)
                total[i] += term[i];
        }
    }
}

/* While the owner adds one piece, the others fill their other buffers with the next. */
static void pass_through_memory(transfer *t)
{
    const firn_load_balance *balance = t->r->balance;
    firn_barrier *barrier = (firn_barrier *)t->r->buffers.memory;
    int worker = t->r->worker, first = 0;
    while (!contributes(t, first))
        first++;
    if (contributes(t, worker))
        read_piece(t, buffer_of(t, worker));
    firn_barrier_wait(barrier, balance->working_count);
    if (balance->working_count > 2) {
        fold_buffers(t, first);
        firn_barrier_wait(barrier, balance->working_count);
    }
    if (worker == t->owner)
        add_piece(t, buffer_of(t, first));
    t->r->turn ^= 1;
}

/* A worker that rests must know whose turn it is when it works again. */
static void skip_turn(transfer *t)
{
    t->r->turn ^= 1;
}

/* ---- Through messages, which carry only the ball and three floats a voxel ---- */

static size_t packed_length(const transfer *t)
{
    size_t length = 0;
    for (size_t row = 0; row < t->row_count; row++)
        length += 3 * filled_length(t, row);
    return length;
}

static void pack(const transfer *t, firn_sum *piece)
{
    float *next = (float *)piece;
    for (size_t row = 0; row < t->row_count; row++)
        for (size_t x = 0, end = filled_length(t, row); x < end; x++, next += 3)
            memmove(next, piece + row * row_voxels(t) + x, 3 * sizeof(float));
}

static void unpack(const transfer *t, firn_sum *piece, size_t length)
{
    const float *next = (float *)piece + length;
    for (size_t row = t->row_count; row-- > 0;) {
        firn_sum *voxels = piece + row * row_voxels(t);
        size_t filled = filled_length(t, row);
        memset(voxels + filled, 0, (row_voxels(t) - filled) * sizeof *voxels);
        for (size_t x = filled; x-- > 0;) {
            next -= 3;
            firn_sum voxel = {next[0], next[1], next[2], 0};
            voxels[x] = voxel;
        }
    }
}

static void pass_as_messages(transfer *t)
{
    firn_team *team = t->r->team;
    firn_sum *piece = t->r->piece;
    size_t length = packed_length(t);
    if (contributes(t, t->r->worker)) {
        read_piece(t, piece);
        pack(t, piece);
    } else {
        memset(piece, 0, length * sizeof(float));
    }
    team->sum_to_worker(team, firn_team_first_worker(team) + t->owner, (float *)piece, length);
    if (t->r->worker == t->owner) {
        unpack(t, piece, length);
        add_piece(t, piece);
    }
}

/* ---- The routes ---- */

static void pass_in_pieces(transfer *t, void (*pass)(transfer *))
{
    size_t rows = firn_volume_voxels(t->grid) / row_voxels(t);
    size_t most = PIECE_VOXELS / row_voxels(t);
    size_t skipped = t->grid.planar ? rows / 3 : 0; /* only the middle section holds anything */
    rows -= skipped;
    for (t->first_row = skipped; t->first_row < rows; t->first_row += most) {
        t->row_count = rows - t->first_row < most ? rows - t->first_row : most;
        pass(t);
    }
}

/* Collective. The devices must not start unless all can. */
static void pass_over_link(transfer *t)
{
    firn_sum none;
    if (t->device)
        read_piece(t, &none);
    t->status = t->r->team->agree(t->r->team, "gathering a class's sums", t->status, t->err);
    if (t->status == FIRN_OK && t->device)
        t->status = t->device->backend->link->reduce(t->device, t->owner, t->sums, t->err);
}

firn_status firn_reduction_add(firn_reduction *reduction, firn_volume_grid grid, firn_sums *sums,
                               int class_index, firn_status status, firn_error *err)
{
    const firn_load_balance *balance = reduction->balance;
    bool works = reduction->device && !balance->workers[reduction->worker].resting;
    transfer t = {.r = reduction,
                  .device = works ? reduction->device : NULL,
                  .grid = grid,
                  .sums = sums,
                  .owner = firn_load_balance_owner(balance, class_index),
                  .status = status,
                  .err = err};
    if (balance->working_count == 1)
        return status;
    if (reduction->route == OVER_LINK)
        pass_over_link(&t);
    else if (reduction->route == THROUGH_MEMORY && works)
        pass_in_pieces(&t, pass_through_memory);
    else if (reduction->route == AS_MESSAGES && reduction->device)
        pass_in_pieces(&t, pass_as_messages);
    else if (reduction->route == THROUGH_MEMORY)
        pass_in_pieces(&t, skip_turn);
    return t.status;
}
