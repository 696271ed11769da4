#include "mpi/hosts.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "mpi/shared_file.h"

/* Seats go by rank, so those of other hosts stay empty, and take no memory. */
static size_t room_bytes(const firn_mpi_hosts *hosts)
{
    return sizeof(firn_room) + (size_t)hosts->size * sizeof(firn_rank_seat);
}

firn_rank_seat *firn_mpi_hosts_seat(const firn_mpi_hosts *hosts, int rank)
{
    bool is_here = hosts->room && hosts->lowest[rank] == hosts->lowest[hosts->rank];
    return is_here ? &hosts->room->seats[rank] : NULL;
}

firn_bell *firn_mpi_hosts_bell(const firn_mpi_hosts *hosts, int rank)
{
    firn_rank_seat *seat = firn_mpi_hosts_seat(hosts, rank);
    return seat ? &seat->bell : NULL;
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

static void form_circle(firn_mpi_hosts *hosts, firn_circle circle, int first_rank)
{
    int head = hosts->rank, count = 0;
    for (int rank = hosts->size - 1; rank >= first_rank; rank--) {
        if (rank == hosts->rank || firn_mpi_hosts_seat(hosts, rank)) {
            head = rank;
            count++;
        }
    }
    hosts->circles[circle].head = head;
    hosts->circles[circle].guest_count = count - 1;
    bool belongs = hosts->rank >= first_rank;
    hosts->circles[circle].heads = MPI_COMM_NULL;
    if (!hosts->single)
        MPI_Comm_split(MPI_COMM_WORLD, belongs && head == hosts->rank ? 0 : MPI_UNDEFINED,
                       hosts->rank, &hosts->circles[circle].heads);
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

    hosts->room = firn_mpi_hosts_share(hosts, room_bytes(hosts));
    if (hosts->room)
        hosts->room->seats[hosts->rank].process = getpid();
    hosts->single = hosts->room && count_here == hosts->size;
    form_circle(hosts, FIRN_ALL_RANKS, 0);
    form_circle(hosts, FIRN_WORKERS, hosts->size > 1 ? 1 : 0);
    return FIRN_OK;
}

static void free_communicator(MPI_Comm *communicator)
{
    if (*communicator != MPI_COMM_NULL)
        MPI_Comm_free(communicator);
}

void firn_mpi_hosts_release(firn_mpi_hosts *hosts)
{
    for (int circle = 0; circle < FIRN_CIRCLE_COUNT; circle++)
        free_communicator(&hosts->circles[circle].heads);
    free_communicator(&hosts->here);
    if (hosts->room)
        munmap(hosts->room, room_bytes(hosts));
    free(hosts->lowest);
    free(hosts->names);
}

/* ---- Meetings ---- */

static void attend(const firn_mpi_hosts *hosts, firn_circle circle, int64_t *values)
{
    firn_room *room = hosts->room;
    firn_bell *released = &room->meetings[circle].released;
    uint32_t next = *released + 1;
    memcpy(room->seats[hosts->rank].values, values, sizeof room->seats->values);
    if (++room->meetings[circle].arrived == (uint32_t)hosts->circles[circle].guest_count)
        firn_bell_ring(&room->seats[hosts->circles[circle].head].bell);
    firn_wait_for_count(released, released, next);
    memcpy(values, room->meetings[circle].values, sizeof room->seats->values);
}

static void await_guests(const firn_mpi_hosts *hosts, firn_circle circle, int64_t *values)
{
    firn_room *room = hosts->room;
    firn_wait_for_count(&room->seats[hosts->rank].bell, &room->meetings[circle].arrived,
                        (uint32_t)hosts->circles[circle].guest_count);
    room->meetings[circle].arrived = 0;
    for (int rank = hosts->rank + 1; rank < hosts->size; rank++) {
        const firn_rank_seat *seat = firn_mpi_hosts_seat(hosts, rank);
        for (int i = 0; seat && i < FIRN_MEETING_VALUES; i++)
            values[i] = seat->values[i] < values[i] ? seat->values[i] : values[i];
    }
}

void firn_mpi_hosts_meet(const firn_mpi_hosts *hosts, firn_circle circle,
                         int64_t values[FIRN_MEETING_VALUES])
{
    if (hosts->circles[circle].head != hosts->rank) {
        attend(hosts, circle, values);
        return;
    }
    bool has_guests = hosts->circles[circle].guest_count > 0;
    if (has_guests)
        await_guests(hosts, circle, values);
    if (!hosts->single)
        find_least(hosts->circles[circle].heads, values, FIRN_MEETING_VALUES);
    if (has_guests) {
        memcpy(hosts->room->meetings[circle].values, values, sizeof hosts->room->seats->values);
        firn_bell_ring(&hosts->room->meetings[circle].released);
    }
}
