/* ROOT_views.star, with the blocks of report/directions.h. */
#ifndef FIRN_JOB_OUTPUT_VIEWS_H
#define FIRN_JOB_OUTPUT_VIEWS_H

#include "engine/model.h"
#include "job/settings/settings.h"

/* Measures, logs and writes the verdict for a model that has converged, on the caller's OpenMP
 * threads. It must not cost the job its results, so a lack of memory is only a warning. */
FIRN_NODISCARD firn_status firn_output_write_views(const firn_settings *settings,
                                                   const firn_model *model, firn_error *err);

#endif
