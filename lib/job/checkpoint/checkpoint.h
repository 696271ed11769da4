/* A checkpoint, of firn or of RELION 3.1 to 5: an optimiser file and the files that it names.
 *
 * A job finds and opens one with choice.h, and takes its model with job/restore.h.
 * Every error names the file at fault. */
#ifndef FIRN_JOB_CHECKPOINT_CHECKPOINT_H
#define FIRN_JOB_CHECKPOINT_CHECKPOINT_H

#include "io/mrc.h"
#include "job/checkpoint/record.h"
#include "methods/gradient/descent.h"
#include "star/star.h"

/* One of a checkpoint's STAR files, and its block of general values. */
typedef struct {
    char *path;
    firn_star *star;
    firn_table *general;
} firn_checkpoint_file;

typedef struct firn_checkpoint {
    firn_record record; /* its options are those of the job, once the members are loaded */
    firn_checkpoint_file optimiser;
    int iteration, half_count;
    bool converged;

    /* These come with the members. */
    firn_checkpoint_file sampling, models[2];
    char *data_path;
    int class_count, box_px;
    bool planar;
    bool of_bodies; /* the classes are the bodies of a multi-body refinement */
} firn_checkpoint;

/* Reads the optimiser file alone. The caller owns *out, also after a failure. */
FIRN_NODISCARD firn_status firn_checkpoint_open(const char *path, firn_checkpoint **out,
                                                firn_error *err);

/* Reads the model and sampling files. With `verify` it makes sure that the checkpoint is complete:
 * by sizes and checksums if it is firn's, and otherwise by the lengths of its maps and tables. */
FIRN_NODISCARD firn_status firn_checkpoint_load(firn_checkpoint *checkpoint, bool verify,
                                                firn_error *err);

void firn_checkpoint_free(firn_checkpoint *checkpoint); /* accepts NULL */

/* For a loaded checkpoint. The caller frees *map, which is empty on failure. */
FIRN_NODISCARD firn_status firn_checkpoint_read_map(const firn_checkpoint *checkpoint, int half,
                                                    int class_index, firn_mrc *map,
                                                    firn_error *err);

/* For a loaded checkpoint: that of its first map. */
FIRN_NODISCARD firn_status firn_checkpoint_read_origin(const firn_checkpoint *checkpoint,
                                                       firn_map_origin *origin, firn_error *err);

/* For a loaded checkpoint of a gradient optimisation: all parts, as firn_moments_read takes them.
 */
FIRN_NODISCARD firn_status firn_checkpoint_read_moments(const firn_checkpoint *checkpoint,
                                                        int class_index, firn_volume_grid kind,
                                                        firn_moments *moments, firn_error *err);

/* Whether a job normalises its images. A continued one keeps to the grey scale that its maps have.
 */
bool firn_settings_normalise_images(const firn_settings *settings);

/* ---- Values ---- */

/* A general value of any numeric type, or `otherwise` if it is absent. */
double firn_checkpoint_number(const firn_checkpoint_file *file, const char *label,
                              double otherwise);

/* The block `stem`, or stem_N for an index from 0. Fails unless it has that many rows. */
FIRN_NODISCARD firn_status firn_checkpoint_block(const firn_checkpoint_file *file, const char *stem,
                                                 int index, int64_t row_count, firn_table **table,
                                                 firn_error *err);

/* The same for a model's block of all classes or bodies and, with an index, for that of one. Its
 * name is the prefix followed by "classes", "class_N", "bodies" or "body_N". */
FIRN_NODISCARD firn_status firn_checkpoint_class_block(const firn_checkpoint *checkpoint, int half,
                                                       const char *prefix, int index,
                                                       int64_t row_count, firn_table **table,
                                                       firn_error *err);

/* Why firn cannot continue a loaded checkpoint, as "a job on 3D subtomograms"; or NULL. */
const char *firn_checkpoint_foreign_kind(const firn_checkpoint *checkpoint);

/* Turns the labels of one of RELION's checkpoints into the options of its record. */
void firn_checkpoint_derive_options(firn_checkpoint *checkpoint);

#endif
