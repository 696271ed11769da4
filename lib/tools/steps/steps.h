/* A job that is made of other programs' jobs, each in a folder of its own.
 *
 *     firn_step step = firn_step_begin(&steps, &refine, "Class2D");
 *     firn_step_input(&step, "--i", particles_path);
 *     firn_step_output(&step, "--o", "run");
 *     firn_step_flags(&step, "--K %d --ctf", class_count);
 *     FIRN_TRY(firn_step_run(&step, "run_data.star", err));
 *
 * A step runs in this process, through its program's own parser, so the command in its note.txt is
 * the one that ran. It leaves run.out, run.err and RELION's marker. A step whose command and inputs
 * are those of a finished one is not run again. Every rank makes the same calls. */
#ifndef FIRN_TOOLS_STEPS_STEPS_H
#define FIRN_TOOLS_STEPS_STEPS_H

#include <limits.h>

#include "base/earlier_files.h"
#include "base/text.h"
#include "tools/program/program.h"

typedef struct {
    const firn_command *command;
    const firn_program *program;
    size_t settings_bytes;
    bool has_team; /* it has an MPI twin; otherwise the leader runs it alone */
    bool resumes;  /* it has --resume */
} firn_step_program;

typedef struct {
    char text[PATH_MAX];
} firn_path;

/* The leader's note of a step that has begun. */
typedef struct {
    firn_phrase name;
    firn_text command;
    double seconds;
    bool has_ended;
    firn_status outcome;
} firn_step_record;

/* Starts as {0}, and is closed also after a failure. */
typedef struct firn_steps {
    const firn_common_args *common;
    const char *folder;
    /* The caller may set these. */
    bool hides_warnings; /* those of a step stay in its run.err */
    uint32_t images;     /* stands for the content of the stacks, which no command names */
    void (*announce)(void *context); /* called on the leader as a step starts to work */
    void *context;

    int count;
    firn_step_record *records;
    firn_earlier_files earlier;
} firn_steps;

/* Collective. `results` are the names of the job's own results, as for firn_earlier_files_find. Any
 * that exist are moved aside before the first step that has to work. */
FIRN_NODISCARD firn_status firn_steps_open(const firn_common_args *common, const char *folder,
                                           const char *results, firn_steps *steps, firn_error *err);

void firn_steps_close(firn_steps *steps);

/* Within the job's folder. */
FIRN_PRINTF(2, 3) firn_path firn_steps_path(const firn_steps *steps, const char *format, ...);

/* Collective. The ranks agree on the leader's status, and then get its bytes. */
FIRN_NODISCARD firn_status firn_steps_share(const firn_steps *steps, firn_status status, void *data,
                                            size_t bytes, firn_error *err);

typedef struct {
    const char *title, *doubt; /* as in firn_page_heading */
    firn_text results;         /* our own HTML */
    bool has_ended;
    firn_status outcome;
    const char *message; /* of a failure */
} firn_steps_page;

/* For the leader. Writes the job's report.html: its results, and the steps with their links, times
 * and commands. Frees the results. A failure is only a warning. */
void firn_steps_publish(const firn_steps *steps, firn_steps_page *page);

double firn_steps_seconds(const firn_steps *steps);

/* ---- One step ---- */

enum { FIRN_MOST_STEP_INPUTS = 4 };

typedef struct {
    firn_steps *steps;
    const firn_step_program *kind;
    firn_phrase name;
    firn_text words; /* each ends with a NUL */
    size_t counted;  /* the words from here on change no result; 0 until there are any */
    int input_count;
    size_t inputs[FIRN_MOST_STEP_INPUTS]; /* places in the words */
} firn_step;

/* The name is that of its folder. firn_step_run must follow. */
FIRN_PRINTF(3, 4)
firn_step firn_step_begin(firn_steps *steps, const firn_step_program *kind, const char *name, ...);

void firn_step_input(firn_step *step, const char *option, const char *path);
void firn_step_output(firn_step *step, const char *option, const char *name); /* in its folder */
FIRN_PRINTF(2, 3)
void firn_step_flags(firn_step *step, const char *format, ...); /* cut at spaces */

/* Hands on those of the job's own options that were given. The list ends with NULL. */
void firn_step_forward(firn_step *step, const char *const *names);

/* The same for options that change no result. These come last. */
void firn_step_forward_resources(firn_step *step, const char *const *names);

/* Collective. `result` names a file in the step's folder without which it is not finished. Releases
 * the step. */
FIRN_NODISCARD firn_status firn_step_run(firn_step *step, const char *result, firn_error *err);

#endif
