/* Finding a job's files, and reading what is not a table. */
#ifndef FIRN_REPORT_FOLDER_FILES_H
#define FIRN_REPORT_FOLDER_FILES_H

#include <limits.h>

#include "report/job.h"

typedef struct {
    char text[PATH_MAX];
} firn_job_path;

/* The start and the ending joined, with ".gz" if only that exists. "" if neither does. */
firn_job_path firn_job_file(const char *start, const char *ending);

/* The file that a table names, looked for in the folder of `beside`. "" if it is not there. */
firn_job_path firn_job_named_file(const char *beside, const char *name);

/* The same for a map, or for an image as "3@stack", whose number stays in front. */
firn_job_path firn_job_named_image(const char *beside, const char *name);

/* A file named from the project's folder, which is here or above `beside`. "" if it is in none. */
firn_job_path firn_job_project_file(const char *beside, const char *name);

/* When a file was last written; 0 if it is absent. */
double firn_job_file_seconds(const char *path);

/* Ends with a slash if it names a folder. */
firn_job_path firn_job_path_with_slash(const char *path);

/* Takes "_data.star", "_model.star" or the like off a name, and says whether it was there. */
bool firn_cut_set_ending(char *name);

enum { FIRN_FINAL_SET = INT_MAX };

/* The files of an iteration, by what their names start with: "Class3D/job007/run_ct5_it012". */
typedef struct {
    char *stem;
    size_t root_length, family_length; /* of the stem: to "run_ct5", and to "run" */
    int number;                        /* or FIRN_FINAL_SET */
    double written_s;
} firn_saved_set;

typedef struct {
    firn_saved_set *sets;
    int count;
    /* If a whole folder was asked for: the root of its post-processing that was written last. */
    firn_job_path postprocess;
    double postprocess_written_s;
} firn_saved_sets;

/* The set's model, or that of its first half. */
firn_job_path firn_saved_set_model(const char *stem);

/* Those that lead to a set, or to the last of a root or of a folder whose name ends with a slash,
 * in their order. *list starts as {0}, and is released also after a failure. */
FIRN_NODISCARD firn_status firn_saved_sets_find(const char *path, firn_saved_sets *list,
                                                firn_error *err);

void firn_saved_sets_release(firn_saved_sets *list);

/* The stem itself if it has an optimiser file. A classification's results under fixed names have
 * none, so those give the stem of its last iteration. "" if there is no such set. */
FIRN_NODISCARD firn_status firn_saved_set_find_whole(const char *stem, firn_job_path *whole,
                                                     firn_error *err);

/* Adds their iterations and commands, after those of the runs that the first one continued. */
FIRN_NODISCARD firn_status firn_job_read_sets(const firn_saved_sets *list, firn_job *job,
                                              firn_error *err);

/* The comments at the top of an optimiser file or a postprocess.star. Both may stay empty. */
typedef struct {
    char program[96]; /* "RELION 5.0.1" */
    char arguments[8192];
} firn_heading;

firn_heading firn_heading_read(const char *path);
firn_heading firn_saved_set_heading(const firn_saved_set *set); /* of its optimiser file */

/* Gives the job its program and, unless that is there already, its command. */
void firn_job_add_heading(firn_job *job, const firn_heading *heading, const char *program_name);

/* From the pipeline's markers, run.out and run.err beside the root: the state, if they tell it, the
 * message, the warnings and the time of each stage. */
void firn_job_read_logs(const char *root, firn_job *job);

#endif
