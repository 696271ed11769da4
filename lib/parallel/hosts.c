#include "parallel/hosts.h"

#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

int firn_hosts_count(const firn_team *team)
{
    int count = 0;
    for (int rank = 0; rank < team->size; rank++)
        count += team->host[rank] == rank;
    return count;
}

int firn_hosts_ranks_here(const firn_team *team)
{
    int count = 0;
    for (int rank = 0; rank < team->size; rank++)
        count += firn_hosts_is_here(team, rank);
    return count;
}

int firn_hosts_workers_here(const firn_team *team)
{
    return firn_hosts_ranks_here(team) - (team->size > 1 && firn_hosts_is_here(team, FIRN_LEADER));
}

/* A sum with zeros from all other ranks, in words that a double holds exactly. */
void firn_hosts_gather(firn_team *team, void *all, size_t entry_bytes)
{
    enum { WORD = 6, PIECE_WORDS = 4096 };
    unsigned char *bytes = all;
    size_t total = (size_t)team->size * entry_bytes, own = (size_t)team->rank * entry_bytes;
    memset(bytes, 0, own);
    memset(bytes + own + entry_bytes, 0, total - own - entry_bytes);
    for (size_t first = 0; first < total; first += (size_t)WORD * PIECE_WORDS) {
        size_t length = total - first;
        length = length < (size_t)WORD * PIECE_WORDS ? length : (size_t)WORD * PIECE_WORDS;
        double words[PIECE_WORDS] = {0};
        for (size_t i = 0; i < length; i++)
            words[i / WORD] += (double)((uint64_t)bytes[first + i] << (8 * (i % WORD)));
        team->sum(team, words, (length + WORD - 1) / WORD);
        for (size_t i = 0; i < length; i++)
            bytes[first + i] = (unsigned char)((uint64_t)words[i / WORD] >> (8 * (i % WORD)));
    }
}

firn_shared firn_hosts_share(firn_team *team, size_t bytes)
{
    bytes = bytes > 0 ? bytes : 1;
    char *memory = firn_hosts_count(team) < team->size ? team->share(team, bytes) : NULL;
    if (memory)
        (void)madvise(memory, bytes, MADV_HUGEPAGE); /* small pages serve too */
    return (firn_shared){memory, memory ? bytes : 0};
}

void firn_shared_release(firn_shared *shared)
{
    if (shared->memory)
        munmap(shared->memory, shared->bytes);
    *shared = (firn_shared){0};
}
