/* Sharpening the mean of two half maps (Rosenthal and Henderson 2003, J. Mol. Biol. 333, 721). */
#ifndef FIRN_TOOLS_POSTPROCESS_SHARPEN_H
#define FIRN_TOOLS_POSTPROCESS_SHARPEN_H

#include "tools/postprocess/job.h"

typedef struct {
    double b_angstrom2; /* as applied; 0 for none */
    double slope, intercept, correlation;
} firn_sharpening;

/* Multiplies the job's filter by the weights of the FSC, the B-factor and the low-pass filter, as
 * its settings ask. Makes the job's map with that, and appends the block guinier to its star. */
FIRN_NODISCARD firn_status firn_sharpen(firn_post_job *job, const double *fsc, firn_sharpening *out,
                                        firn_error *err);

#endif
