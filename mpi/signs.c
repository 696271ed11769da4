#include "mpi/signs.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "parallel/team.h"

void firn_signs_announce_end(firn_signs *signs)
{
    static const int ending = FIRN_SIGN_ENDING;
    MPI_Comm_set_errhandler(signs->line, MPI_ERRORS_RETURN);
    for (int rank = signs->first_peer; rank < signs->peer_end; rank++) {
        int done = 0;
        MPI_Isend(&ending, 1, MPI_INT, rank, 0, signs->line, &signs->peers[rank].request);
        MPI_Test(&signs->peers[rank].request, &done, MPI_STATUS_IGNORE);
    }
}

/* Gives whether both sides have said their last. */
static bool send_signs(firn_signs *signs)
{
    bool finished = true;
    for (int rank = signs->first_peer; rank < signs->peer_end; rank++) {
        firn_peer *peer = &signs->peers[rank];
        int sent = 0;
        MPI_Test(&peer->request, &sent, MPI_STATUS_IGNORE);
        finished =
            finished && sent && peer->said == FIRN_SIGN_CLOSING && peer->heard == FIRN_SIGN_CLOSING;
        if (sent && peer->said != FIRN_SIGN_CLOSING) {
            peer->said = (int)(signs->closing ? FIRN_SIGN_CLOSING : signs->own);
            MPI_Isend(&peer->said, 1, MPI_INT, rank, 0, signs->line, &peer->request);
        }
    }
    return finished;
}

static void receive_signs(firn_signs *signs)
{
    /* One look may only fetch what the next one finds. */
    for (int misses = 0; misses < 3;) {
        int found = 0, sign = 0;
        MPI_Status status;
        MPI_Iprobe(MPI_ANY_SOURCE, 0, signs->line, &found, &status);
        misses = found ? 0 : misses + 1;
        if (!found)
            continue;
        MPI_Recv(&sign, 1, MPI_INT, status.MPI_SOURCE, 0, signs->line, MPI_STATUS_IGNORE);
        signs->peers[status.MPI_SOURCE].heard = (firn_sign)sign;
        signs->peers[status.MPI_SOURCE].fresh = true;
        if (sign == FIRN_SIGN_ENDING && !atomic_exchange(&signs->ending, true))
            firn_signs_announce_end(signs);
    }
}

static void *carry_signs(void *context)
{
    firn_signs *signs = context;
    for (bool finished = false; !finished;) {
        firn_bell_sleep(&signs->bell, 0, FIRN_SIGN_INTERVAL_S);
        firn_mpi_lock();
        receive_signs(signs);
        finished = send_signs(signs) && signs->closing;
        firn_mpi_unlock();
        signs->worked_s = firn_clock_seconds();
        if (signs->closing)
            firn_sleep(100e-6);
    }
    return NULL;
}

firn_status firn_signs_start(firn_signs *signs, const firn_mpi_hosts *hosts, firn_error *err)
{
    FIRN_TRY(FIRN_ALLOCATE(signs->peers, hosts->size, err));
    for (int rank = 0; rank < hosts->size; rank++)
        signs->peers[rank].request = MPI_REQUEST_NULL;
    signs->first_peer = hosts->rank == FIRN_LEADER ? 1 : 0;
    signs->peer_end = hosts->rank == FIRN_LEADER ? hosts->size : 1;
    MPI_Comm_dup(MPI_COMM_WORLD, &signs->line);
    signs->worked_s = firn_clock_seconds();
    int code = pthread_create(&signs->thread, NULL, carry_signs, signs);
    if (code != 0)
        return firn_fail(err, FIRN_NO_MEMORY, "cannot start a thread: %s", strerror(code));
    return FIRN_OK;
}

void firn_signs_stop(firn_signs *signs)
{
    signs->closing = true;
    firn_bell_ring(&signs->bell);
    pthread_join(signs->thread, NULL);
    MPI_Comm_free(&signs->line);
}
