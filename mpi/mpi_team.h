/* A team of MPI ranks. A process has at most one, and uses it from the thread that opened it.
 *
 * Ranks first meet, sleeping while they wait and checking that they name the same size, and only
 * then move data, in bounded pieces and at full speed. */
#ifndef FIRN_MPI_MPI_TEAM_H
#define FIRN_MPI_MPI_TEAM_H

#include "refine/team.h"

typedef struct {
    /* The most that one MPI call moves; 0 for the default. Equal on all ranks. */
    size_t piece_bytes;
    /* Called by a rank that finds the team broken, just before it ends all ranks. May be NULL. */
    void (*on_broken)(const firn_error *err);
} firn_mpi_options;

/* Collective. A process that no launcher started is a team of one, and skips MPI's slow start.
 * The caller closes *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_mpi_open(const firn_mpi_options *options, firn_team **out,
                                         firn_error *err);

/* Collective: no rank returns before all have called it. Accepts NULL. */
void firn_mpi_close(firn_team *team);

#endif
