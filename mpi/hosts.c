#include "mpi/hosts.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "mpi/shared_file.h"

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

static void form_group(firn_mpi_hosts *hosts, firn_rank_group group, int first_rank)
{
    int root = hosts->rank, count = 0;
    for (int rank = hosts->size - 1; rank >= first_rank; rank--) {
        if (rank == hosts->rank || firn_mpi_hosts_rank_state(hosts, rank)) {
            root = rank;
            count++;
        }
    }
    hosts->groups[group].root = root;
    hosts->groups[group].other_count = count - 1;
    bool belongs = hosts->rank >= first_rank;
    hosts->groups[group].roots = MPI_COMM_NULL;
    if (!hosts->single)
        MPI_Comm_split(MPI_COMM_WORLD, belongs && root == hosts->rank ? 0 : MPI_UNDEFINED,
                       hosts->rank, &hosts->groups[group].roots);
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
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, hosts->rank, MPI_INFO_NULL,
                        &hosts->here);
    MPI_Comm_size(hosts->here, &count_here);
    MPI_Bcast(&lowest, 1, MPI_INT, 0, hosts->here);
    MPI_Allgather(&lowest, 1, MPI_INT, hosts->lowest, 1, MPI_INT, MPI_COMM_WORLD);

    hosts->shared = firn_mpi_hosts_share(hosts, shared_bytes(hosts));
    if (hosts->shared)
        hosts->shared->ranks[hosts->rank].process = getpid();
    hosts->single = hosts->shared && count_here == hosts->size;
    form_group(hosts, FIRN_ALL_RANKS, 0);
    form_group(hosts, FIRN_WORKERS, hosts->size > 1 ? 1 : 0);
    return FIRN_OK;
}

static void free_communicator(MPI_Comm *communicator)
{
    if (*communicator != MPI_COMM_NULL)
        MPI_Comm_free(communicator);
}

void firn_mpi_hosts_release(firn_mpi_hosts *hosts)
{
    for (int group = 0; group < FIRN_RANK_GROUP_COUNT; group++)
        free_communicator(&hosts->groups[group].roots);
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
