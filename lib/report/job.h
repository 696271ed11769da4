/* What the page of a job shows. A running job fills this from memory, and report/folder/folder.h
 * from files. It starts as {0}. A figure that is not known is NAN, or 0 if it is a count. */
#ifndef FIRN_REPORT_JOB_H
#define FIRN_REPORT_JOB_H

#include <stdint.h>

#include "base/text.h"
#include "methods/states/findings.h"
#include "report/pictures/pictures.h"
#include "star/star.h"

typedef enum {
    FIRN_JOB_CLASSIFICATION, /* of unknown dimension */
    FIRN_JOB_CLASSES_2D,
    FIRN_JOB_CLASSES_3D,
    FIRN_JOB_REFINEMENT,
    FIRN_JOB_POSTPROCESS,
} firn_job_kind;

typedef enum {
    FIRN_JOB_RUNNING,
    FIRN_JOB_FINISHED,
    FIRN_JOB_FAILED,
    FIRN_JOB_ABORTED,
    FIRN_JOB_UNFINISHED, /* its files do not tell whether it still runs */
} firn_job_state;

typedef struct {
    double share, resolution_angstrom, accuracy_deg, accuracy_angstrom;
    double twist_deg, rise_angstrom;
    int alike_class; /* the number of a larger class that it is like, or 0 */
} firn_job_class;

typedef struct {
    int number;
    bool joined; /* the end of an auto-refinement */
    double resolution_angstrom, average_pmax;
    double log_likelihood, image_size_px;
    double accuracy_deg, accuracy_angstrom; /* the best of any class */
    double change_deg, change_angstrom, class_change;
    firn_job_class *classes; /* [class_count] */
    double *fsc;             /* [shell], and then that of each further body */
} firn_job_iteration;

enum { FIRN_JOB_MAX_STAGES = 32 };

typedef struct {
    firn_phrase name;
    double seconds;
} firn_job_stage;

typedef struct {
    firn_job_kind kind;
    firn_job_state state;
    firn_text name, program;
    firn_text commands; /* one a line, the first run's first */
    firn_text message;  /* of a failure or an abort */
    firn_text warnings; /* each starts a line with "WARNING: " */
    firn_job_stage stages[FIRN_JOB_MAX_STAGES];
    int stage_count;

    int box_px, class_count; /* set before the first iteration; see firn_job_set_class_count */
    double pixel_angstrom, diameter_angstrom;
    firn_phrase symmetry;
    bool helical, masked_fsc;
    bool of_bodies; /* the classes are the bodies of a multi-body refinement; fixed like their count
                     */
    int64_t particle_count;
    int last_iteration; /* 0 for a job that runs until it converges */

    firn_job_iteration *iterations; /* by rising number */
    int iteration_count;
    double *ssnr;                  /* [class][shell], of the last iteration */
    firn_class_pictures *pictures; /* [class] */
    int pictured_iteration;
    int base_class;           /* that the differences are from */
    firn_text particles_path; /* of the pictured iteration; empty until its classes are counted */
    firn_text mask_name;      /* as the job's files give it */
    firn_mask_pictures mask;
    int shown_px; /* the side of the window that holds the mask, if there is one */

    bool finds_states; /* it has --auto_classify, and these findings in its last iteration */
    firn_findings findings;

    firn_star *postprocess; /* its blocks general, fsc and guinier, and those of directions.h */
    firn_star *views;       /* the blocks of directions.h, for a refinement that has converged */
    firn_local_pictures local;

    /* For a program that draws its own results: its heading, and our own HTML. */
    const char *own_title, *own_doubt;
    firn_text own_results;
} firn_job;

static inline int firn_job_shell_count(const firn_job *job)
{
    return job->box_px / 2 + 1;
}

/* The number of an iteration's FSC curves. */
static inline int firn_job_fsc_count(const firn_job *job)
{
    return job->of_bodies ? job->class_count : 1;
}

/* NULL if there is none. */
static inline const firn_job_iteration *firn_job_latest(const firn_job *job)
{
    return job->iteration_count ? &job->iterations[job->iteration_count - 1] : NULL;
}

/* Adds an iteration to be filled in, after dropping any of that number or higher, and clears
 * job->ssnr. */
FIRN_NODISCARD firn_status firn_job_add_iteration(firn_job *job, int number,
                                                  firn_job_iteration **out, firn_error *err);

/* For a job whose classes come and go. A class has no share in the iterations before it came. */
FIRN_NODISCARD firn_status firn_job_set_class_count(firn_job *job, int count, firn_error *err);

/* Turns the placeholders of a filled-in iteration, such as 999, into NAN, and finds its accuracies.
 */
void firn_job_complete_iteration(const firn_job *job, firn_job_iteration *iteration);

/* Leaves empty pictures for each class. */
FIRN_NODISCARD firn_status firn_job_clear_pictures(firn_job *job, firn_error *err);

/* Has the classes drawn with a mask of the job's box from now on. */
FIRN_NODISCARD firn_status firn_job_take_mask(firn_job *job, const float *mask, firn_error *err);

/* The same from a file, which may be on another grid. */
FIRN_NODISCARD firn_status firn_job_read_mask(firn_job *job, const char *path, firn_error *err);

/* The part of a map of the job that its pictures show. */
firn_map_window firn_job_window(const firn_job *job, const float *values);

/* Takes a class's map, or its image in a 2D job. The second call follows after the last. */
FIRN_NODISCARD firn_status firn_job_draw_class(firn_job *job, int class_index, const float *values,
                                               firn_error *err);

FIRN_NODISCARD firn_status firn_job_finish_pictures(firn_job *job, firn_error *err);

/* Whether the particles are sorted among several classes. */
static inline bool firn_job_classifies(const firn_job *job)
{
    return job->class_count > 1 && job->kind != FIRN_JOB_REFINEMENT;
}

void firn_job_set_symmetry(firn_job *job, const char *name);

/* Adds to the stage of that name. */
void firn_job_add_time(firn_job *job, const char *stage, double seconds);

double firn_job_seconds(const firn_job *job); /* of all stages */

/* Adds a line, with the first word as the program. */
void firn_job_add_command(firn_job *job, int argument_count, char *const *arguments);

/* Gives the job the state and message of an outcome. */
void firn_job_end(firn_job *job, firn_status outcome, const char *message);

void firn_job_release(firn_job *job);

#endif
