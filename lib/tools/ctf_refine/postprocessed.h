/* The half maps, the mask and the FSC that a post-processing job names. */
#ifndef FIRN_TOOLS_CTF_REFINE_POSTPROCESSED_H
#define FIRN_TOOLS_CTF_REFINE_POSTPROCESSED_H

#include "io/mrc.h"

typedef struct {
    const char *star_path;
    const char *half_paths[2], *mask_path; /* each overrides the STAR file's unless it is NULL */
    double pixel_angstrom;                 /* 0 for that of the maps' header */
} firn_postprocessed_source;

typedef struct {
    firn_mrc halves[2];
    float *mask; /* NULL if none is named */
    double pixel_angstrom;
    double *fsc; /* corrected; box / 2 + 1 shells */
} firn_postprocessed;

/* *out starts as {0}, and is released also after a failure. */
FIRN_NODISCARD firn_status firn_postprocessed_read(const firn_postprocessed_source *source,
                                                   firn_postprocessed *out, firn_error *err);

void firn_postprocessed_release(firn_postprocessed *maps);

#endif
