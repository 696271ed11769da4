#include "mpi/hosts.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "mpi/shared_file.h"
#include "parallel/team.h"

/* Every rank has an entry. Those of other hosts are never touched, and so take no memory. */
static size_t shared_bytes(const firn_mpi_hosts *hosts)
{
    return sizeof(firn_host_state) + (size_t)hosts->size * sizeof(firn_rank_state);
}

firn_rank_state *firn_mpi_hosts_rank_state(const firn_mpi_hosts *hosts, int rank)
{
    bool is_here = hosts->shared && hosts->lowest[rank] == hosts->lowest[hosts->rank];
    return is_here ? &hosts->shared->ranks[rank] : NULL;
}

firn_wakeup *firn_mpi_hosts_wakeup(const firn_mpi_hosts *hosts, int rank)
{
    firn_rank_state *state = firn_mpi_hosts_rank_state(hosts, rank);
    return state ? &state->wakeup : NULL;
}

static void find_least(MPI_Comm communicator, int64_t *values, int count)
{
    MPI_Request request;
    FIRN_MPI_LOCKED(
        MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MIN, communicator, &request));
    firn_wait_asleep(&request, NULL, false);
}

void *firn_mpi_hosts_share(const firn_mpi_hosts *hosts, size_t bytes)
{
    bool makes = hosts->lowest[hosts->rank] == hosts->rank;
    bytes = bytes > 0 ? bytes : 1;
    firn_shared_file file = makes ? firn_shared_file_create(bytes) : (firn_shared_file){0};
    MPI_Request request;
    FIRN_MPI_LOCKED(MPI_Ibcast(&file, sizeof file, MPI_BYTE, 0, hosts->here, &request));
    firn_wait_asleep(&request, NULL, false);

    void *memory = firn_shared_file_map(&file, bytes);
    int64_t all_have_it = memory != NULL;
    find_least(MPI_COMM_WORLD, &all_have_it, 1);
    if (makes)
        firn_shared_file_close(&file);
    if (memory && !all_have_it)
        munmap(memory, bytes);
    return all_have_it ? memory : NULL;
}

static firn_status form_group(const firn_mpi_hosts *hosts, int first_rank, firn_host_group *group,
                              firn_error *err)
{
    *group = (firn_host_group){.roots = MPI_COMM_NULL, .root = -1, .other_count = -1};
    FIRN_TRY(FIRN_ALLOCATE(group->places, hosts->size, err));
    for (int rank = 0; rank < hosts->size; rank++) {
        int root = hosts->shared ? first_rank : rank;
        while (root < rank && hosts->lowest[root] != hosts->lowest[rank])
            root++;
        group->places[rank] = rank < first_rank ? -1
                              : root == rank    ? group->host_count++
                                                : group->places[root];
        if (rank == hosts->rank && rank >= first_rank)
            group->root = root;
    }
    for (int rank = first_rank; rank < hosts->size; rank++)
        group->other_count += group->places[rank] == group->places[hosts->rank];
    if (!hosts->single)
        MPI_Comm_split(MPI_COMM_WORLD, group->root == hosts->rank ? 0 : MPI_UNDEFINED, hosts->rank,
                       &group->roots);
    return FIRN_OK;
}

/* Where a test asks for several hosts, the leader is on the first. */
static MPI_Comm join_own_host(const firn_mpi_hosts *hosts)
{
    MPI_Comm real, pretended;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, hosts->rank, MPI_INFO_NULL, &real);
    const char *asked = firn_team_test_word("hosts=");
    if (!asked)
        return real;
    long count = labs(strtol(asked, NULL, 10) % INT16_MAX);
    int host = hosts->rank > 0 ? (int)((hosts->rank - 1) * count / (hosts->size - 1)) : 0;
    MPI_Comm_split(real, host, hosts->rank, &pretended);
    MPI_Comm_free(&real);
    return pretended;
}

