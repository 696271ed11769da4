#include "parallel/sparse_map.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/alloc.h"

/* A block of values travels unless all are zero. The head of each chunk of blocks says which do. */
enum { BLOCK = 16, CHUNK_BLOCKS = 64, CHUNK = BLOCK * CHUNK_BLOCKS };

typedef struct {
    uint64_t kept, first_block;
} chunk_head;

/* The values after the last whole chunk travel as they are. */
static size_t head_bytes(size_t count)
{
    return count / CHUNK * sizeof(chunk_head) + count % CHUNK * sizeof(float);
}

size_t firn_sparse_map_room(size_t count)
{
    return count / CHUNK * sizeof(chunk_head) + count * sizeof(float);
}

static uint64_t find_kept(const float *chunk)
{
    uint64_t kept = 0;
    for (int block = 0; block < CHUNK_BLOCKS; block++, chunk += BLOCK) {
        int any = 0;
#pragma omp simd reduction(| : any)
        for (int i = 0; i < BLOCK; i++)
            any |= chunk[i] != 0;
        kept |= (uint64_t)any << block;
    }
    return kept;
}

size_t firn_sparse_map_pack(const float *map, size_t count, void *packed)
{
    size_t chunks = count / CHUNK, blocks = 0;
    chunk_head *heads = packed;
    float *values = (float *)((char *)packed + head_bytes(count));
    memcpy(heads + chunks, map + chunks * CHUNK, count % CHUNK * sizeof *map);
#pragma omp parallel for schedule(static, 256)
    for (size_t c = 0; c < chunks; c++)
        heads[c].kept = find_kept(map + c * CHUNK);
    for (size_t c = 0; c < chunks; c++) {
        heads[c].first_block = blocks;
        blocks += (size_t)__builtin_popcountll(heads[c].kept);
    }
#pragma omp parallel for schedule(static, 256)
    for (size_t c = 0; c < chunks; c++) {
        float *next = values + heads[c].first_block * BLOCK;
        for (uint64_t left = heads[c].kept; left; left &= left - 1, next += BLOCK)
            memcpy(next, map + c * CHUNK + (size_t)__builtin_ctzll(left) * BLOCK,
                   BLOCK * sizeof *map);
    }
    return head_bytes(count) + blocks * BLOCK * sizeof *map;
}

void firn_sparse_map_unpack(const void *packed, size_t count, int share, int share_count,
                            float *map)
{
    size_t chunks = count / CHUNK, end = chunks * (size_t)(share + 1) / (size_t)share_count;
    const chunk_head *heads = packed;
    const float *values = (const float *)((const char *)packed + head_bytes(count));
    if (share == 0)
        memcpy(map + chunks * CHUNK, heads + chunks, count % CHUNK * sizeof *map);
#pragma omp parallel for schedule(static, 256)
    for (size_t c = chunks * (size_t)share / (size_t)share_count; c < end; c++) {
        const float *next = values + heads[c].first_block * BLOCK;
        for (int block = 0; block < CHUNK_BLOCKS; block++) {
            float *to = map + c * CHUNK + (size_t)block * BLOCK;
            if (heads[c].kept >> block & 1) {
                memcpy(to, next, BLOCK * sizeof *map);
                next += BLOCK;
            } else {
                memset(to, 0, BLOCK * sizeof *map);
            }
        }
    }
}

/* ---- Between hosts ---- */

firn_status firn_sparse_route_open(firn_team *team, size_t most_values, int map_count,
                                   firn_sparse_route *route, firn_error *err)
{
    size_t room = (firn_sparse_map_room(most_values) / FIRN_PAGE_BYTES + 1) * FIRN_PAGE_BYTES;
    *route = (firn_sparse_route){.team = team, .map_room = room};
    if (firn_hosts_count(team) > 1)
        route->shared = firn_hosts_share(team, room * (size_t)map_count);
    return FIRN_ALLOCATE(route->bytes, map_count, err);
}

void firn_sparse_route_release(firn_sparse_route *route)
{
    firn_shared_release(&route->shared);
    free(route->bytes);
    *route = (firn_sparse_route){0};
}

static char *packed_at(const firn_sparse_route *route, int index)
{
    return route->shared.memory + (size_t)index * route->map_room;
}

/* The workers of a host share the unpacking, and the leader does it only where it is alone. */
static void unpack_share(const firn_team *team, const void *packed, size_t count, float *map)
{
    int share = 0, share_count = firn_hosts_workers_here(team);
    for (int rank = firn_team_first_worker(team); rank < team->rank; rank++)
        share += firn_hosts_is_here(team, rank);
    if (firn_team_works(team) || share_count == 0)
        firn_sparse_map_unpack(packed, count, share, share_count > 0 ? share_count : 1, map);
}

double firn_sparse_publish(const firn_sparse_route *route, const int *roots, float *const *maps,
                           int map_count, size_t count)
{
    firn_team *team = route->team;
    double *bytes = route->bytes, total = 0;
    for (int i = 0; i < map_count; i++) {
        bool packs = maps[i] && roots[i] == team->rank;
        bytes[i] = packs ? (double)firn_sparse_map_pack(maps[i], count, packed_at(route, i)) : 0;
    }
    team->sum(team, bytes, (size_t)map_count);
    for (int i = 0; i < map_count; i++) {
        if (maps[i])
            team->publish(team, roots[i], packed_at(route, i), (size_t)bytes[i]);
        total += bytes[i];
    }
    for (int i = 0; i < map_count; i++)
        if (maps[i] && !firn_hosts_is_here(team, roots[i]))
            unpack_share(team, packed_at(route, i), count, maps[i]);
    team->publish(team, FIRN_LEADER, route->shared.memory, 0); /* all have finished */
    return total;
}
