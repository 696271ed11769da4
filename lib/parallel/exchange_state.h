/* What the files behind parallel/exchange.h share. */
#ifndef FIRN_PARALLEL_EXCHANGE_STATE_H
#define FIRN_PARALLEL_EXCHANGE_STATE_H

#include "parallel/exchange.h"
#include "parallel/hosts.h"

/* Sums travel in pieces of whole rows, of at most this many voxels. */
enum { FIRN_PIECE_VOXELS = 1 << 19, FIRN_PAGE_BYTES = 1 << 16 };

typedef enum {
    FIRN_ROUTE_NONE,     /* there is one worker */
    FIRN_ROUTE_MEMORY,   /* all workers share a host's */
    FIRN_ROUTE_MESSAGES, /* the team adds them */
    FIRN_ROUTE_LINK,     /* from device to device */
} firn_route;

struct firn_exchange {
    firn_device *device; /* also while it rests */
    firn_route route;

    /* A page with the barrier, and then two pieces for each worker, which it fills in turn. */
    firn_shared lanes;
    bool lanes_pinned;
    int turn;

    firn_sum *piece; /* for messages */

    firn_shared references; /* [slot] */
    size_t reference_bytes;

    double setup_s, mark_s;      /* this iteration's time for references */
    firn_worker_report *reports; /* [worker], and one more for the step's seconds */
};

/* Collective. */
FIRN_NODISCARD firn_status firn_exchange_reduce(firn_refinement *job, firn_error *err);

#endif
