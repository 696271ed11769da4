/* What the ranks of one host do together, on top of a team. */
#ifndef FIRN_PARALLEL_HOSTS_H
#define FIRN_PARALLEL_HOSTS_H

#include "parallel/team.h"

/* A multiple of the page size of every system. */
enum { FIRN_PAGE_BYTES = 1 << 16 };

static inline bool firn_hosts_is_here(const firn_team *team, int rank)
{
    return team->host[rank] == team->host[team->rank];
}

int firn_hosts_count(const firn_team *team);
int firn_hosts_ranks_here(const firn_team *team);
int firn_hosts_workers_here(const firn_team *team);

/* Collective. Every rank gets all[rank] for all ranks; it comes with its own entry filled. */
void firn_hosts_gather(firn_team *team, void *all, size_t entry_bytes);

typedef struct {
    char *memory;
    size_t bytes;
} firn_shared;

/* Collective. The team's shared memory, or NULL on all ranks. */
firn_shared firn_hosts_share(firn_team *team, size_t bytes);

void firn_shared_release(firn_shared *shared); /* by each rank, when it likes; accepts {0} */

#endif
