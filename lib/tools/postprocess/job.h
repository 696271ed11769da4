/* A post-processing job, and the steps that its two kinds share. */
#ifndef FIRN_TOOLS_POSTPROCESS_JOB_H
#define FIRN_TOOLS_POSTPROCESS_JOB_H

#include "base/buffer.h"
#include "report/page/postprocess.h"
#include "tools/postprocess/curves.h"
#include "tools/postprocess/files.h"
#include "tools/postprocess/settings.h"

typedef enum {
    FIRN_POST_MAP,
    FIRN_POST_MASKED_MAP,
    FIRN_POST_AUTO_MASK,
    FIRN_POST_HALF1,
    FIRN_POST_HALF2,
    FIRN_POST_MASKED_HALF1,
    FIRN_POST_MASKED_HALF2,
    FIRN_POST_STAR,
    FIRN_POST_SET,
    FIRN_POST_FSC_XML,
    FIRN_POST_FSC_TEXT,
    FIRN_POST_FSC_PLOT,
    FIRN_POST_GUINIER_PLOT,
    FIRN_POST_LOGFILE,
    FIRN_POST_LOCAL_RESOLUTION,
    FIRN_POST_LOCAL_MAP,
    FIRN_POST_LOCAL_CURVES,
    FIRN_POST_HISTOGRAM_PLOT,
    FIRN_POST_HISTOGRAM_PDF,
    FIRN_POST_OUTPUT_COUNT,
} firn_post_output;

enum { FIRN_POST_MOST_STAGES = 8 };

/* Starts with the settings alone. Owns all that it points to but those. */
typedef struct {
    const firn_postprocess_settings *settings;
    char *half_paths[2];
    firn_star *set;        /* of --ios, or NULL */
    const char *mask_path; /* the given one or the one that is made; NULL without a mask */
    char *paths[FIRN_POST_OUTPUT_COUNT]; /* NULL for what this job does not write */

    firn_map_grid grid;
    firn_map_origin origin;
    float *halves[2], *mask; /* the mask may be NULL */
    firn_filter filter;      /* starts as the inverse of the MTF */
    unsigned seed;

    firn_pool pool;                /* for small arrays */
    firn_star *star;               /* as in ROOT.star; NULL for local resolution */
    float *map, *local_resolution; /* the results, once they are complete */
    firn_stage_time stages[FIRN_POST_MOST_STAGES];
    int stage_count;
    double stage_start_s;
} firn_post_job;

/* Works out the second half's path and those of the outputs. */
FIRN_NODISCARD firn_status firn_post_name_files(firn_post_job *job, firn_error *err);

/* Fails if an output would replace an input. */
FIRN_NODISCARD firn_status firn_post_check_outputs(const firn_post_job *job, firn_error *err);

/* Fills in the grid, the halves and the filter, and the mask if it is wanted. */
FIRN_NODISCARD firn_status firn_post_read(firn_post_job *job, bool wants_mask, firn_error *err);

/* Fails if the unmasked FSC shows that the halves are not two independent maps of one particle. */
FIRN_NODISCARD firn_status firn_post_check_halves(const firn_post_job *job, const double *fsc,
                                                  firn_error *err);

/* Records the time since the last stage, and checks for a request to stop. */
FIRN_NODISCARD firn_status firn_post_end_stage(firn_post_job *job, const char *name,
                                               firn_error *err);

/* The first shell with random phases for a resolution that an option names. */
FIRN_NODISCARD firn_status firn_post_random_shell(const firn_post_job *job, const char *option,
                                                  double angstrom, int *shell, firn_error *err);

/* Fails if that B-factor has made the filter too large for a map to hold. */
FIRN_NODISCARD firn_status firn_post_check_filter(const firn_post_job *job, double b_angstrom2,
                                                  firn_error *err);

/* The mean of the halves, which the caller frees. */
FIRN_NODISCARD firn_status firn_post_mean(const firn_post_job *job, float **mean, firn_error *err);

FIRN_NODISCARD firn_status firn_post_write_map(const firn_post_job *job, firn_post_output output,
                                               const float *values, firn_error *err);

/* A document that starts with the command. The caller owns *out. */
FIRN_NODISCARD firn_status firn_post_start_star(const firn_post_job *job, firn_star **out,
                                                firn_error *err);

void firn_post_release(firn_post_job *job);

#endif
