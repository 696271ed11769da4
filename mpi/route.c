#include "mpi/route.h"

#include "mpi/pieces.h"
#include "mpi/watch.h"

/* Within a host a small piece takes one copy, and waking each other beats yielding the core. */
static void complete(const firn_route *route, MPI_Request *request, int other, int bytes)
{
    firn_wakeup *wakeup = firn_mpi_hosts_wakeup(route->hosts, other);
    firn_wakeup_signal(wakeup);
    if (wakeup && bytes <= FIRN_SHARED_BUFFER_BYTES)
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

/* This rank's neighbours in a tree. */
typedef struct {
    int parent; /* -1 for the root */
    int children[2], child_count;
} branch;

static branch find_branch(const firn_mpi_hosts *hosts, int first_rank, int root)
{
    int count = hosts->size - first_rank, offset = root - first_rank;
    int place = (hosts->rank - root + count) % count;
    branch own = {.parent = place > 0 ? first_rank + ((place - 1) / 2 + offset) % count : -1};
    for (int child = 2 * place + 1; child <= 2 * place + 2 && child < count; child++)
        own.children[own.child_count++] = first_rank + (child + offset) % count;
    return own;
}

void firn_route_broadcast(const firn_route *route, int root, void *data, size_t bytes)
{
    branch own = find_branch(route->hosts, 0, root);
    for (firn_piece piece = firn_pieces(bytes, 1, route->piece_bytes); firn_piece_next(&piece);) {
        char *start = (char *)data + piece.offset_bytes;
        if (own.parent >= 0)
            firn_route_receive(route, own.parent, start, (size_t)piece.length);
        for (int i = 0; i < own.child_count; i++)
            firn_route_send(route, own.children[i], start, (size_t)piece.length);
    }
}

static void add(const void *restrict terms, void *restrict sums, int count, size_t item_bytes)
{
    if (item_bytes == sizeof(float))
        for (int i = 0; i < count; i++)
            ((float *)sums)[i] += ((const float *)terms)[i];
    else
        for (int i = 0; i < count; i++)
            ((double *)sums)[i] += ((const double *)terms)[i];
}

void firn_route_reduce(const firn_route *route, int first_rank, int root, void *values,
                       size_t count, size_t item_bytes)
{
    branch own = find_branch(route->hosts, first_rank, root);
    for (firn_piece piece = firn_pieces(count, item_bytes, route->piece_bytes);
         firn_piece_next(&piece);) {
        char *start = (char *)values + piece.offset_bytes;
        size_t bytes = (size_t)piece.length * item_bytes;
        for (int i = 0; i < own.child_count; i++) {
            firn_route_receive(route, own.children[i], route->terms, bytes);
            add(route->terms, start, piece.length, item_bytes);
        }
        if (own.parent >= 0)
            firn_route_send(route, own.parent, start, bytes);
    }
}
