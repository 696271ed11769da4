/* A look at some images of each stack before a job starts: do they have the references' contrast,
 * and their grey scale? It reads a few thousand images at most, unless it finds a fault. */
#ifndef FIRN_JOB_FIRST_SURVEY_H
#define FIRN_JOB_FIRST_SURVEY_H

#include "engine/dataset.h"
#include "engine/model.h"
#include "job/input_maps.h"

typedef struct {
    bool other_grey_scale; /* the first iteration must be scored by correlation */
    bool normalised;       /* some images had to be */
} firn_survey_findings;

/* For the rank that has read the references, before they are filtered. Fails for stacks of the
 * opposite contrast; a job without references compares them with its largest stack. Notes another
 * grey scale. */
FIRN_NODISCARD firn_status firn_first_survey(const firn_settings *settings,
                                             const firn_dataset *data,
                                             const firn_model_shape *shape,
                                             const firn_input_maps *maps,
                                             firn_survey_findings *findings, firn_error *err);

/* Only compares the stacks with the largest. Of `data` it needs the particles, the images, the grid
 * and largest_shell_count. */
FIRN_NODISCARD firn_status firn_survey_stacks(const firn_dataset *data, firn_error *err);

#endif
