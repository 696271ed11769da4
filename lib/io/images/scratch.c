#include "io/images/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "io/particles/tilt_stacks.h"

struct firn_scratch {
    char *path;
    int descriptor;
    bool lasting;
    double keep_free_bytes;
    int64_t *offsets; /* [id] of originals: a checksum, and then the image */
    atomic_bool broken;
    _Atomic int64_t written_bytes, found_bytes, refused_bytes;
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

/* Four chains keep up with a fast disk. Never 0, which is what an empty place holds. */
static uint64_t checksum_of(uint64_t seed, const void *data, size_t bytes)
{
    uint64_t chains[4] = {seed, 1, 2, 3};
    for (size_t first = 0; first < bytes; first += sizeof chains) {
        uint64_t words[4] = {0};
        if (bytes - first >= sizeof words)
            memcpy(words, (const char *)data + first, sizeof words);
        else
            memcpy(words, (const char *)data + first, bytes - first);
        for (int i = 0; i < 4; i++)
            chains[i] = mix(chains[i], words[i]);
    }
    return mix(mix(mix(mix(bytes, chains[0]), chains[1]), chains[2]), chains[3]) | 1;
}

static firn_status mix_stack(const firn_stack *stack, uint64_t *hash, firn_error *err)
{
    struct stat info;
    char *full_path = realpath(stack->path, NULL);
    bool found = full_path && stat(full_path, &info) == 0;
    if (found) {
        *hash = checksum_of(*hash, full_path, strlen(full_path));
        *hash = mix(mix(mix(*hash, info.st_size), info.st_mtim.tv_sec), info.st_mtim.tv_nsec);
    } else {
        firn_error_set(err, "cannot reach '%s': %s", stack->path, strerror(errno));
    }
    free(full_path);
    return found ? FIRN_OK : FIRN_IO_ERROR;
}

/* In file order, so that reading the copy runs forwards too. */
static firn_status lay_out(const firn_particles *particles, const firn_stack *stacks,
                           int64_t *offsets, uint64_t *fingerprint, firn_error *err)
{
    int64_t end = 0;
    int32_t last_stack = -1;
    for (int64_t i = 0; i < particles->count; i++) {
        int64_t id = particles->file_order[i];
        if (particles->original[id] != id)
            continue;
        if (particles->stack[id] != last_stack)
            FIRN_TRY(mix_stack(&stacks[particles->stack[id]], fingerprint, err));
        last_stack = particles->stack[id];
        const firn_mrc_header *header = &stacks[last_stack].header;
        int count = firn_observation_count(particles, id);
        for (int k = 0; k < count; k++)
            *fingerprint =
                mix(*fingerprint, firn_observation_section(particles, id, k, header->sections));
        offsets[id] = end;
        end += (int64_t)sizeof(uint64_t) + count * header->section_bytes;
    }
    return FIRN_OK;
}

static firn_status open_file(firn_scratch *scratch, const firn_scratch_options *options,
                             uint64_t fingerprint, firn_error *err)
{
    FIRN_TRY(firn_folder_create(options->folder, err));
    FIRN_TRY(firn_format(&scratch->path, err, "%s/firn-%u-%016" PRIx64 ".images", options->folder,
                         (unsigned)getuid(), fingerprint));
    scratch->lasting = options->keep || (options->reuse && firn_file_exists(scratch->path));
    if (!scratch->lasting) {
        free(scratch->path);
        FIRN_TRY(firn_format(&scratch->path, err, "%s/firn-job-%016" PRIx64 ".images",
                             options->folder, mix(fingerprint, options->job)));
    }
    /* Others may write to the folder, so the file must be this user's own. */
    struct stat info;
    scratch->descriptor = open(scratch->path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (scratch->descriptor < 0 || fstat(scratch->descriptor, &info) != 0)
        return firn_fail(err, FIRN_IO_ERROR, "cannot open '%s': %s", scratch->path,
                         strerror(errno));
    if (!S_ISREG(info.st_mode) || info.st_uid != geteuid())
        return firn_fail(err, FIRN_IO_ERROR, "'%s' is not a plain file of this user",
                         scratch->path);
    (void)signal(SIGXFSZ, SIG_IGN); /* a limit on file size is just a full disk */
    return FIRN_OK;
}

firn_status firn_scratch_open(const firn_particles *particles, const firn_stack *stacks,
                              const firn_scratch_options *options, firn_scratch **out,
                              firn_error *err)
{
    firn_scratch *scratch = NULL;
    uint64_t fingerprint = 0;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(scratch, 1, err));
    scratch->descriptor = -1;
    scratch->keep_free_bytes = options->keep_free_bytes;
    firn_status status = FIRN_ALLOCATE(scratch->offsets, particles->count, err);
    if (status == FIRN_OK)
        status = lay_out(particles, stacks, scratch->offsets, &fingerprint, err);
    if (status == FIRN_OK)
        status = open_file(scratch, options, fingerprint, err);
    if (status == FIRN_OK)
        *out = scratch;
    else
        firn_scratch_close(scratch);
    return status;
}

firn_status firn_scratch_unlink(firn_scratch *scratch, firn_error *err)
{
    if (scratch->lasting || unlink(scratch->path) == 0 || errno == ENOENT)
        return FIRN_OK;
    return firn_fail(err, FIRN_IO_ERROR, "cannot remove '%s': %s", scratch->path, strerror(errno));
}

void firn_scratch_close(firn_scratch *scratch)
{
    if (!scratch)
        return;
    if (scratch->descriptor >= 0)
        close(scratch->descriptor);
    free(scratch->offsets);
    free(scratch->path);
    free(scratch);
}

bool firn_scratch_find(firn_scratch *scratch, int64_t id, void *stored, size_t bytes)
{
    uint64_t checksum = 0;
    int64_t offset = scratch->offsets[id];
    if (firn_read_at(scratch->descriptor, offset, &checksum, sizeof checksum) <= 0 || checksum == 0)
        return false;
    int64_t length =
        firn_read_at(scratch->descriptor, offset + (int64_t)sizeof checksum, stored, bytes);
    if (length != (int64_t)bytes || checksum != checksum_of(offset, stored, bytes))
        return false;
    scratch->found_bytes += length;
    return true;
}

static bool has_room(const firn_scratch *scratch, size_t bytes)
{
    struct statvfs disk;
    return fstatvfs(scratch->descriptor, &disk) == 0 &&
           (double)disk.f_bavail * (double)disk.f_frsize - (double)bytes >=
               scratch->keep_free_bytes;
}

void firn_scratch_offer(firn_scratch *scratch, int64_t id, bool needed, const void *stored,
                        size_t bytes)
{
    if (!needed && !scratch->lasting)
        return;
    if (scratch->broken || !has_room(scratch, bytes)) {
        scratch->refused_bytes += (int64_t)bytes;
        return;
    }
    uint64_t checksum = checksum_of(scratch->offsets[id], stored, bytes);
    struct iovec parts[] = {{&checksum, sizeof checksum}, {(void *)stored, bytes}};
    if (pwritev(scratch->descriptor, parts, 2, scratch->offsets[id]) ==
        (ssize_t)(sizeof checksum + bytes)) {
        scratch->written_bytes += (int64_t)bytes;
    } else {
        scratch->broken = true;
        scratch->refused_bytes += (int64_t)bytes;
    }
}

firn_scratch_usage firn_scratch_measure(const firn_scratch *scratch)
{
    return (firn_scratch_usage){(double)scratch->written_bytes, (double)scratch->found_bytes,
                                (double)scratch->refused_bytes};
}
