/* Taking turns at MPI, and waiting for it without MPI's own spinning. Private to mpi/. */
#ifndef FIRN_MPI_WAITING_H
#define FIRN_MPI_WAITING_H

#include <mpi.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The team's thread and that of the heartbeat share MPI under one recursive lock. No call blocks
 * while it holds the lock, so a rank that waits still sends its heartbeat. That is what
 * MPI_THREAD_SERIALIZED is for. Libraries answer MPI_THREAD_MULTIPLE by quietly dropping the
 * transports that lack it, so it is asked only of those that ignore the lower level. */
void firn_mpi_lock(void);
bool firn_mpi_lock_within(double seconds); /* gives whether it has the lock */
void firn_mpi_unlock(void);
#define FIRN_MPI_LOCKED(call) (firn_mpi_lock(), (void)(call), firn_mpi_unlock())

/* A futex that counts its signals. In shared memory it wakes other processes. */
typedef _Atomic uint32_t firn_wakeup;

void firn_wakeup_signal(firn_wakeup *wakeup); /* accepts NULL */

/* Sleeps until the count differs from `seen`, but for `seconds` at most. */
void firn_wakeup_wait(firn_wakeup *wakeup, uint32_t seen, double seconds);

/* Sleeps until *counter, which another rank raises before it signals the wake-up, equals the value.
 */
void firn_wait_for_count(firn_wakeup *wakeup, const _Atomic uint32_t *counter, uint32_t value);

/* Waits asleep for a request. The wake-up, which may be NULL, ends a sleep early. If it is sure to
 * come, the sleeps are long. For a receive, gives the sender. */
int firn_wait_asleep(MPI_Request *request, firn_wakeup *wakeup, bool sure_to_wake);

/* Stays awake for a while, for a rank that is about to answer. In a job on many hosts a nap here
 * would keep the leader, and so all others, waiting. firn_wait_asleep must follow. */
void firn_wait_briefly(MPI_Request request);

/* Waits for a transfer whose ranks have all arrived. It moves only while they are awake. */
void firn_wait_awake(MPI_Request *request);

#endif
