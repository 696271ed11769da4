/* The page of a post-processing job, from the results in memory. */
#ifndef FIRN_REPORT_PAGE_POSTPROCESS_H
#define FIRN_REPORT_PAGE_POSTPROCESS_H

#include "io/mrc.h"
#include "report/job.h"

typedef struct {
    const char *name;
    double seconds;
} firn_stage_time;

/* All is borrowed for the call. What is NULL or empty is left off the page. */
typedef struct {
    const char *output_root; /* required: the page is report.html in its folder */
    int argument_count;
    char *const *arguments; /* with the program's name first */

    const firn_star *star;     /* as postprocess.star: the blocks general, fsc and guinier */
    firn_mrc map;              /* sharpened, or locally filtered */
    firn_mrc local_resolution; /* in Å, of the same box; 0 where there is none */
    firn_mrc mask;             /* also the voxels that the figures of local resolution count */

    const firn_stage_time *stages;
    int stage_count;

    bool running; /* otherwise the job has ended with the outcome */
    firn_status outcome;
    const char *message; /* of a failure or an abort */
} firn_postprocess_results;

/* Shows the warnings that this process has logged. A failure is one more warning. */
void firn_report_postprocess(const firn_postprocess_results *results);

/* Puts the star and the maps of the results into a job. */
FIRN_NODISCARD firn_status firn_job_take_postprocess(firn_job *job,
                                                     const firn_postprocess_results *results,
                                                     firn_error *err);

#endif
