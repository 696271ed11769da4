/* The thread that carries signs of life between the leader and each follower. Private to mpi/.
 *
 * It judges nothing: MPI may never return from a call once a peer has died. */
#ifndef FIRN_MPI_SIGNS_H
#define FIRN_MPI_SIGNS_H

#include <pthread.h>

#include "mpi/hosts.h"

#define FIRN_SIGN_INTERVAL_S 0.2

typedef enum {
    FIRN_SIGN_WAITING, /* for other ranks */
    FIRN_SIGN_IDLE,    /* outside the team's calls, yet without using a processor */
    FIRN_SIGN_WORKING,
    FIRN_SIGN_CLOSING, /* the last sign */
    FIRN_SIGN_ENDING,  /* a rank has reported a fault and is ending the job */
} firn_sign;

typedef struct {
    _Atomic firn_sign heard;
    atomic_bool fresh; /* set by each sign, for the reader to clear */
    int said;
    MPI_Request request;
} firn_peer;

typedef struct {
    _Atomic firn_sign own; /* what to send */
    atomic_bool closing;
    atomic_bool ending;       /* some rank is ending the job; set here too on hearing so */
    _Atomic double worked_s;  /* when MPI last let the thread do its round */
    firn_peer *peers;         /* [rank] */
    int first_peer, peer_end; /* the leader has all followers, and a follower the leader */
    MPI_Comm line;
    pthread_t thread;
    firn_bell bell;
} firn_signs;

/* Collective, and blocks in MPI. From here on, MPI needs the lock. *signs starts zeroed. */
FIRN_NODISCARD firn_status firn_signs_start(firn_signs *signs, const firn_mpi_hosts *hosts,
                                            firn_error *err);

/* Under the lock. Tells the peers to keep quiet. */
void firn_signs_announce_end(firn_signs *signs);

/* Collective. Returns when no sign is under way. The caller frees signs->peers. */
void firn_signs_stop(firn_signs *signs);

#endif
