/* The names that a refinement writes under its output root, and what already has them. */
#ifndef FIRN_JOB_CHECKPOINT_ROOT_FILES_H
#define FIRN_JOB_CHECKPOINT_ROOT_FILES_H

#include "base/earlier_files.h"
#include "job/checkpoint/checkpoint.h"

/* Fails if an input, which may be given as N@file, has a name that a refinement under this root
 * may write to, or is a link to such a file. */
FIRN_NODISCARD firn_status firn_root_spare_input(const char *root, const char *input,
                                                 firn_error *err);

/* Lists what refinements of firn or RELION have left under a root, and is not the past of a job
 * that goes on from this checkpoint, which may be NULL. Release *list also after a failure. */
FIRN_NODISCARD firn_status firn_root_find_earlier(const char *root, const firn_checkpoint *from,
                                                  firn_earlier_files *list, firn_error *err);

/* For a job with no iteration left. If that list is of its checkpoint's own root, nothing would
 * take the place of the results there, so all stay. */
void firn_root_keep_own(firn_earlier_files *list);

/* The number in an ending such as "_it012_data.star", or -1. */
int firn_root_iteration_in(const char *ending);

#endif
