#include "mpi/route.h"

#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "mpi/pieces.h"
#include "mpi/watch.h"
#include "parallel/hosts.h"

/* ---- Buffers ---- */

enum { HOST_BUFFERS = FIRN_ARRIVAL_BUFFERS + FIRN_TOTAL_BUFFERS };

/* The number of this host's ranks before one. */
static int place_here(const firn_mpi_hosts *hosts, int rank)
{
    int place = 0;
    for (int other = hosts->lowest[hosts->rank]; other < rank; other++)
        place += firn_mpi_hosts_rank_state(hosts, other) != NULL;
    return place;
}

firn_status firn_route_open(const firn_mpi_hosts *hosts, size_t piece_bytes, firn_route *route,
                            firn_error *err)
{
    size_t buffer_bytes = (piece_bytes / FIRN_PAGE_BYTES + 2) * FIRN_PAGE_BYTES;
    size_t bytes =
        buffer_bytes * (HOST_BUFFERS + FIRN_TERM_BUFFERS * (size_t)place_here(hosts, hosts->size));
    char *memory = hosts->shared ? firn_mpi_hosts_share(hosts, bytes)
                                 : mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!memory || memory == MAP_FAILED)
        return firn_fail(err, FIRN_NO_MEMORY, "out of memory for the traffic between ranks");
    (void)madvise(memory, bytes, MADV_HUGEPAGE); /* small pages serve too */
    *route = (firn_route){.hosts = hosts,
                          .piece_bytes = piece_bytes,
                          .buffer_bytes = buffer_bytes,
                          .memory = {memory, bytes}};
    int64_t slack = (int64_t)sizeof(double) * FIRN_ROUND_PARTS * hosts->size;
    FIRN_TRY(FIRN_ALLOCATE(route->received, (int64_t)buffer_bytes + slack, err));
    return FIRN_ALLOCATE(route->counts, (int64_t)(8 * FIRN_ROUND_PARTS + 1) * hosts->size, err);
}

void firn_route_close(firn_route *route)
{
    munmap(route->memory.start, route->memory.bytes);
    free(route->received);
    free(route->counts);
}

static char *buffer_at(const firn_route *route, int64_t number)
{
    return route->memory.start + (size_t)number * route->buffer_bytes;
}

char *firn_route_arrivals(const firn_route *route, int64_t round)
{
    return buffer_at(route, round % FIRN_ARRIVAL_BUFFERS);
}

char *firn_route_totals(const firn_route *route, int64_t round)
{
    return buffer_at(route, FIRN_ARRIVAL_BUFFERS + round % firn_route_stage_count(route));
}

char *firn_route_terms(const firn_route *route, int rank, int64_t round)
{
    return buffer_at(route, HOST_BUFFERS +
                                (int64_t)place_here(route->hosts, rank) * FIRN_TERM_BUFFERS +
                                round % FIRN_TERM_BUFFERS);
}

/* ---- Messages ---- */

/* On a single host a small piece takes one copy, and waking each other beats yielding the core. */
static void complete(const firn_route *route, MPI_Request *request, int other, int bytes)
{
    firn_wakeup *wakeup = firn_mpi_hosts_wakeup(route->hosts, other);
    firn_wakeup_signal(wakeup);
    if (route->hosts->single && bytes <= FIRN_SHARED_BUFFER_BYTES)
        firn_wait_asleep(request, firn_mpi_hosts_wakeup(route->hosts, route->hosts->rank), false);
    else
        firn_wait_awake(request);
    firn_wakeup_signal(wakeup);
    firn_watch_set_waiting(true); /* counts as progress */
}

void firn_route_send(const firn_route *route, int to, const void *data, size_t bytes)
{
    for (firn_piece piece = firn_pieces(bytes, 1, route->piece_bytes); firn_piece_next(&piece);) {
        MPI_Request request;
        FIRN_MPI_LOCKED(MPI_Isend((const char *)data + piece.offset_bytes, piece.length, MPI_BYTE,
                                  to, FIRN_PIECE_TAG, MPI_COMM_WORLD, &request));
        complete(route, &request, to, piece.length);
    }
}