firn_status firn_mpi_hosts_survey(firn_mpi_hosts *hosts, firn_error *err)
{
    MPI_Comm_rank(MPI_COMM_WORLD, &hosts->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &hosts->size);
    FIRN_TRY(FIRN_ALLOCATE(hosts->lowest, hosts->size, err));
    FIRN_TRY(FIRN_ALLOCATE(hosts->names, hosts->size, err));

    char name[FIRN_MPI_NAME_CAPACITY] = "";
    gethostname(name, sizeof name - 1);
    MPI_Allgather(name, sizeof name, MPI_CHAR, hosts->names, sizeof name, MPI_CHAR, MPI_COMM_WORLD);
    int lowest = hosts->rank, count_here = 0;
    hosts->here = join_own_host(hosts);
    MPI_Comm_size(hosts->here, &count_here);
    MPI_Bcast(&lowest, 1, MPI_INT, 0, hosts->here);
    MPI_Allgather(&lowest, 1, MPI_INT, hosts->lowest, 1, MPI_INT, MPI_COMM_WORLD);

    hosts->shared = firn_mpi_hosts_share(hosts, shared_bytes(hosts));
    hosts->can_share = hosts->shared != NULL;
    if (hosts->shared && firn_team_test_word("messages")) {
        munmap(hosts->shared, shared_bytes(hosts));
        hosts->shared = NULL;
    }
    if (hosts->shared)
        hosts->shared->ranks[hosts->rank].process = getpid();
    hosts->single = hosts->shared && count_here == hosts->size;
    FIRN_TRY(form_group(hosts, 0, &hosts->groups[FIRN_ALL_RANKS], err));
    return form_group(hosts, hosts->size > 1 ? 1 : 0, &hosts->groups[FIRN_WORKERS], err);
}

static void free_communicator(MPI_Comm *communicator)
{
    if (*communicator != MPI_COMM_NULL)
        MPI_Comm_free(communicator);
}

void firn_mpi_hosts_release(firn_mpi_hosts *hosts)
{
    for (int group = 0; group < FIRN_RANK_GROUP_COUNT; group++) {
        free_communicator(&hosts->groups[group].roots);
        free(hosts->groups[group].places);
    }
    free_communicator(&hosts->here);
    if (hosts->shared)
        munmap(hosts->shared, shared_bytes(hosts));
    free(hosts->lowest);
    free(hosts->names);
}

/* ---- Barriers ---- */

static void wait_for_root(const firn_mpi_hosts *hosts, firn_rank_group group, int64_t *values)
{
    firn_host_state *shared = hosts->shared;
    firn_wakeup *released = &shared->barriers[group].released;
    uint32_t next = *released + 1;
    memcpy(shared->ranks[hosts->rank].values, values, sizeof shared->ranks->values);
    if (++shared->barriers[group].arrived == (uint32_t)hosts->groups[group].other_count)
        firn_wakeup_signal(&shared->ranks[hosts->groups[group].root].wakeup);
    firn_wait_for_count(released, released, next);
    memcpy(values, shared->barriers[group].values, sizeof shared->ranks->values);
}

static void wait_for_others(const firn_mpi_hosts *hosts, firn_rank_group group, int64_t *values)
{
    firn_host_state *shared = hosts->shared;
    firn_wait_for_count(&shared->ranks[hosts->rank].wakeup, &shared->barriers[group].arrived,
                        (uint32_t)hosts->groups[group].other_count);
    shared->barriers[group].arrived = 0;
    for (int rank = hosts->rank + 1; rank < hosts->size; rank++) {
        const firn_rank_state *state = firn_mpi_hosts_rank_state(hosts, rank);
        for (int i = 0; state && i < FIRN_BARRIER_VALUES; i++)
            values[i] = state->values[i] < values[i] ? state->values[i] : values[i];
    }
}

void firn_mpi_hosts_barrier(const firn_mpi_hosts *hosts, firn_rank_group group,
                            int64_t values[FIRN_BARRIER_VALUES])
{
    if (hosts->groups[group].root != hosts->rank) {
        wait_for_root(hosts, group, values);
        return;
    }
    bool has_others = hosts->groups[group].other_count > 0;
    if (has_others)
        wait_for_others(hosts, group, values);
    if (!hosts->single)
        find_least(hosts->groups[group].roots, values, FIRN_BARRIER_VALUES);
    if (has_others) {
        memcpy(hosts->shared->barriers[group].values, values, sizeof hosts->shared->ranks->values);
        firn_wakeup_signal(&hosts->shared->barriers[group].released);
    }
}

void firn_mpi_hosts_step(const firn_mpi_hosts *hosts, firn_rank_group group)
{
    const double awake_s = 200e-6; /* yielding would cost a time slice on a busy host */
    if (hosts->groups[group].other_count == 0)
        return;
    firn_wakeup *released = &hosts->shared->steps[group].released;
    uint32_t next = *released + 1;
    if (hosts->shared->steps[group].arrived++ == (uint32_t)hosts->groups[group].other_count) {
        hosts->shared->steps[group].arrived = 0;
        firn_wakeup_signal(released);
    }
    double end_s = firn_clock_seconds() + awake_s;
    while (*released != next && firn_clock_seconds() < end_s)
        continue;
    firn_wait_for_count(released, released, next);
}
