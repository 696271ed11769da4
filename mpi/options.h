/* How a team of MPI ranks moves data, and when it gives a rank up. */
#ifndef FIRN_MPI_OPTIONS_H
#define FIRN_MPI_OPTIONS_H

#include <stddef.h>

#include "base/error.h"

typedef struct {
    /* The most that one MPI call moves; 0 for the default. Equal on all ranks. */
    size_t piece_bytes;
    /* How long a rank may send no heartbeat; 0 for the default. */
    double timeout_s;
    /* Called, on any thread, by the rank that finds the team broken, just before it ends all ranks.
     * The status is FIRN_ABORTED if a request to stop took too long. May be NULL. */
    void (*on_broken)(firn_status status, const firn_error *err);
} firn_mpi_options;

#endif
