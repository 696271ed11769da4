#include "io/images/file_pool.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

enum { MOST_SLOTS = 512 };

/* File n may only use slot n modulo their number: stacks are read in order, so few collide. */
typedef struct {
    _Alignas(64) pthread_mutex_t lock;
    int32_t file;
    int descriptor; /* negative if the slot is empty */
    int users;
} slot;

struct firn_file_pool {
    int slot_count;
    slot slots[MOST_SLOTS];
};

firn_status firn_file_pool_create(firn_file_pool **out, firn_error *err)
{
    FIRN_TRY(FIRN_ALLOCATE_ALIGNED(*out, 1, err));
    firn_file_pool *pool = *out;
    struct rlimit limit;
    pool->slot_count = MOST_SLOTS;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur / 4 < MOST_SLOTS)
        pool->slot_count = limit.rlim_cur < 4 ? 1 : (int)(limit.rlim_cur / 4);
    for (int i = 0; i < pool->slot_count; i++)
        pool->slots[i] = (slot){.lock = PTHREAD_MUTEX_INITIALIZER, .descriptor = -1};
    return FIRN_OK;
}

static void empty(slot *place)
{
    if (place->descriptor >= 0)
        close(place->descriptor);
    place->descriptor = -1;
}

void firn_file_pool_free(firn_file_pool *pool)
{
    for (int i = 0; pool && i < pool->slot_count; i++)
        empty(&pool->slots[i]);
    free(pool);
}

/* The slot's descriptor of a file; negative if the slot is busy with another or opening fails. */
static int borrow(slot *place, int32_t file, const char *path)
{
    pthread_mutex_lock(&place->lock);
    if (place->users == 0 && (place->descriptor < 0 || place->file != file)) {
        empty(place);
        place->file = file;
        place->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    }
    int descriptor = place->file == file ? place->descriptor : -1;
    place->users += descriptor >= 0;
    pthread_mutex_unlock(&place->lock);
    return descriptor;
}

static void give_back(slot *place, bool worked)
{
    pthread_mutex_lock(&place->lock);
    if (--place->users == 0 && !worked)
        empty(place);
    pthread_mutex_unlock(&place->lock);
}

static firn_status read_alone(const char *path, int64_t offset, void *bytes, size_t size,
                              firn_error *err)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    int64_t length = descriptor < 0 ? -1 : firn_read_at(descriptor, offset, bytes, size);
    int cause = errno;
    if (descriptor >= 0)
        close(descriptor);
    if (length < 0)
        return firn_fail(err, FIRN_IO_ERROR, "cannot read '%s': %s", path, strerror(cause));
    if ((size_t)length < size)
        return firn_fail(err, FIRN_IO_ERROR,
                         "cannot read '%s': it now ends before byte %" PRId64
                         ", so it was truncated while in use",
                         path, offset + (int64_t)size);
    return FIRN_OK;
}

firn_status firn_file_pool_read(firn_file_pool *pool, int32_t file, const char *path,
                                int64_t offset, void *bytes, size_t size, firn_error *err)
{
    slot *place = &pool->slots[file % pool->slot_count];
    int descriptor = borrow(place, file, path);
    if (descriptor >= 0) {
        bool worked = firn_read_at(descriptor, offset, bytes, size) == (int64_t)size;
        give_back(place, worked);
        if (worked)
            return FIRN_OK;
    }
    firn_status status = read_alone(path, offset, bytes, size, err);
    for (int failures = 1; status != FIRN_OK && firn_read_may_recover(failures); failures++)
        status = read_alone(path, offset, bytes, size, err);
    return status;
}
