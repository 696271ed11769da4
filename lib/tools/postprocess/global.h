/* Post-processing with one FSC for the whole map. */
#ifndef FIRN_TOOLS_POSTPROCESS_GLOBAL_H
#define FIRN_TOOLS_POSTPROCESS_GLOBAL_H

#include "tools/postprocess/job.h"

/* Takes a job that has read its input, and writes all of its outputs. */
FIRN_NODISCARD firn_status firn_post_global(firn_post_job *job, firn_error *err);

#endif
