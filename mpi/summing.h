/* Sums over ranks. Private to mpi/.
 *
 * A round of parts goes through five stages, a step apart:
 *
 *   1. each sender fills a shared buffer with its terms;
 *   2. the ranks of a host, but for one that calls MPI meanwhile, each add up a stretch of those;
 *   3. the sending hosts give each other a share of their totals to add up (all-to-all);
 *   4. the root's host gathers those shares;
 *   5. the root takes the total of its own host, and that of the others.
 *
 * So a host sends and receives each part at most once, however many hosts there are, and terms are
 * always added in the same order. A single host has no stages 3 and 4. MPI_Ireduce_scatter does not
 * serve for stage 3: Open MPI takes all of it through one rank. */
#ifndef FIRN_MPI_SUMMING_H
#define FIRN_MPI_SUMMING_H

#include "mpi/route.h"

/* Collective over the group. The values are floats or doubles. */
void firn_sum_in_parts(const firn_route *route, firn_rank_group group, const firn_sum_parts *parts,
                       size_t item_bytes);

/* Collective over the group. The root gets the sums in place, and the others keep their values.
 * Workers alone use their OpenMP threads for a large sum. */
void firn_sum_to_root(const firn_route *route, firn_rank_group group, int root, void *values,
                      size_t count, size_t item_bytes);

#endif
