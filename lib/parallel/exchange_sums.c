/* Adding the workers' sums on the owner's device, by each of the routes.
 *
 * A worker that has failed still takes part in every meeting, so that none waits for ever. */
#include <assert.h>
#include <string.h>

#include "parallel/exchange_state.h"

typedef struct {
    firn_refinement *job;
    firn_volume_grid grid;
    int slot, owner; /* a worker */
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
    firn_device *device = t->job->device;
    if (t->status == FIRN_OK)
        t->status = device->backend->read_sums(device, t->slot, t->first_row * row_voxels(t),
                                               t->row_count * row_voxels(t), piece, t->err);
}

static void store_piece(transfer *t, bool adds, const firn_sum *piece)
{
    firn_device *device = t->job->device;
    assert(device); /* an owner never rests */
    if (t->status == FIRN_OK)
        t->status = (adds ? device->backend->add_to_sums : device->backend->write_sums)(
            device, t->slot, t->first_row * row_voxels(t), t->row_count * row_voxels(t), piece,
            t->err);
}

/* ---- Through a host's memory ---- */

static firn_sum *lane_of(const firn_exchange *exchange, int worker)
{
    return (firn_sum *)(exchange->lanes.memory + FIRN_PAGE_BYTES) +
           (size_t)(2 * worker + exchange->turn) * FIRN_PIECE_VOXELS;
}

/* An owner with one GPU adds there, and saves the way out and back for its own sums. */
static bool contributes(const transfer *t, int worker)
{
    const firn_hand *hand = &t->job->balance.hands[worker];
    return !hand->resting && !(worker == t->owner && hand->post.gpu_count == 1);
}

/* Each worker adds a stretch of rows from all lanes into the first. */
static void fold_lanes(const transfer *t, int first)
{
    const firn_load_balance *balance = &t->job->balance;
    size_t place = 0;
    for (int w = 0; w < firn_refinement_worker(t->job); w++)
        place += !balance->hands[w].resting;
    size_t begin = t->row_count * place / balance->working_count;
    size_t end = t->row_count * (place + 1) / balance->working_count;
    for (size_t row = begin; row < end; row++) {
        size_t count = filled_length(t, row) * (sizeof(firn_sum) / (sizeof(float)));
        float *total = (float *)(lane_of(t->job->exchange, first) + row * row_voxels(t));
        for (int w = first + 1; w < balance->count; w++) {
            if (!contributes(t, w))
                continue;
            const float *term = (float *)(lane_of(t->job->exchange, w) + row * row_voxels(t));
#pragma omp simd
            for (size_t i = 0; i < count; i++)
                total[i] += term[i];
        }
    }
}

/* While the owner stores one piece, the others fill their other lanes with the next. */
static void pass_through_memory(transfer *t)
{
    firn_exchange *exchange = t->job->exchange;
    const firn_load_balance *balance = &t->job->balance;
    firn_barrier *barrier = (firn_barrier *)exchange->lanes.memory;
    int worker = firn_refinement_worker(t->job), first = 0, contributors = 0;
    for (int w = balance->count - 1; w >= 0; w--) {
        first = contributes(t, w) ? w : first;
        contributors += contributes(t, w);
    }
    if (contributes(t, worker))
        read_piece(t, lane_of(exchange, worker));
    firn_barrier_wait(barrier, balance->working_count);
    if (contributors > 1) {
        fold_lanes(t, first);
        firn_barrier_wait(barrier, balance->working_count);
    }
    if (worker == t->owner)
        store_piece(t, !contributes(t, worker), lane_of(exchange, first));
    exchange->turn ^= 1;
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
    firn_team *team = t->job->team;
    firn_sum *piece = t->job->exchange->piece;
    size_t length = packed_length(t);
    if (t->job->device) {
        read_piece(t, piece);
        pack(t, piece);
    } else {
        memset(piece, 0, length * sizeof(float));
    }
    team->sum_to_worker(team, firn_team_first_worker(team) + t->owner, (float *)piece, length);
    if (firn_refinement_worker(t->job) == t->owner) {
        unpack(t, piece, length);
        store_piece(t, false, piece);
    }
}

/* ---- The routes ---- */

static void pass_in_pieces(transfer *t, void (*pass)(transfer *))
{
    size_t rows = firn_volume_voxels(t->grid) / row_voxels(t);
    size_t most = FIRN_PIECE_VOXELS / row_voxels(t);
    size_t skipped = t->grid.planar ? rows / 3 : 0; /* only the middle section holds anything */
    rows -= skipped;
    for (t->first_row = skipped; t->first_row < rows; t->first_row += most) {
        t->row_count = rows - t->first_row < most ? rows - t->first_row : most;
        pass(t);
    }
}

/* Collective. The devices must not start unless all can. */
static firn_status pass_over_link(transfer *t)
{
    firn_device *device = t->job->device;
    firn_sum none;
    if (device)
        read_piece(t, &none);
    FIRN_TRY(firn_refinement_agree(t->job, FIRN_COST_EXCHANGE, "gathering a class's sums",
                                   t->status, t->err));
    if (device)
        t->status = device->backend->link->sum_slot(device, t->owner, t->slot, t->err);
    return FIRN_OK;
}

firn_status firn_exchange_reduce(firn_refinement *job, firn_error *err)
{
    const firn_model *model = job->model;
    int class_count = model->shape.class_count;
    firn_route route = job->exchange->route;
    transfer t = {.job = job, .grid = firn_model_grid(model, job->settings->padding), .err = err};
    job->exchange->turn = 0; /* a worker may have rested meanwhile */
    for (; job->balance.working_count > 1 && t.slot < firn_model_sum_halves(model) * class_count;
         t.slot++) {
        t.owner = firn_load_balance_owner(&job->balance, t.slot % class_count);
        if (model->halves[0].classes[t.slot % class_count].summary.weight <= 0)
            continue;
        if (route == FIRN_ROUTE_LINK)
            FIRN_TRY(pass_over_link(&t));
        else if (route == FIRN_ROUTE_MEMORY && job->device)
            pass_in_pieces(&t, pass_through_memory);
        else if (route == FIRN_ROUTE_MESSAGES && firn_team_works(job->team))
            pass_in_pieces(&t, pass_as_messages);
    }
    return t.status;
}
