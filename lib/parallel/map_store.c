#include "parallel/map_store.h"

#include "base/buffer.h"
#include "base/text.h"
#include "parallel/hosts.h"
#include "parallel/sparse_map.h"

enum { HUGE_PAGE_BYTES = 2 << 20 };

enum { LARGE_MAP_BYTES = 16 << 20 };

typedef struct {
    float *values;
    bool from_device, pinned;
    firn_buffer own; /* unless the memory is shared, or the device's */
} stored_map;

struct firn_map_store {
    firn_team *team;
    firn_device *device;
    size_t map_bytes;
    int bank_count, slot_count;
    stored_map *maps; /* [bank][slot] */
    float *zeros;
    firn_shared shared;
    firn_sparse_route sparse;
};

static size_t whole_pages(size_t bytes)
{
    size_t page = bytes < HUGE_PAGE_BYTES ? FIRN_PAGE_BYTES : HUGE_PAGE_BYTES;
    return (bytes + page - 1) / page * page;
}

firn_status firn_map_store_create(firn_team *team, firn_device *device, int64_t voxels,
                                  int bank_count, int slot_count, firn_map_store **out,
                                  firn_error *err)
{
    size_t map_bytes = (size_t)voxels * sizeof(float);
    size_t all_bytes = (size_t)bank_count * slot_count * whole_pages(map_bytes);
    firn_shared shared = team ? firn_hosts_share(team, all_bytes) : (firn_shared){0};
    firn_sparse_route sparse = {0};
    firn_status status = FIRN_OK;
    if (shared.memory)
        status = firn_sparse_route_open(team, (size_t)voxels, slot_count, &sparse, err);
    firn_map_store *store = NULL;
    *out = NULL;
    if (status != FIRN_OK || FIRN_ALLOCATE(store, 1, err) != FIRN_OK) {
        firn_shared_release(&shared);
        firn_sparse_route_release(&sparse);
        return FIRN_NO_MEMORY;
    }
    *store = (firn_map_store){team, device, map_bytes, bank_count, slot_count,
                              NULL, NULL,   shared,    sparse};
    status = FIRN_ALLOCATE(store->maps, (int64_t)bank_count * slot_count, err);
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(store->zeros, voxels, err);
    if (status == FIRN_OK)
        *out = store;
    else
        firn_map_store_free(store);
    return status;
}

void firn_map_store_free(firn_map_store *store)
{
    if (!store)
        return;
    for (int i = 0; store->maps && i < store->bank_count * store->slot_count; i++) {
        if (store->maps[i].from_device)
            store->device->backend->host_release(store->device, store->maps[i].values);
        else if (store->maps[i].pinned)
            store->device->backend->host_unpin(store->device, store->maps[i].values);
        firn_buffer_release(&store->maps[i].own);
    }
    firn_shared_release(&store->shared);
    firn_sparse_route_release(&store->sparse);
    free(store->maps);
    free(store->zeros);
    free(store);
}

/* A driver takes longer over such memory, since it faults in small pages one by one. */
static void pin_own_memory(const firn_map_store *store, stored_map *stored)
{
    firn_error ignored;
    if (firn_buffer_reserve(&stored->own, 1, store->map_bytes, &ignored) != FIRN_OK)
        return;
    char *memory = stored->own.memory;
#pragma omp parallel for
    for (size_t byte = 0; byte < stored->own.bytes; byte += FIRN_PAGE_BYTES)
        memory[byte] = 0;
    stored->values = stored->own.memory;
    stored->pinned = store->device->backend->host_pin(store->device, memory, stored->own.bytes);
}

firn_status firn_map_store_get(firn_map_store *store, int bank, int slot, float **map,
                               firn_error *err)
{
    stored_map *stored = &store->maps[bank * store->slot_count + slot];
    if (!stored->values && store->shared.memory) {
        firn_device *device = store->device;
        size_t bytes = whole_pages(store->map_bytes);
        stored->values = (float *)(store->shared.memory + (size_t)(stored - store->maps) * bytes);
        stored->pinned = device && device->backend->host_pin &&
                         device->backend->host_pin(device, stored->values, bytes);
    }
    if (!stored->values && store->device && store->device->off_host &&
        store->map_bytes >= LARGE_MAP_BYTES)
        pin_own_memory(store, stored);
    if (!stored->values && store->device) {
        stored->values = store->device->backend->host_allocate(store->device, store->map_bytes);
        stored->from_device = stored->values != NULL;
    }
    if (!stored->values && firn_buffer_reserve(&stored->own, 1, store->map_bytes, err) == FIRN_OK)
        stored->values = stored->own.memory;
    *map = stored->values;
    if (!*map)
        return firn_fail(err, FIRN_NO_MEMORY, "out of host memory for a map of %s",
                         firn_describe_bytes((double)store->map_bytes).text);
    return FIRN_OK;
}

double firn_map_store_publish_all(const firn_map_store *store, const int *roots, float *const *maps,
                                  int count)
{
    firn_team *team = store->team;
    if (team->size == 1)
        return 0;
    if (store->sparse.shared.memory)
        return firn_sparse_publish(&store->sparse, roots, maps, count,
                                   store->map_bytes / sizeof(float));
    if (store->shared.memory && firn_hosts_count(team) == 1) {
        team->publish(team, FIRN_LEADER, store->shared.memory, 0); /* all have finished */
        return 0;
    }
    double total = 0;
    for (int i = 0; i < count; i++) {
        if (!maps[i])
            continue;
        (store->shared.memory ? team->publish : team->broadcast)(team, roots[i], maps[i],
                                                                 store->map_bytes);
        total += (double)store->map_bytes;
    }
    return total;
}

void firn_map_store_publish(const firn_map_store *store, int root, float *map)
{
    firn_map_store_publish_all(store, &root, &map, 1);
}

bool firn_map_store_only_leader_has(const firn_map_store *store, const int *roots,
                                    float *const *maps, int count)
{
    for (int i = 0; i < count; i++)
        if (maps[i] && store->team->host[roots[i]] != FIRN_LEADER)
            return false;
    return store->sparse.shared.memory != NULL;
}

const float *firn_map_store_zeros(const firn_map_store *store)
{
    return store->zeros;
}
