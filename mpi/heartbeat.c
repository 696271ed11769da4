#include "mpi/heartbeat.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "parallel/team.h"

void firn_heartbeat_announce_end(firn_heartbeat *heartbeat)
{
    static const int ending = FIRN_BEAT_ENDING;
    MPI_Comm_set_errhandler(heartbeat->communicator, MPI_ERRORS_RETURN);
    for (int rank = heartbeat->first_peer; rank < heartbeat->peer_end; rank++) {
        int done = 0;
        MPI_Isend(&ending, 1, MPI_INT, rank, 0, heartbeat->communicator,
                  &heartbeat->peers[rank].request);
        MPI_Test(&heartbeat->peers[rank].request, &done, MPI_STATUS_IGNORE);
    }
}

/* Gives whether both sides have said their last. */
static bool send_beats(firn_heartbeat *heartbeat)
{
    bool finished = true;
    for (int rank = heartbeat->first_peer; rank < heartbeat->peer_end; rank++) {
        firn_peer *peer = &heartbeat->peers[rank];
        int sent = 0;
        MPI_Test(&peer->request, &sent, MPI_STATUS_IGNORE);
        finished =
            finished && sent && peer->said == FIRN_BEAT_CLOSING && peer->heard == FIRN_BEAT_CLOSING;
        if (sent && peer->said != FIRN_BEAT_CLOSING) {
            peer->said = (int)(heartbeat->closing ? FIRN_BEAT_CLOSING : heartbeat->own);
            MPI_Isend(&peer->said, 1, MPI_INT, rank, 0, heartbeat->communicator, &peer->request);
        }
    }
    return finished;
}

static void receive_beats(firn_heartbeat *heartbeat)
{
    /* One look may only fetch what the next one finds. */
    for (int misses = 0; misses < 3;) {
        int found = 0, beat = 0;
        MPI_Status status;
        MPI_Iprobe(MPI_ANY_SOURCE, 0, heartbeat->communicator, &found, &status);
        misses = found ? 0 : misses + 1;
        if (!found)
            continue;
        MPI_Recv(&beat, 1, MPI_INT, status.MPI_SOURCE, 0, heartbeat->communicator,
                 MPI_STATUS_IGNORE);
        heartbeat->peers[status.MPI_SOURCE].heard = (firn_beat)beat;
        heartbeat->peers[status.MPI_SOURCE].fresh = true;
        if (beat == FIRN_BEAT_ENDING && !atomic_exchange(&heartbeat->ending, true))
            firn_heartbeat_announce_end(heartbeat);
    }
}

static void *carry_beats(void *context)
{
    firn_heartbeat *heartbeat = context;
    for (bool finished = false; !finished;) {
        firn_wakeup_wait(&heartbeat->wakeup, 0, FIRN_BEAT_INTERVAL_S);
        firn_mpi_lock();
        receive_beats(heartbeat);
        finished = send_beats(heartbeat) && heartbeat->closing;
        firn_mpi_unlock();
        heartbeat->worked_s = firn_clock_seconds();
        if (heartbeat->closing)
            firn_sleep(100e-6);
    }
    return NULL;
}

firn_status firn_heartbeat_start(firn_heartbeat *heartbeat, const firn_mpi_hosts *hosts,
                                 firn_error *err)
{
    FIRN_TRY(FIRN_ALLOCATE(heartbeat->peers, hosts->size, err));
    for (int rank = 0; rank < hosts->size; rank++)
        heartbeat->peers[rank].request = MPI_REQUEST_NULL;
    heartbeat->first_peer = hosts->rank == FIRN_LEADER ? 1 : 0;
    heartbeat->peer_end = hosts->rank == FIRN_LEADER ? hosts->size : 1;
    MPI_Comm_dup(MPI_COMM_WORLD, &heartbeat->communicator);
    heartbeat->worked_s = firn_clock_seconds();
    int code = pthread_create(&heartbeat->thread, NULL, carry_beats, heartbeat);
    if (code != 0)
        return firn_fail(err, FIRN_NO_MEMORY, "cannot start a thread: %s", strerror(code));
    return FIRN_OK;
}

void firn_heartbeat_stop(firn_heartbeat *heartbeat)
{
    heartbeat->closing = true;
    firn_wakeup_signal(&heartbeat->wakeup);
    pthread_join(heartbeat->thread, NULL);
    MPI_Comm_free(&heartbeat->communicator);
}
