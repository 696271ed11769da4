/* Stands in for NCCL, by FIRN_NCCL, where device memory is the host's: under the emulator. The
 * ranks add through the file nccl.shared in the working directory. FIRN_NCCL_FAULT makes a call
 * spin for ever, as NCCL's do on a network that they cannot cross:
 *
 *     start      ncclCommInitRank
 *     first      the first ncclReduce, in which NCCL connects from 2.22 on
 *     later      an ncclReduce after those of firn's check */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_RANKS = 4, MOST_VALUES = 1 << 20, CHECKS = 4, SYSTEM_ERROR = 2 };

typedef struct {
    char bytes[128];
} unique_id;

typedef struct {
    atomic_int arrivals;
    float values[MOST_RANKS][MOST_VALUES];
} meeting;

typedef struct {
    meeting *shared;
    int rank, count, barriers, calls;
} communicator;

/* NOLINTBEGIN(readability-identifier-naming): NCCL's names */
int ncclGetUniqueId(unique_id *id);
int ncclCommInitRank(communicator **out, int count, unique_id id, int rank);
int ncclReduce(const float *from, float *to, size_t count, int type, int operation, int root,
               communicator *c, void *stream);
int ncclCommGetAsyncError(communicator *c, int *code);
int ncclCommAbort(communicator *c);
const char *ncclGetErrorString(int code);
/* NOLINTEND(readability-identifier-naming) */

static const char path[] = "nccl.shared";

static void hang_if(const char *fault)
{
    const char *asked = getenv("FIRN_NCCL_FAULT");
    bool hangs = asked && strcmp(asked, fault) == 0;
    for (;;) {
        if (!hangs)
            return;
        usleep(1);
    }
}

static void meet(communicator *c)
{
    c->shared->arrivals++;
    for (c->barriers++; c->shared->arrivals < c->barriers * c->count;)
        usleep(200);
}

int ncclGetUniqueId(unique_id *id)
{
    *id = (unique_id){"stand-in"};
    unlink(path);
    return 0;
}

int ncclCommInitRank(communicator **out, int count, unique_id id, int rank)
{
    static communicator only;
    hang_if("start");
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0)
        return SYSTEM_ERROR;
    void *shared = ftruncate(file, sizeof(meeting)) == 0
                       ? mmap(NULL, sizeof(meeting), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                       : MAP_FAILED;
    close(file);
    only = (communicator){.shared = shared, .rank = rank, .count = count};
    *out = &only;
    bool is_sound = shared != MAP_FAILED && count <= MOST_RANKS && !strcmp(id.bytes, "stand-in");
    return is_sound ? 0 : SYSTEM_ERROR;
}

int ncclReduce(const float *from, float *to, size_t count, int type, int operation, int root,
               communicator *c, void *stream)
{
    (void)type, (void)operation, (void)stream;
    if (count > 0)
        hang_if(c->calls < CHECKS ? "first" : "later");
    c->calls++;
    if (count > MOST_VALUES)
        return SYSTEM_ERROR;
    if (count > 0)
        memcpy(c->shared->values[c->rank], from, count * sizeof *from);
    meet(c);
    for (size_t i = 0; c->rank == root && i < count; i++) {
        to[i] = 0;
        for (int rank = 0; rank < c->count; rank++)
            to[i] += c->shared->values[rank][i];
    }
    meet(c);
    return 0;
}

int ncclCommGetAsyncError(communicator *c, int *code)
{
    (void)c;
    return *code = 0;
}

int ncclCommAbort(communicator *c)
{
    return munmap(c->shared, sizeof(meeting));
}

const char *ncclGetErrorString(int code)
{
    return code == 0 ? "no error" : "the stand-in has failed";
}
