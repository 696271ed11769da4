/* --resume for a refinement that is handed to RELION, which has no such option and would start
 * over. Every rank calls this before MPI starts, and all arrive at the same line. */
#ifndef FIRN_JOB_CHECKPOINT_RELION_RESUME_H
#define FIRN_JOB_CHECKPOINT_RELION_RESUME_H

#include <limits.h>

#include "base/options.h"

typedef struct {
    int count;
    char **words;              /* borrows from argv and from the next field; the caller frees it */
    char checkpoint[PATH_MAX]; /* the optimiser file that --resume found, or "" */
} firn_relion_line;

/* The line for RELION. With --resume it continues from the newest complete checkpoint that RELION
 * has written for the same line, and fails rather than start over. *line starts as {0}. */
FIRN_NODISCARD firn_status firn_relion_line_make(const firn_parsed *parsed, int argc,
                                                 char *const *argv, firn_relion_line *line,
                                                 firn_error *err);

/* For one rank, before a job that does not resume. Moves the files of earlier jobs aside, and
 * notes under the root which line the checkpoints to come belong to. *busy is as for
 * firn_root_claim_take. */
FIRN_NODISCARD firn_status firn_relion_root_prepare(const firn_parsed *parsed, bool *busy,
                                                    firn_error *err);

#endif
