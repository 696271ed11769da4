/* The input files of a job, as its checkpoints record them, so that it never goes on from the work
 * of other inputs. */
#ifndef FIRN_JOB_CHECKPOINT_INPUTS_H
#define FIRN_JOB_CHECKPOINT_INPUTS_H

#include "base/file.h"
#include "job/settings/settings.h"
#include "methods/bodies/body.h"

typedef struct {
    char *path; /* as the job opened it */
    /* Stacks are too large to read twice, so their checksum is that of so many evenly spaced
     * samples. 0 for the other inputs, whose checksum covers them whole. */
    int sample_count;
    firn_digest digest; /* its length is negative until it is taken */
} firn_input_file;

/* Starts as {0}, and is released also after a failure. */
typedef struct {
    int count;
    firn_input_file *files;
} firn_input_files;

/* Copies the path. */
FIRN_NODISCARD firn_status firn_input_files_add(firn_input_files *inputs, const char *path,
                                                int sample_count, firn_digest digest,
                                                firn_error *err);

/* Without their digests. */
FIRN_NODISCARD firn_status firn_input_files_add_stacks(const firn_particles *particles,
                                                       firn_input_files *inputs, firn_error *err);

/* The table or the checkpoint that the job starts from, and its references, masks and stacks. A
 * resumed job is still that of the first run's inputs, which are otherwise NULL. */
FIRN_NODISCARD firn_status firn_input_files_list(const firn_settings *settings,
                                                 const firn_particles *particles,
                                                 const firn_bodies *bodies,
                                                 const firn_input_files *first,
                                                 firn_input_files *inputs, firn_error *err);

/* Takes the digests that are still to be taken. A file that has gone is left without one. */
FIRN_NODISCARD firn_status firn_input_files_digest(firn_input_files *inputs, firn_error *err);

/* Fails, naming them, if files differ from their digests. A missing one is left to the stage that
 * needs it. */
FIRN_NODISCARD firn_status firn_input_files_verify(const firn_input_files *inputs, bool only_stacks,
                                                   firn_error *err);

void firn_input_files_release(firn_input_files *inputs);

#endif
