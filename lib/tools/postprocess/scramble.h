/* The half maps with random phases at high resolution, which show what a mask alone correlates.
 *
 * The phases are those that RELION draws on Linux from the same seed, and not the counter-based
 * ones of refinement. Another draw moves the B-factor of a small map by several square angstrom,
 * and a local resolution by shells; with this one, both programs report the same figures. */
#ifndef FIRN_TOOLS_POSTPROCESS_SCRAMBLE_H
#define FIRN_TOOLS_POSTPROCESS_SCRAMBLE_H

#include "tools/postprocess/job.h"

/* From a radius of first_shell on. The caller frees both maps, also after a failure. */
FIRN_NODISCARD firn_status firn_post_scramble(const firn_post_job *job, int first_shell,
                                              float *scrambled[2], firn_error *err);

#endif
