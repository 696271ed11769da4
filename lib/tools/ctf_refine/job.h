/* The job of firn_ctf_refine, from its files to its files. */
#ifndef FIRN_TOOLS_CTF_REFINE_JOB_H
#define FIRN_TOOLS_CTF_REFINE_JOB_H

#include "methods/ctf/fit.h"
#include "tools/ctf_refine/postprocessed.h"

typedef struct {
    const char *particles_path, *output_folder;
    firn_particles_options particles;
    bool skip_bad_images, allow_opposite_contrast;
    firn_postprocessed_source maps;
    int padding;
    firn_ctf_request request;
} firn_ctf_refine_job;

/* Collective. */
FIRN_NODISCARD firn_status firn_ctf_refine_run(const firn_ctf_refine_job *job, firn_team *team,
                                               firn_error *err);

#endif
