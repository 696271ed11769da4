/* The files of the classification that a selection starts from. */
#ifndef FIRN_TOOLS_SELECT_CLASSIFICATION_H
#define FIRN_TOOLS_SELECT_CLASSIFICATION_H

#include "io/mrc.h"
#include "report/folder/files.h"
#include "star/star.h"
#include "tools/select/quality.h"

typedef struct {
    firn_job_path particles;
    firn_job_path stem; /* of the iteration's files; "" if the particles are of none */
    firn_star *model;   /* the rest is there once it has been opened */
    const firn_table *classes;
    int class_count, dimensions;
} firn_classification;

/* The path is any file of particles, another STAR file of their iteration, or a job's folder or
 * output root, which stand for its last iteration. Release *out also after a failure. */
FIRN_NODISCARD firn_status firn_classification_find(const char *path, firn_classification *out,
                                                    firn_error *err);

/* Reads the model. `purpose` is the option that needs it, for the message. */
FIRN_NODISCARD firn_status firn_classification_open(firn_classification *job, const char *purpose,
                                                    firn_error *err);

/* The caller frees the image or map, also after a failure. */
FIRN_NODISCARD firn_status firn_classification_read(const firn_classification *job, int class_index,
                                                    firn_mrc *out, firn_error *err);

/* Takes the classes' counts of particles, and fills in the rest. */
FIRN_NODISCARD firn_status firn_classification_judge(const firn_classification *job,
                                                     firn_class_quality *classes, firn_error *err);

void firn_classification_release(firn_classification *job);

#endif
