/* A team of MPI ranks. A process has at most one, and uses it from the thread that opened it.
 *
 * Ranks first meet, sleeping while they wait and checking that they name the same exchange and the
 * same size, and only then move data, in bounded pieces and at full speed. Small broadcasts and
 * sums on a single host go through shared memory with the meeting. MPI sees only host
 * memory. A thread of each rank watches for ranks that die or freeze. */
#ifndef FIRN_MPI_MPI_TEAM_H
#define FIRN_MPI_MPI_TEAM_H

#include "parallel/team.h"

typedef struct {
    /* The most that one MPI call moves; 0 for the default. Equal on all ranks. */
    size_t piece_bytes;
    /* How long a rank may give no sign of life; 0 for the default. */
    double timeout_s;
    /* Called, on any thread, by the rank that finds the team broken, just before it ends all ranks.
     * The status is FIRN_ABORTED if a request to stop took too long. May be NULL. */
    void (*on_broken)(firn_status status, const firn_error *err);
} firn_mpi_options;

/* The value of --rank_timeout, or 0. It is found without parsing, because MPI starts first. */
double firn_mpi_find_timeout(int argc, char *const *argv);

/* Collective. A process that no launcher of this MPI started is a team of one, and skips MPI's slow
 * start. The caller closes *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_mpi_open(const firn_mpi_options *options, firn_team **out,
                                         firn_error *err);

/* Collective: no rank returns before all have called it. Accepts NULL. */
void firn_mpi_close(firn_team *team);

#endif
