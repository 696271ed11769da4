/* Making an output root ready, and keeping other jobs out of it. */
#ifndef FIRN_BASE_OUTPUT_ROOT_H
#define FIRN_BASE_OUTPUT_ROOT_H

#include <stdbool.h>

#include "base/error.h"

/* A lock on a hidden file beside the outputs, which ends with the process. Starts as {0}. */
typedef struct {
    char *lock_path; /* NULL if nothing is held */
    int lock_file;
} firn_root_claim;

/* Creates the root's folder if it is missing, checks that it takes new files, and takes the lock.
 * If a live job holds that, fails and sets *busy. A file system without locks is accepted.
 *
 * NFS keeps the lock of a host that has died: version 4 until its lease ends, and version 3 until
 * the host is back. So the lock of an earlier run of the same scheduler job is taken over. */
FIRN_NODISCARD firn_status firn_root_claim_take(const char *root, firn_root_claim *claim,
                                                bool *busy, firn_error *err);

void firn_root_claim_release(firn_root_claim *claim);

#endif
