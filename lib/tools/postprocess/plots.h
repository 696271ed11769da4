/* The curves of a post-processing job, for people and for other programs. */
#ifndef FIRN_TOOLS_POSTPROCESS_PLOTS_H
#define FIRN_TOOLS_POSTPROCESS_PLOTS_H

#include "tools/postprocess/job.h"

/* The final FSC as the EMDB's XML, and as two columns of text. */
FIRN_NODISCARD firn_status firn_post_write_curve(const firn_post_job *job, const double *fsc,
                                                 firn_error *err);

/* The FSC and Guinier plots of the job's star, as EPS files and together as a PDF. */
FIRN_NODISCARD firn_status firn_post_write_plots(const firn_post_job *job, firn_error *err);

/* Of the local resolution where the mask is above 0.5, with its quartiles and bins in the log.
 * Without a mask it is of all voxels that have one, and goes only to the log. */
FIRN_NODISCARD firn_status firn_post_write_histogram(const firn_post_job *job, firn_error *err);

#endif
