#include "mpi/mpi_team.h"

#include <assert.h>
#include <inttypes.h>
#include <mpi.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/math.h"

enum {
    DEFAULT_PIECE_BYTES = 64 << 20,
    INLINE_BYTES = 1024, /* a message up to this size travels in its envelope */
    ENVELOPE_TAG = 1,
    PIECE_TAG = 2,
};

typedef struct {
    firn_team team;
    bool launched;    /* MPI is in use */
    MPI_Comm workers; /* MPI_COMM_NULL on a leader that has followers */
    size_t piece_bytes;
} mpi_team;

typedef struct {
    uint64_t bytes;
    unsigned char data[INLINE_BYTES];
} envelope;

/* MPI's error handlers take no context. */
static void (*on_broken)(const firn_error *err);

/* ---- Failure ---- */

static void name_this_rank(firn_error *err)
{
    char host[MPI_MAX_PROCESSOR_NAME] = "";
    int length = 0, rank = 0;
    MPI_Get_processor_name(host, &length);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    firn_error_context(err, "rank %d on %s", rank, host);
}

static void end_job(firn_error *err)
{
    name_this_rank(err);
    if (on_broken)
        on_broken(err);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void on_mpi_error(MPI_Comm *communicator, int *code, ...)
{
    (void)communicator;
    char reason[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    MPI_Error_string(*code, reason, &length);
    firn_error err;
    firn_error_set(&err, "MPI failed: %s", reason);
    end_job(&err);
}

static void check_sizes(const char *exchange, uint64_t one, uint64_t other)
{
    if (one == other)
        return;
    firn_error err;
    firn_error_set(&err,
                   "the ranks disagree on the size of %s: %" PRIu64 " and %" PRIu64
                   " bytes; check that all run the same firn on the same files",
                   exchange, one, other);
    end_job(&err);
}

/* ---- Waiting ---- */

/* MPI's own waits spin. Here a short wait stays awake, and a longer one sleeps for a quarter of the
 * time waited so far, which bounds both the added delay and the number of wake-ups.
 * For a receive, gives the sender. */
static int wait_asleep(MPI_Request *request)
{
    const double awake_s = 30e-6, longest_sleep_s = 1e-3;
    double start_s = firn_clock_seconds();
    for (;;) {
        /* The second look finds what the first one's progress has completed. */
        int done = 0;
        MPI_Status status;
        for (int look = 0; look < 2 && !done; look++)
            MPI_Test(request, &done, &status);
        if (done)
            return status.MPI_SOURCE;
        double waited_s = firn_clock_seconds() - start_s;
        if (waited_s > awake_s)
            firn_sleep(fmin(waited_s / 4, longest_sleep_s));
    }
}

/* Every rank gets the least of each value. */
static void find_least(MPI_Comm communicator, int64_t *values, int count)
{
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MIN, communicator, &request);
    wait_asleep(&request);
}

static void meet(MPI_Comm communicator, const char *exchange, size_t bytes)
{
    int64_t least[2] = {(int64_t)bytes, -(int64_t)bytes};
    find_least(communicator, least, 2);
    check_sizes(exchange, (uint64_t)least[0], (uint64_t)-least[1]);
}

/* ---- Collectives ---- */

/* The items in the next piece. */
static int piece_length(const firn_team *team, size_t remaining, size_t item_bytes)
{
    size_t most = ((const mpi_team *)team)->piece_bytes / item_bytes;
    return (int)(remaining < most ? remaining : most);
}

static void broadcast_pieces(const firn_team *team, int root, void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        int length = piece_length(team, bytes - done, 1);
        MPI_Bcast((char *)data + done, length, MPI_BYTE, root, MPI_COMM_WORLD);
        done += length;
    }
}

static void reduce_pieces(const firn_team *team, MPI_Comm communicator, int root, void *values,
                          size_t count, MPI_Datatype type)
{
    int rank = 0, item_bytes = 0;
    MPI_Comm_rank(communicator, &rank);
    MPI_Type_size(type, &item_bytes);
    for (size_t done = 0; done < count;) {
        int length = piece_length(team, count - done, item_bytes);
        void *piece = (char *)values + done * item_bytes;
        MPI_Reduce(rank == root ? MPI_IN_PLACE : piece, rank == root ? piece : NULL, length, type,
                   MPI_SUM, root, communicator);
        done += length;
    }
}

static firn_status agree(firn_team *team, const char *stage, firn_status status, firn_error *err)
{
    (void)stage;
    int64_t severity = status == FIRN_OK ? 2 : status == FIRN_ABORTED ? 1 : 0;
    int64_t first = severity * team->size + team->rank;
    find_least(MPI_COMM_WORLD, &first, 1);
    if (first / team->size == 2)
        return FIRN_OK;

    int speaker = (int)(first % team->size);
    if (team->rank == speaker && speaker != FIRN_LEADER && status != FIRN_ABORTED)
        name_this_rank(err);
    broadcast_pieces(team, speaker, &status, sizeof status);
    broadcast_pieces(team, speaker, err->message, sizeof err->message);
    return status;
}

