/* The thread that carries heartbeats between the leader and each follower. Private to mpi/.
 *
 * It judges nothing: MPI may never return from a call once a peer has died. */
#ifndef FIRN_MPI_HEARTBEAT_H
#define FIRN_MPI_HEARTBEAT_H

#include <pthread.h>

#include "mpi/hosts.h"

#define FIRN_BEAT_INTERVAL_S 0.2

typedef enum {
    FIRN_BEAT_WAITING, /* for other ranks */
    FIRN_BEAT_IDLE,    /* outside the team's calls, yet without using a processor */
    FIRN_BEAT_WORKING,
    FIRN_BEAT_CLOSING, /* the last beat */
    FIRN_BEAT_ENDING,  /* a rank has reported a fault and is ending the job */
} firn_beat;

typedef struct {
    _Atomic firn_beat heard;
    atomic_bool fresh; /* set by each beat, for the reader to clear */
    int said;
    MPI_Request request;
} firn_peer;

typedef struct {
    _Atomic firn_beat own; /* what to send */
    atomic_bool closing;
    atomic_bool ending;       /* some rank is ending the job; set here too on hearing so */
    _Atomic double worked_s;  /* when MPI last let the thread do its round */
    firn_peer *peers;         /* [rank] */
    int first_peer, peer_end; /* the leader has all followers, and a follower the leader */
    MPI_Comm communicator;
    pthread_t thread;
    firn_wakeup wakeup;
} firn_heartbeat;

/* Collective, and blocks in MPI. From here on, MPI needs the lock. *heartbeat starts zeroed. */
FIRN_NODISCARD firn_status firn_heartbeat_start(firn_heartbeat *heartbeat,
                                                const firn_mpi_hosts *hosts, firn_error *err);

/* Under the lock. Tells the peers to keep quiet. */
void firn_heartbeat_announce_end(firn_heartbeat *heartbeat);

/* Collective. Returns when no beat is under way. The caller frees heartbeat->peers. */
void firn_heartbeat_stop(firn_heartbeat *heartbeat);

#endif
