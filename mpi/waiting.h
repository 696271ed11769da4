/* Taking turns at MPI, and waiting for it without MPI's own spinning. Private to mpi/. */
#ifndef FIRN_MPI_WAITING_H
#define FIRN_MPI_WAITING_H

#include <mpi.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The team's thread and that of the signs share MPI under one recursive lock. MPI_THREAD_MULTIPLE
 * would do too, but libraries answer it by quietly dropping the transports that lack it, InfiniBand
 * among them. No call blocks while it holds the lock, so a rank that waits still shows signs of
 * life. */
void firn_mpi_lock(void);
bool firn_mpi_lock_within(double seconds); /* gives whether it has the lock */
void firn_mpi_unlock(void);
#define FIRN_MPI_LOCKED(call) (firn_mpi_lock(), (void)(call), firn_mpi_unlock())

/* Counts its rings. In shared memory it wakes other processes. */
typedef _Atomic uint32_t firn_bell;

void firn_bell_ring(firn_bell *bell); /* accepts NULL */

/* Sleeps until the count differs from `rings`, but for `seconds` at most. */
void firn_bell_sleep(firn_bell *bell, uint32_t rings, double seconds);

/* Sleeps until *counter, which another rank raises before it rings the bell, equals the value. */
void firn_wait_for_count(firn_bell *bell, const _Atomic uint32_t *counter, uint32_t value);

/* Waits asleep for a request. The bell, which may be NULL, ends a sleep early. If it is sure to
 * ring, the sleeps are long. For a receive, gives the sender. */
int firn_wait_asleep(MPI_Request *request, firn_bell *bell, bool sure_to_ring);

/* Waits for a transfer whose ranks have all arrived. It moves only while they are awake. */
void firn_wait_awake(MPI_Request *request);

#endif
