#include "methods/gradient/moment_store.h"

#include <string.h>

#include "base/alloc.h"

firn_status firn_moment_store_open(int class_count, firn_volume_grid grid, firn_moment_store *store,
                                   firn_error *err)
{
    store->grid = grid;
    FIRN_TRY(FIRN_ALLOCATE(store->holders, class_count, err));
    FIRN_TRY(FIRN_ALLOCATE(store->own, class_count, err));
    FIRN_TRY(FIRN_ALLOCATE(store->saved, class_count, err));
    store->class_count = class_count;
    return FIRN_OK;
}

void firn_moment_store_release(firn_moment_store *store)
{
    for (int c = 0; c < store->class_count; c++) {
        firn_moments_release(&store->own[c]);
        firn_moments_release(&store->saved[c]);
    }
    free(store->holders);
    free(store->own);
    free(store->saved);
    *store = (firn_moment_store){0};
}

firn_status firn_moment_store_reserve(firn_moment_store *store, int rank, const int *owners,
                                      firn_volume_grid grid, firn_error *err)
{
    if (grid.reach > store->grid.reach)
        store->grid = grid;
    for (int c = 0; c < store->class_count; c++) {
        if (store->holders[c] == rank || owners[c] == rank)
            FIRN_TRY(firn_moments_grow(&store->own[c], store->grid, err));
        else
            firn_moments_release(&store->own[c]);
    }
    return FIRN_OK;
}

static void carry(const firn_moment_store *store, firn_team *team, int class_index, int receiver,
                  firn_moments *to)
{
    int sender = store->holders[class_index];
    const firn_moments *from = &store->own[class_index];
    size_t bytes = (size_t)firn_host_voxels(store->grid) * sizeof *from->values;
    if (team->rank == sender && team->rank == receiver) {
        if (from != to)
            memcpy(to->values, from->values, bytes);
    } else if (team->rank == sender) {
        team->send(team, receiver, from->values, bytes);
    } else if (team->rank == receiver) {
        team->receive(team, sender, to->values, bytes);
    }
}

void firn_moment_store_pass(firn_moment_store *store, firn_team *team, int from, int to, int holder)
{
    carry(store, team, from, holder, &store->own[to]);
    store->holders[to] = holder;
}

void firn_moment_store_activities(const firn_moment_store *store, firn_team *team,
                                  firn_volume_grid grid, double *activities)
{
    for (int c = 0; c < store->class_count; c++)
        activities[c] =
            store->holders[c] == team->rank ? firn_moments_activity(&store->own[c], grid) : 0;
    team->sum(team, activities, (size_t)store->class_count);
}

firn_status firn_moment_store_save(firn_moment_store *store, firn_team *team, firn_status status,
                                   firn_error *err)
{
    for (int c = 0; status == FIRN_OK && c < store->class_count; c++) {
        if (store->holders[c] == team->rank)
            status = firn_moments_grow(&store->own[c], store->grid, err);
        if (status == FIRN_OK && firn_team_leads(team))
            status = firn_moments_grow(&store->saved[c], store->grid, err);
    }
    FIRN_TRY(team->agree(team, "gathering the moments", status, err));
    for (int c = 0; c < store->class_count; c++)
        carry(store, team, c, FIRN_LEADER, &store->saved[c]);
    return FIRN_OK;
}
