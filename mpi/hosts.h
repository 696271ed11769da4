/* Which host each rank is on, and a barrier that sleeps. Private to mpi/.
 *
 * The ranks of a host wait for each other in shared memory, and only the lowest of them, the root,
 * goes on to wait for the other hosts over MPI. Without shared memory every rank does. */
#ifndef FIRN_MPI_HOSTS_H
#define FIRN_MPI_HOSTS_H

#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"
#include "mpi/waiting.h"

enum {
    FIRN_BARRIER_VALUES = 5,
    FIRN_SHARED_BUFFER_BYTES = 256 << 10,
    FIRN_MPI_NAME_CAPACITY = 128
};

typedef enum { FIRN_ALL_RANKS, FIRN_WORKERS, FIRN_RANK_GROUP_COUNT } firn_rank_group;

/* A rank's part of its host's shared memory. */
typedef struct {
    _Alignas(64) firn_wakeup wakeup; /* signalled by whoever has something for it */
    pid_t process;
    atomic_bool stopping; /* it has seen a request to stop */
    int64_t values[FIRN_BARRIER_VALUES];
    double buffers[2][FIRN_SHARED_BUFFER_BYTES / sizeof(double)];
} firn_rank_state;

typedef struct {
    struct {
        _Alignas(64) _Atomic uint32_t arrived;
        firn_wakeup released;
        int64_t values[FIRN_BARRIER_VALUES];
    } barriers[FIRN_RANK_GROUP_COUNT];
    struct {
        _Alignas(64) _Atomic uint32_t arrived;
        firn_wakeup released;
    } steps[FIRN_RANK_GROUP_COUNT];
    atomic_bool ending; /* a rank here is ending the job */
    firn_rank_state ranks[];
} firn_host_state;

/* A group of ranks, by the hosts that they are on. Without shared memory each counts as a host. */
typedef struct {
    MPI_Comm roots;        /* MPI_COMM_NULL for other ranks, and on a single host */
    int root, other_count; /* the group's lowest rank on this host, and the others here */
    int host_count;
    int *places; /* [rank]: that of its root in `roots`; -1 outside the group */
} firn_host_group;

typedef struct {
    int rank, size;
    int *lowest;                           /* [rank]: the lowest rank of its host */
    char (*names)[FIRN_MPI_NAME_CAPACITY]; /* [rank]: of its host */
    bool single;                           /* all ranks share one memory */
    MPI_Comm here;                         /* the ranks of this host */
    firn_host_state *shared;               /* NULL without shared memory */
    bool can_share;                        /* memory; tests may still leave `shared` NULL */
    firn_host_group groups[FIRN_RANK_GROUP_COUNT];
} firn_mpi_hosts;

/* Collective, and blocks in MPI. After a failure the job cannot go on. */
FIRN_NODISCARD firn_status firn_mpi_hosts_survey(firn_mpi_hosts *hosts, firn_error *err);

/* Collective. */
void firn_mpi_hosts_release(firn_mpi_hosts *hosts);

/* Each is NULL unless the rank shares memory with this one. */
firn_rank_state *firn_mpi_hosts_rank_state(const firn_mpi_hosts *hosts, int rank);
firn_wakeup *firn_mpi_hosts_wakeup(const firn_mpi_hosts *hosts, int rank);

/* On a single host, data that a rank puts in its buffer before a barrier of all ranks can be read
 * by the others until the next such barrier. This says which of a rank's two buffers to use. */
static inline int firn_mpi_hosts_next_buffer(const firn_mpi_hosts *hosts)
{
    return (int)(hosts->shared->barriers[FIRN_ALL_RANKS].released % 2);
}

/* Collective over the group; sleeps while it waits. Every rank gets the minimum of each value over
 * the ranks. */
void firn_mpi_hosts_barrier(const firn_mpi_hosts *hosts, firn_rank_group group,
                            int64_t values[FIRN_BARRIER_VALUES]);

/* Between the steps of a transfer: waits for the group's other ranks on this host, who are about to
 * come, and so stays awake at first. */
void firn_mpi_hosts_step(const firn_mpi_hosts *hosts, firn_rank_group group);

/* Collective. See share in parallel/team.h. */
void *firn_mpi_hosts_share(const firn_mpi_hosts *hosts, size_t bytes);

#endif
