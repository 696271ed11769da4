/* Where the ranks are, and how they meet. Private to mpi/.
 *
 * The ranks of a host meet in shared memory, where the last to arrive wakes the others, and only
 * the lowest of each host goes on to meet over MPI. Without shared memory every rank does. */
#ifndef FIRN_MPI_HOSTS_H
#define FIRN_MPI_HOSTS_H

#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"
#include "mpi/waiting.h"

enum { FIRN_MEETING_VALUES = 5, FIRN_TRAY_BYTES = 256 << 10, FIRN_MPI_NAME_CAPACITY = 128 };

typedef enum { FIRN_ALL_RANKS, FIRN_WORKERS, FIRN_CIRCLE_COUNT } firn_circle;

/* A rank's place in its host's shared memory. */
typedef struct {
    _Alignas(64) firn_bell bell; /* rung by whoever has something for it */
    pid_t process;
    atomic_bool stopping; /* it has seen a request to stop */
    int64_t values[FIRN_MEETING_VALUES];
    double trays[2][FIRN_TRAY_BYTES / sizeof(double)];
} firn_rank_seat;

typedef struct {
    struct {
        _Alignas(64) _Atomic uint32_t arrived;
        firn_bell released;
        int64_t values[FIRN_MEETING_VALUES];
    } meetings[FIRN_CIRCLE_COUNT];
    atomic_bool ending; /* a rank here is ending the job */
    firn_rank_seat seats[];
} firn_room;

typedef struct {
    int rank, size;
    int *lowest;                           /* [rank]: the lowest rank of its host */
    char (*names)[FIRN_MPI_NAME_CAPACITY]; /* [rank]: of its host */
    bool single;                           /* all ranks share the room */
    MPI_Comm here;                         /* the ranks of this host */
    firn_room *room;                       /* NULL without shared memory */
    struct {
        MPI_Comm heads;        /* MPI_COMM_NULL for other ranks, and on a single host */
        int head, guest_count; /* the circle's lowest rank in the room, and the others there */
    } circles[FIRN_CIRCLE_COUNT];
} firn_mpi_hosts;

/* Collective, and blocks in MPI. After a failure the job cannot go on. */
FIRN_NODISCARD firn_status firn_mpi_hosts_survey(firn_mpi_hosts *hosts, firn_error *err);

/* Collective. */
void firn_mpi_hosts_release(firn_mpi_hosts *hosts);

/* Each is NULL unless the rank shares this one's room. */
firn_rank_seat *firn_mpi_hosts_seat(const firn_mpi_hosts *hosts, int rank);
firn_bell *firn_mpi_hosts_bell(const firn_mpi_hosts *hosts, int rank);

/* On a single host, data that a rank puts on a tray before a meeting of all ranks can be read by
 * the others until they come to the next. This says which of a seat's two trays to use. */
static inline int firn_mpi_hosts_next_tray(const firn_mpi_hosts *hosts)
{
    return (int)(hosts->room->meetings[FIRN_ALL_RANKS].released % 2);
}

/* Collective over the circle; sleeps while it waits. Every rank gets the least of each value. */
void firn_mpi_hosts_meet(const firn_mpi_hosts *hosts, firn_circle circle,
                         int64_t values[FIRN_MEETING_VALUES]);

/* Collective. See share in parallel/team.h. */
void *firn_mpi_hosts_share(const firn_mpi_hosts *hosts, size_t bytes);

#endif
