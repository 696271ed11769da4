/* Which GPU each worker gets from RELION's --gpu value. All functions are pure.
 *
 * The value is entry[:entry...], and an entry is id[,id...]. Worker k takes entry k, and the list
 * repeats if there are more workers than entries. A worker drives one device: that of its entry
 * which has the fewest workers on its host so far, workers with fewer choices choosing first. If
 * the last entry does not start with a digit, the placement is automatic: each host's workers are
 * spread evenly over its devices. */
#ifndef FIRN_REFINE_PLACEMENT_H
#define FIRN_REFINE_PLACEMENT_H

#include <stdbool.h>

#include "base/error.h"
#include "base/text.h"

/* Device ids are below this. */
enum { FIRN_DEVICE_ID_LIMIT = 256 };

/* The ranks that align particles, in order. Equal host numbers mean the same host. */
typedef struct {
    int count;
    const int *host;
} firn_workers;

typedef struct {
    int device;        /* the CUDA number on the worker's host */
    int sharing_count; /* workers on that device, this one included */
} firn_seat;

bool firn_placement_is_automatic(const char *value);

/* Says what is wrong with a value. The functions below need one that passes. */
FIRN_NODISCARD firn_status firn_placement_check(const char *value, firn_error *err);

/* device_count, at least 1, is that of the worker's host; only automatic placement looks at it. */
firn_seat firn_placement_seat(const char *value, firn_workers workers, int worker,
                              int device_count);

/* Appends the listed ids that no worker gets, as "1, 3". Gives their number. */
int firn_placement_list_idle(const char *value, firn_workers workers, firn_text *ids);

/* How many workers are on the host of this one, itself included. */
int firn_workers_on_host(firn_workers workers, int worker);

#endif
