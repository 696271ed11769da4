/* The job of firn_ctf_refine, from its files to its files. */
#ifndef FIRN_TOOLS_CTF_REFINE_JOB_H
#define FIRN_TOOLS_CTF_REFINE_JOB_H

#include "methods/ctf/fit.h"
#include "tools/ctf_refine/postprocessed.h"
#include "tools/program/program.h"

typedef struct {
    firn_common_args common;
    const char *particles_path, *output_folder;
    firn_particles_options particles;
    bool skip_bad_images, allow_opposite_contrast;
    firn_postprocessed_source maps;
    int padding;
    const char *gpu; /* or NULL */
    firn_ctf_request request;
    /* These complete the request. */
    bool fit_defocus, search_only, no_prior, fit_bfactors, bfactors_by_micrograph;
    const char *fit_mode;
} firn_ctf_refine_job;

extern const firn_program firn_ctf_refine_program;

#endif
