/* The images of a particle set: checked, converted to floats, normalised if they are not, and
 * cached in host memory. */
#ifndef FIRN_IO_IMAGES_IMAGES_H
#define FIRN_IO_IMAGES_IMAGES_H

#include "io/images/scratch.h"
#include "io/particles/particles.h"

typedef struct firn_images firn_images;

typedef struct {
    int thread_count;         /* for opening and firn_images_find_unusable */
    int64_t max_memory_bytes; /* this process's cache; negative for a share of the host's memory */
    int processes_on_host;    /* of this job, among which that share is divided */
    bool preread;             /* cache without limit */
    bool keep_grey_scale;     /* unnormalised images stay so */
} firn_images_options;

/* Checks that every stack exists and has the right box and length, and that every image lies in
 * its stack. Borrows particles until firn_images_close. *out is NULL on failure. */
FIRN_NODISCARD firn_status firn_images_open(const firn_particles *particles,
                                            const firn_images_options *options, firn_images **out,
                                            firn_error *err);

void firn_images_close(firn_images *images); /* accepts NULL */

/* Replaces this process's cache by one for so many processes, with the room of all of them. memory
 * has the size given here, starts as zeros, and is borrowed. No thread may be reading. */
size_t firn_images_shared_cache_bytes(const firn_images *images);
void firn_images_share_cache(firn_images *images, void *memory, int process_count);

/* From now on images come from a scratch file if they are there, and else are copied to it. No
 * thread may be reading. */
FIRN_NODISCARD firn_status firn_images_open_scratch(firn_images *images,
                                                    const firn_scratch_options *options,
                                                    firn_error *err);

firn_scratch *firn_images_scratch(const firn_images *images); /* NULL without one */

/* Fills image with the box^2 floats of a particle. Any thread may call it. At its first read an
 * image that is not finite, is constant or has an extreme outlier fails with FIRN_BAD_INPUT. The
 * image is cached while there is room, unless `kept` says that the caller holds on to it. */
FIRN_NODISCARD firn_status firn_images_read(firn_images *images, int64_t id, bool kept,
                                            float *image, firn_error *err);

/* The same for one observation of a tilt stack. firn_images_read and firn_images_read_float16 give
 * all of a particle's observations, one after another, which is faster. Tilt stacks are never
 * normalised. */
FIRN_NODISCARD firn_status firn_images_read_observation(firn_images *images, int64_t id, int k,
                                                        bool kept, float *image, firn_error *err);
FIRN_NODISCARD firn_status firn_images_read_observation_float16(firn_images *images, int64_t id,
                                                                int k, bool kept, uint16_t *image,
                                                                firn_error *err);

/* Changes that option. No thread may be reading. */
void firn_images_keep_grey_scale(firn_images *images);

/* Whether every stack holds 16-bit floats in this machine's byte order. If so, they can be read as
 * they are; one that is normalised as it is read is rounded again. */
bool firn_images_are_float16(const firn_images *images);
FIRN_NODISCARD firn_status firn_images_read_float16(firn_images *images, int64_t id, bool kept,
                                                    uint16_t *image, firn_error *err);

/* All ids, by stack and then by place in it: the order in which reading is fastest. Valid until
 * the images are closed. */
const int64_t *firn_images_file_order(const firn_images *images);

/* Reads every image, and sets unusable[id] for those that firn_images_read refuses. If there are
 * any, *count says how many and report lists the first of them, ready to be an error or a warning.
 * Fails only if reading does. unusable may be NULL. */
FIRN_NODISCARD firn_status firn_images_find_unusable(firn_images *images, bool *unusable,
                                                     int64_t *count, firn_error *report,
                                                     firn_error *err);

/* Returns the status of a read. If that failed for one bad image, the message then lists them all.
 */
FIRN_NODISCARD firn_status firn_images_explain(firn_images *images, firn_status status,
                                               firn_error *err);

/* Sums over the images that this process has read so far. Ranks may add theirs field by field. */
typedef struct {
    double count, unnormalised_count;
    double mean_sum, deviation_sum; /* of the unnormalised images' backgrounds */
} firn_backgrounds;

firn_backgrounds firn_images_backgrounds(firn_images *images);

/* Logs the one note on images that were normalised. If they kept their grey scale, it is a warning,
 * and only given with `warns`. */
void firn_images_report_backgrounds(const firn_images *images, const firn_backgrounds *sums,
                                    bool warns);

typedef struct {
    int64_t capacity_bytes, used_bytes;
    int64_t file_bytes;   /* read from stacks so far */
    int64_t stored_bytes; /* of all the distinct images */
} firn_images_usage;

firn_images_usage firn_images_measure(const firn_images *images);

#endif
