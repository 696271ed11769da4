/* Reading the particles of a job, and checking them for what the engine needs. */
#ifndef FIRN_JOB_DATASET_H
#define FIRN_JOB_DATASET_H

#include "engine/dataset.h"
#include "job/settings/settings.h"

enum { FIRN_SMALLEST_BOX = 8 };

/* Gives the same set on every rank, with halves where they are asked for. The rank that `reports`
 * writes the list of skipped images. *data starts as {0}, and is closed also after a failure. */
FIRN_NODISCARD firn_status firn_dataset_open(const firn_settings *settings, bool reports,
                                             firn_dataset *data, firn_error *err);

#endif
