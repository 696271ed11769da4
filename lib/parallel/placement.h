/* Which GPUs each worker drives, from RELION's --gpu value. All functions are pure.
 *
 * The value is entry[:entry...], and an entry is id[,id...] or the word cpu. Worker k takes entry
 * k. The list repeats if there are more workers than entries; entries left over are dealt out
 * again. An id counts the devices that the worker sees. If the last entry is neither, the placement
 * is automatic: every worker may have any device that it sees, up to one for each thread.
 *
 * First each worker gets the device of its entry that has the fewest workers so far, those with
 * fewer choices choosing first. Then each listed device that is still idle goes to the worker that
 * lists it and has the fewest. An id that an entry repeats is opened that many times. */
#ifndef FIRN_PARALLEL_PLACEMENT_H
#define FIRN_PARALLEL_PLACEMENT_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* The most devices that one worker sees, or drives. */
enum { FIRN_MOST_DEVICES = 64 };

/* What a worker sees. Equal numbers mean the same host, or the same device. */
typedef struct {
    int host;
    int device_count;
    uint64_t identity[FIRN_MOST_DEVICES]; /* by id */
} firn_visible_gpus;

/* A worker without devices runs on the CPU. */
typedef struct {
    int device_count;
    int id[FIRN_MOST_DEVICES];
    int sharing_count[FIRN_MOST_DEVICES]; /* times that the job opens that device */
    int first_sharer;                     /* the lowest worker whose first device is this one's */
} firn_gpu_choice;

bool firn_placement_is_automatic(const char *value);

/* Says what is wrong with a value. The functions below need one that passes. */
FIRN_NODISCARD firn_status firn_placement_check(const char *value, firn_error *err);

/* A worker that does not needs no view, and so need not touch the driver. */
bool firn_placement_wants_gpu(const char *value, int worker);

/* Fills a choice for each view. A worker that wants a GPU sees at least one. Gives -1, or the first
 * worker whose own entry has an id that it does not see, and then that id in *unseen_id.
 *
 * Where a scheduler shows each of a host's workers a single device, and not all the same one, ids
 * count the host's devices, and each worker takes the one that it sees. */
int firn_placement_choose(const char *value, const firn_visible_gpus *views, int worker_count,
                          int thread_count, firn_gpu_choice *choices, int *unseen_id);

/* Which of a host's devices, counted in bus order, a scheduler has granted: bit i for device i, and
 * 0 if the text names none. Slurm's text is "0,2-3", and that of PBS has lines "host-gpu2", of
 * which only this host's count. */
uint64_t firn_placement_slurm_grant(const char *text);
uint64_t firn_placement_pbs_grant(const char *text, const char *host);

#endif
