/* An MPI team that goes wrong, for programs that are linked with this file and with the linker's
 * --wrap. The environment variable FIRN_MPI_FAULT takes one of these:
 *
 *     broadcast, sum, volumes, message   flips a bit in the result of such transfers; with
 *                                        ":BYTES" appended, only of those at least that large
 *     unshared                           as if the host had no shared memory */
#include <stdlib.h>
#include <string.h>

#include "mpi/mpi_team.h"
#include "mpi/shared_file.h"

static firn_team sound;

static bool goes_wrong(const char *kind, size_t bytes)
{
    const char *fault = getenv("FIRN_MPI_FAULT");
    size_t length = strlen(kind);
    return fault && strncmp(fault, kind, length) == 0 &&
           (fault[length] != ':' || bytes >= strtoull(fault + length + 1, NULL, 10));
}

static void spoil(const char *transfer, void *data, size_t bytes)
{
    if (bytes > 0 && goes_wrong(transfer, bytes))
        ((unsigned char *)data)[bytes - 1] ^= 1;
}

static void broadcast(firn_team *team, int root, void *data, size_t bytes)
{
    sound.broadcast(team, root, data, bytes);
    if (team->rank != root)
        spoil("broadcast", data, bytes);
}

static void sum(firn_team *team, double *values, size_t count)
{
    sound.sum(team, values, count);
    spoil("sum", values, count * sizeof *values);
}

static void sum_to_worker(firn_team *team, int root, float *values, size_t count)
{
    sound.sum_to_worker(team, root, values, count);
    spoil("volumes", values, count * sizeof *values);
}

static int receive(firn_team *team, int from, void *data, size_t bytes)
{
    int sender = sound.receive(team, from, data, bytes);
    spoil("message", data, bytes);
    return sender;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker chooses these names */
__typeof__(firn_mpi_open) __real_firn_mpi_open, __wrap_firn_mpi_open;
__typeof__(firn_shared_file_map) __real_firn_shared_file_map, __wrap_firn_shared_file_map;

firn_status __wrap_firn_mpi_open(const firn_mpi_options *options, firn_team **out, firn_error *err)
{
    FIRN_TRY(__real_firn_mpi_open(options, out, err));
    firn_team *team = *out;
    sound = *team;
    team->broadcast = broadcast;
    team->sum = sum;
    team->sum_to_worker = sum_to_worker;
    team->receive = receive;
    return FIRN_OK;
}

void *__wrap_firn_shared_file_map(const firn_shared_file *file, size_t bytes)
{
    return goes_wrong("unshared", bytes) ? NULL : __real_firn_shared_file_map(file, bytes);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */
