/* The two kinds of post-processing, and their larger steps. */
#ifndef FIRN_TOOLS_POSTPROCESS_STEPS_H
#define FIRN_TOOLS_POSTPROCESS_STEPS_H

#include "report/directions.h"
#include "tools/postprocess/job.h"

/* With one FSC for the whole map. Takes a job that has read its input, and writes all outputs. */
FIRN_NODISCARD firn_status firn_post_global(firn_post_job *job, firn_error *err);

/* Local resolution: the corrected FSC within soft spheres on a cubic grid, and the map filtered by
 * each sphere's curve. Collective; the leader writes. Neither ranks nor threads change the curves.
 */
FIRN_NODISCARD firn_status firn_post_local(firn_post_job *job, firn_team *team, firn_error *err);

/* Makes the job's mask from its halves, and logs how. */
FIRN_NODISCARD firn_status firn_post_make_auto_mask(firn_post_job *job, firn_error *err);

/* Does nothing for a mask that was given. */
FIRN_NODISCARD firn_status firn_post_write_auto_mask(const firn_post_job *job, firn_error *err);

/* If the half maps are those of a refinement whose STAR files lie beside them, fills in the
 * coverage of its poses and sets from_poses. */
FIRN_NODISCARD firn_status firn_post_read_views(const firn_post_job *job,
                                                firn_direction_findings *out, firn_error *err);

/* The half maps with random phases from a radius of first_shell on, which show what a mask alone
 * correlates. The caller frees both maps, also after a failure. */
FIRN_NODISCARD firn_status firn_post_randomise_phases(const firn_post_job *job, int first_shell,
                                                      float *randomised[2], firn_error *err);

typedef struct {
    double b_angstrom2; /* as applied; 0 for none */
    double slope, intercept, correlation;
} firn_sharpening;

/* Multiplies the job's filter by the weights of the FSC, the B-factor and the low-pass filter, as
 * its settings ask. Makes the job's map with that, and appends the block guinier to its star. */
FIRN_NODISCARD firn_status firn_sharpen(firn_post_job *job, const double *fsc, firn_sharpening *out,
                                        firn_error *err);

/* ---- The curves, for people and for other programs ---- */

/* The final FSC as the EMDB's XML, and as two columns of text. */
FIRN_NODISCARD firn_status firn_post_write_curve(const firn_post_job *job, const double *fsc,
                                                 firn_error *err);

/* The FSC and Guinier plots of the job's star, as EPS files and together as a PDF. */
FIRN_NODISCARD firn_status firn_post_write_plots(const firn_post_job *job, firn_error *err);

/* Of the local resolution where the mask is above 0.5, with its quartiles and bins in the log.
 * Without a mask it is of all voxels that have one, and goes only to the log. */
FIRN_NODISCARD firn_status firn_post_write_histogram(const firn_post_job *job, firn_error *err);

#endif
