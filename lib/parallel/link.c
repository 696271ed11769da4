#include "parallel/link.h"

#include "base/alloc.h"

enum { LONGEST_PIECE = 1000003 };

/* While the link is opened and checked, when there is another route to fall back on. */
static double first_patience_s(const firn_team *team)
{
    return team->timeout_s / 2;
}

/* Collective. Small whole numbers add exactly in any order. */
static firn_status check_piece(firn_team *team, firn_device *device, int root, size_t count,
                               float *values, firn_error *err)
{
    if (!device)
        return team->agree(team, "checking NCCL", FIRN_OK, err);
    int worker = firn_team_worker(team);
    float *expected = values + LONGEST_PIECE;
    for (size_t i = 0; i < count; i++)
        values[i] = expected[i] = (float)((i * (2 * worker + 7) + worker) % 1021) - 510;
    team->sum_to_worker(team, firn_team_first_worker(team) + root, expected, count);
    firn_status status =
        device->backend->link->sum_values(device, root, values, count, first_patience_s(team), err);
    for (size_t i = 0; status == FIRN_OK && worker == root && i < count; i++)
        if (values[i] != expected[i])
            status = firn_fail(err, FIRN_DEVICE_ERROR,
                               "NCCL failed its check: value %zu of a sum of %zu is %g, not %g", i,
                               count, values[i], expected[i]);
    return team->agree(team, "checking NCCL", status, err);
}

/* Collective. */
static firn_status open_and_check(firn_team *team, firn_device *device, float **values,
                                  firn_error *err)
{
    const size_t counts[] = {0, 1, 4097, LONGEST_PIECE};
    int first = firn_team_first_worker(team), worker_count = firn_team_worker_count(team);
    firn_link_name name = {0};
    firn_status status = device ? FIRN_ALLOCATE(*values, (int64_t)2 * LONGEST_PIECE, err) : FIRN_OK;
    if (status == FIRN_OK && device)
        status = device->backend->link->name(device, team->rank == first ? &name : NULL, err);
    FIRN_TRY(team->agree(team, "loading NCCL", status, err));
    FIRN_TRY(status);

    team->broadcast(team, first, &name, sizeof name);
    if (device)
        status = device->backend->link->open(device, &name, team->rank - first, worker_count,
                                             first_patience_s(team), err);
    FIRN_TRY(team->agree(team, "starting NCCL", status, err));
    for (int i = 0; i < (int)(sizeof counts / sizeof *counts); i++)
        FIRN_TRY(check_piece(team, device, i % worker_count, counts[i], *values, err));
    return FIRN_OK;
}

firn_status firn_link_open(firn_team *team, firn_device *device, firn_error *err)
{
    float *values = NULL;
    firn_status status = open_and_check(team, device, &values, err);
    free(values);
    return status;
}

firn_status firn_link_give_up(firn_team *team, firn_device *device, firn_error *err)
{
    if (!device)
        return FIRN_OK;
    team->discount_other_threads(team);
    return device->backend->link->close(device, err);
}
