/* A team of MPI ranks. A process has at most one, and uses it from the thread that opened it.
 *
 * Ranks first pass a barrier, sleeping while they wait and checking that they name the same
 * exchange and the same size, and only then move data, in bounded pieces and at full speed. Small
 * broadcasts and sums on a single host go through shared memory with that barrier. MPI sees only
 * host memory. A thread of each rank watches for ranks that die or freeze. */
#ifndef FIRN_MPI_MPI_TEAM_H
#define FIRN_MPI_MPI_TEAM_H

#include "mpi/options.h"
#include "parallel/team.h"

/* The value of --rank_timeout, or 0. It is found without parsing, because MPI starts first. */
double firn_mpi_find_timeout(int argc, char *const *argv);

/* Collective. A process that no launcher of this MPI started is a team of one, and skips MPI's slow
 * start. The caller closes *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_mpi_open(const firn_mpi_options *options, firn_team **out,
                                         firn_error *err);

/* Collective: no rank returns before all have called it. Accepts NULL. */
void firn_mpi_close(firn_team *team);

#endif