static void broadcast(firn_team *team, int root, void *data, size_t bytes)
{
    meet(MPI_COMM_WORLD, "a broadcast", bytes);
    broadcast_pieces(team, root, data, bytes);
}

/* MPI does not promise that an all-reduce gives every rank the same bits. */
static void sum(firn_team *team, double *values, size_t count)
{
    meet(MPI_COMM_WORLD, "a sum", count * sizeof *values);
    reduce_pieces(team, MPI_COMM_WORLD, FIRN_LEADER, values, count, MPI_DOUBLE);
    broadcast_pieces(team, FIRN_LEADER, values, count * sizeof *values);
}

static void sum_to_worker(firn_team *team, int root, float *values, size_t count)
{
    if (firn_team_worker_count(team) == 1)
        return;
    MPI_Comm workers = ((mpi_team *)team)->workers;
    meet(workers, "a sum of volumes", count * sizeof *values);
    reduce_pieces(team, workers, root - firn_team_first_worker(team), values, count, MPI_FLOAT);
}

/* ---- Messages ---- */

static void send_message(firn_team *team, int to, const void *data, size_t bytes)
{
    envelope head = {.bytes = bytes};
    MPI_Request request;
    if (bytes <= INLINE_BYTES) {
        if (bytes > 0)
            memcpy(head.data, data, bytes);
        MPI_Isend(&head, (int)(offsetof(envelope, data) + bytes), MPI_BYTE, to, ENVELOPE_TAG,
                  MPI_COMM_WORLD, &request);
        wait_asleep(&request);
        return;
    }

    /* A synchronous send ends only when the receiver has arrived. */
    MPI_Issend(&head, offsetof(envelope, data), MPI_BYTE, to, ENVELOPE_TAG, MPI_COMM_WORLD,
               &request);
    wait_asleep(&request);
    for (size_t done = 0; done < bytes;) {
        int length = piece_length(team, bytes - done, 1);
        MPI_Send((const char *)data + done, length, MPI_BYTE, to, PIECE_TAG, MPI_COMM_WORLD);
        done += length;
    }
}

static int receive_message(firn_team *team, int from, void *data, size_t bytes)
{
    envelope head;
    MPI_Request request;
    MPI_Irecv(&head, sizeof head, MPI_BYTE, from == FIRN_ANY_RANK ? MPI_ANY_SOURCE : from,
              ENVELOPE_TAG, MPI_COMM_WORLD, &request);
    int sender = wait_asleep(&request);
    check_sizes("a message", head.bytes, bytes);
    if (bytes <= INLINE_BYTES) {
        if (bytes > 0)
            memcpy(data, head.data, bytes);
        return sender;
    }

    for (size_t done = 0; done < bytes;) {
        int length = piece_length(team, bytes - done, 1);
        MPI_Recv((char *)data + done, length, MPI_BYTE, sender, PIECE_TAG, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
        done += length;
    }
    return sender;
}

/* ---- Start and end ---- */

static bool has_launcher(void)
{
    return getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMIX_RANK") || getenv("PMI_RANK") ||
           getenv("SLURM_STEP_ID");
}

static firn_status join_ranks(mpi_team *self, firn_error *err)
{
    int level = 0;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level) != MPI_SUCCESS)
        return firn_fail(err, FIRN_IO_ERROR,
                         "MPI did not start: use the mpirun of the MPI that firn was built with");
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(on_mpi_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);

    firn_team *team = &self->team;
    *team = (firn_team){.agree = agree,
                        .broadcast = broadcast,
                        .sum = sum,
                        .sum_to_worker = sum_to_worker,
                        .send = send_message,
                        .receive = receive_message};
    MPI_Comm_rank(MPI_COMM_WORLD, &team->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &team->size);
    MPI_Comm_split(MPI_COMM_WORLD, firn_team_works(team) ? 0 : MPI_UNDEFINED, team->rank,
                   &self->workers);
    return FIRN_OK;
}

firn_status firn_mpi_open(const firn_mpi_options *options, firn_team **out, firn_error *err)
{
    *out = NULL;
    mpi_team *self = NULL;
    FIRN_TRY(FIRN_ALLOCATE(self, 1, err));
    assert(options->piece_bytes == 0 ||
           (options->piece_bytes >= sizeof(double) && options->piece_bytes <= INT32_MAX));
    self->team = firn_team_of_one();
    self->launched = has_launcher();
    self->piece_bytes = options->piece_bytes > 0 ? options->piece_bytes : DEFAULT_PIECE_BYTES;
    on_broken = options->on_broken;

    firn_status status = self->launched ? join_ranks(self, err) : FIRN_OK;
    if (status == FIRN_OK)
        *out = &self->team;
    else
        free(self);
    return status;
}

void firn_mpi_close(firn_team *team)
{
    mpi_team *self = (mpi_team *)team;
    if (self && self->launched) {
        meet(MPI_COMM_WORLD, "the last meeting", 0);
        if (self->workers != MPI_COMM_NULL)
            MPI_Comm_free(&self->workers);
        MPI_Finalize();
    }
    free(self);
}
