/* A copy of stored images in one file on a fast local disk. Threads and processes may share it.
 *
 * Each image has a fixed place, and is put there with a checksum when it is first read. A place
 * that is empty, half written or damaged is a miss, so the file needs no index and no lock, and a
 * disk that fills up or fails costs only speed. A file's name holds a fingerprint of the images'
 * places in their stacks, and of the stacks' names, sizes and times, so a stale copy is not used.
 */
#ifndef FIRN_IO_IMAGES_SCRATCH_H
#define FIRN_IO_IMAGES_SCRATCH_H

#include "io/particles/particles.h"
#include "io/stack.h"

typedef struct firn_scratch firn_scratch;

typedef struct {
    const char *folder;     /* is made if it is missing */
    double keep_free_bytes; /* nothing is written that would leave less */
    bool keep;              /* fill the permanent copy of these images, and leave it behind */
    bool reuse;             /* use that copy if there is one */
    uint64_t job;           /* otherwise processes with this number share a temporary file */
} firn_scratch_options;

/* The caller closes *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_scratch_open(const firn_particles *particles,
                                             const firn_stack *stacks,
                                             const firn_scratch_options *options,
                                             firn_scratch **out, firn_error *err);

/* Once all its processes have opened it, unlinks a temporary file. The system then frees
 * it when they end, however they end. */
FIRN_NODISCARD firn_status firn_scratch_unlink(firn_scratch *scratch, firn_error *err);

void firn_scratch_close(firn_scratch *scratch); /* accepts NULL */

/* id is that of an original. False, with any content in stored, for a miss. */
bool firn_scratch_find(firn_scratch *scratch, int64_t id, void *stored, size_t bytes);

/* A temporary file takes only the images that are `needed`, because memory has no room for them. */
void firn_scratch_offer(firn_scratch *scratch, int64_t id, bool needed, const void *stored,
                        size_t bytes);

/* Of this process. Ranks may add theirs field by field. */
typedef struct {
    double written_bytes, found_bytes, refused_bytes;
} firn_scratch_usage;

firn_scratch_usage firn_scratch_measure(const firn_scratch *scratch);

#endif