void firn_route_receive(const firn_route *route, int from, void *data, size_t bytes)
{
    for (firn_piece piece = firn_pieces(bytes, 1, route->piece_bytes); firn_piece_next(&piece);) {
        MPI_Request request;
        FIRN_MPI_LOCKED(MPI_Irecv((char *)data + piece.offset_bytes, piece.length, MPI_BYTE, from,
                                  FIRN_PIECE_TAG, MPI_COMM_WORLD, &request));
        complete(route, &request, from, piece.length);
    }
}

/* ---- Broadcasts ---- */

void firn_route_complete(MPI_Request *request)
{
    firn_wait_awake(request);
    firn_watch_set_waiting(true); /* counts as progress */
}

/* Each host gets a share from the root's, and passes it on to all. That takes the time of two
 * transfers for any number of hosts, where a tree takes one for each of its levels. */
static void scatter_and_share(const firn_route *route, int root_place, char *data, int bytes)
{
    const firn_host_group *group = &route->hosts->groups[FIRN_ALL_RANKS];
    int *counts = route->counts, *starts = counts + group->host_count;
    int own = group->places[route->hosts->rank];
    for (int place = 0; place < group->host_count; place++) {
        starts[place] = (int)((int64_t)bytes * place / group->host_count);
        counts[place] = (int)((int64_t)bytes * (place + 1) / group->host_count) - starts[place];
    }
    MPI_Request request;
    FIRN_MPI_LOCKED(MPI_Iscatterv(data, counts, starts, MPI_BYTE,
                                  own == root_place ? MPI_IN_PLACE : data + starts[own],
                                  counts[own], MPI_BYTE, root_place, group->roots, &request));
    firn_route_complete(&request);
    FIRN_MPI_LOCKED(MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, data, counts, starts,
                                    MPI_BYTE, group->roots, &request));
    firn_route_complete(&request);
}

void firn_route_between_hosts(const firn_route *route, int root, void *data, size_t bytes)
{
    const firn_host_group *group = &route->hosts->groups[FIRN_ALL_RANKS];
    for (firn_piece piece = firn_pieces(bytes, 1, route->piece_bytes); firn_piece_next(&piece);) {
        char *start = (char *)data + piece.offset_bytes;
        if (group->host_count > 2 && (size_t)piece.length > route->piece_bytes / 64) {
            scatter_and_share(route, group->places[root], start, piece.length);
        } else {
            MPI_Request request;
            FIRN_MPI_LOCKED(MPI_Ibcast(start, piece.length, MPI_BYTE, group->places[root],
                                       group->roots, &request));
            firn_route_complete(&request);
        }
    }
}

/* In one step the root fills a buffer, the one before it crosses to the other hosts, and the one
 * before that is read. A rank that is alone on its host needs no buffer. */
void firn_route_broadcast(const firn_route *route, int root, void *data, size_t bytes)
{
    const firn_mpi_hosts *hosts = route->hosts;
    const firn_host_group *group = &hosts->groups[FIRN_ALL_RANKS];
    size_t length = route->piece_bytes;
    int64_t rounds = (int64_t)((bytes + length - 1) / length), last_stage = hosts->single ? 1 : 2;
    bool is_alone = group->other_count == 0;
    for (int64_t step = 0; rounds > 0 && step < rounds + last_stage; step++) {
        for (int64_t stage = 0; stage <= last_stage; stage++) {
            int64_t round = step - stage;
            if (round < 0 || round >= rounds)
                continue;
            char *own = (char *)data + (size_t)round * length;
            char *shared = firn_route_totals(route, round);
            size_t count = round + 1 < rounds ? length : bytes - (size_t)round * length;
            if (stage == 0 && hosts->rank == root && !is_alone)
                memcpy(shared, own, count);
            if (stage == 1 && !hosts->single && hosts->rank == group->root)
                firn_route_between_hosts(route, root, is_alone ? own : shared, count);
            if (stage == last_stage && hosts->rank != root && !is_alone)
                memcpy(own, shared, count);
        }
        firn_mpi_hosts_step(hosts, FIRN_ALL_RANKS);
        firn_watch_set_waiting(true);
    }
}
