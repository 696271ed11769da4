/* Moving data between ranks that have passed a barrier and agree on its size. Private to mpi/.
 *
 * Broadcasts and sums pass piece by piece along a binary tree, so all its levels work at once and
 * terms are always added in the same order. MPI's own collectives do not serve: the blocking ones
 * would silence the watch, and Open MPI's others make a round trip for every 32 KiB. */
#ifndef FIRN_MPI_ROUTE_H
#define FIRN_MPI_ROUTE_H

#include "mpi/hosts.h"

enum { FIRN_ENVELOPE_TAG = 1, FIRN_PIECE_TAG = 2 };

typedef struct {
    const firn_mpi_hosts *hosts;
    size_t piece_bytes;
    double *terms; /* room for one piece */
} firn_route;

void firn_route_send(const firn_route *route, int to, const void *data, size_t bytes);
void firn_route_receive(const firn_route *route, int from, void *data, size_t bytes);

/* Collective. */
void firn_route_broadcast(const firn_route *route, int root, void *data, size_t bytes);

/* Collective over the ranks from first_rank on. The values are floats or doubles. The root gets the
 * sums in place, and the others are left with partial sums. */
void firn_route_reduce(const firn_route *route, int first_rank, int root, void *values,
                       size_t count, size_t item_bytes);

#endif
