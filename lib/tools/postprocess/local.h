/* Local resolution: the corrected FSC within soft spheres on a cubic grid, and the map filtered by
 * each sphere's curve. */
#ifndef FIRN_TOOLS_POSTPROCESS_LOCAL_H
#define FIRN_TOOLS_POSTPROCESS_LOCAL_H

#include "tools/postprocess/job.h"

/* Collective. Takes a job that has read its input; the leader writes all of its outputs. Neither
 * ranks nor threads change the curves. */
FIRN_NODISCARD firn_status firn_post_local(firn_post_job *job, firn_team *team, firn_error *err);

#endif
