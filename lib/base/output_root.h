/* Making an output root ready, and keeping its files off those of other jobs and off the inputs. */
#ifndef FIRN_BASE_OUTPUT_ROOT_H
#define FIRN_BASE_OUTPUT_ROOT_H

#include <stdbool.h>

#include "base/earlier_files.h"

struct firn_checkpoint;

/* A lock on a hidden file beside the outputs, which ends with the process. Starts as {0}. */
typedef struct {
    char *lock_path; /* NULL if nothing is held */
    int lock_file;
} firn_root_claim;

/* Creates the root's folder if it is missing, checks that it takes new files, and takes the lock.
 * If a live job holds that, fails and sets *busy. A file system without locks is accepted. */
FIRN_NODISCARD firn_status firn_root_claim_take(const char *root, firn_root_claim *claim,
                                                bool *busy, firn_error *err);

void firn_root_claim_release(firn_root_claim *claim);

/* Fails if an input, which may be given as N@file, has a name that a refinement under this root
 * may write to, or is a link to such a file. */
FIRN_NODISCARD firn_status firn_root_spare_input(const char *root, const char *input,
                                                 firn_error *err);

/* Lists what refinements of firn or RELION have left under a root, and is not the past of a job
 * that goes on from this checkpoint, which may be NULL. Release *list also after a failure. */
FIRN_NODISCARD firn_status firn_root_find_earlier(const char *root,
                                                  const struct firn_checkpoint *from,
                                                  firn_earlier_files *list, firn_error *err);

/* The number in an ending such as "_it012_data.star", or -1. */
int firn_root_iteration_in(const char *ending);

#endif
