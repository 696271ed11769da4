/* Moving data between ranks that have passed a barrier and agree on its size. Private to mpi/.
 *
 * Within a host, data pass through shared buffers. Between hosts they pass through MPI's
 * collectives, which one rank of each host calls: its root (mpi/hosts.h). Those are the
 * non-blocking ones, since a blocking call would silence the heartbeat. A transfer goes in rounds
 * of bounded size, and its stages work on successive rounds at once. */
#ifndef FIRN_MPI_ROUTE_H
#define FIRN_MPI_ROUTE_H

#include "mpi/hosts.h"
#include "parallel/team.h"

enum { FIRN_ENVELOPE_TAG = 1, FIRN_PIECE_TAG = 2 };

/* A host's buffers, of one round each, in the order in which they lie. */
enum {
    FIRN_ARRIVAL_BUFFERS = 2, /* the total of the other hosts */
    FIRN_TOTAL_BUFFERS = 5,   /* this host's */
    FIRN_TERM_BUFFERS = 2,    /* for each of its ranks */
};

/* The most parts of a sum in one round. */
enum { FIRN_ROUND_PARTS = 16 };

typedef struct {
    const firn_mpi_hosts *hosts;
    size_t piece_bytes, buffer_bytes;
    firn_memory_span memory; /* the host's buffers */
    char *received;          /* this rank's own: what other hosts send it to add up */
    int *counts;             /* room for the arguments of the collectives under way */
} firn_route;

/* Collective, and may block in MPI. After a failure the job cannot go on. */
FIRN_NODISCARD firn_status firn_route_open(const firn_mpi_hosts *hosts, size_t piece_bytes,
                                           firn_route *route, firn_error *err);

void firn_route_close(firn_route *route);

/* The buffers of this host for a round, and of one of its ranks. */
char *firn_route_arrivals(const firn_route *route, int64_t round);
char *firn_route_totals(const firn_route *route, int64_t round);
char *firn_route_terms(const firn_route *route, int rank, int64_t round);

/* A host's total lies in a buffer for so many steps. */
static inline int firn_route_stage_count(const firn_route *route)
{
    return route->hosts->single ? 3 : FIRN_TOTAL_BUFFERS;
}

/* Waits for a collective between hosts. */
void firn_route_complete(MPI_Request *request);

void firn_route_send(const firn_route *route, int to, const void *data, size_t bytes);
void firn_route_receive(const firn_route *route, int from, void *data, size_t bytes);

/* Collective. */
void firn_route_broadcast(const firn_route *route, int root, void *data, size_t bytes);

/* Collective over the hosts' roots. Brings data from the host of the rank `root` to the others. */
void firn_route_between_hosts(const firn_route *route, int root, void *data, size_t bytes);

#endif
