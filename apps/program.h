/* What the companion programs share around their work: the command line, the hand-over to RELION,
 * the team, threads, the lock on the output, the one error message, the pipeline's markers and the
 * exit code. */
#ifndef FIRN_APPS_PROGRAM_H
#define FIRN_APPS_PROGRAM_H

#include "base/options.h"
#include "parallel/team.h"

/* A program's arguments hold these in a field named common. */
typedef struct {
    int thread_count; /* never 0 once the program runs, and OpenMP has been told */
    const char *pipeline_control;
    double rank_timeout_s; /* only checked here: the team needs it before the options are parsed */
    bool output_is_folder; /* --o names one, with or without the last slash */
    /* Gives the name under which no second job may write, or NULL. Unless main sets this, that is
     * the value of --o, given or by default. */
    const char *(*name_output)(const void *args);
    /* For a program whose files under that name vary with its options, so that an earlier job's
     * could pass for its own. Gives their endings as for firn_earlier_files_find, or NULL. They are
     * moved aside when the first new file is complete. */
    const char *(*name_results)(const void *args);
    bool results_replace_extension; /* the endings follow "out", if the name is "out.star" */
} firn_common_args;

/* The last rows of a program's table. */
/* clang-format off */
#define FIRN_COMMON_OPTIONS(args)                                                                  \
    {.section = "Running"},                                                                        \
    {.name = "j", FIRN_INTEGER(args, common.thread_count), .unit = "threads",                      \
     .default_help = "the cores, shared among a host's ranks", .range = "[1, 4096]",               \
     .help = "Threads of each process"},                                                           \
    {.name = "pipeline_control", FIRN_PATH(args, common.pipeline_control), .unit = "folder/",      \
     .help = "Where RELION's pipeline looks for the exit marker, and leaves a request to abort"}

/* The same for a program with an MPI twin. */
#define FIRN_TEAM_OPTIONS(args)                                                                    \
    FIRN_COMMON_OPTIONS(args),                                                                     \
    {.name = "rank_timeout", FIRN_REAL(args, common.rank_timeout_s), .unit = "seconds",            \
     .default_text = "120", .range = "[1, inf)",                                                   \
     .help = "End the job if an MPI rank shows no sign of life for this long"}
/* clang-format on */

typedef struct {
    const firn_command *command; /* under the name without "_mpi" */
    void *args;                  /* zeroed or preset */
    firn_common_args *common;    /* inside args, unless the table has its own --j */
    /* Collective. Every rank works, the leader too, and only the leader's log is printed. A rank
     * that fails must not leave the others waiting in a collective call; the ranks agree on the
     * status afterwards. Long work calls firn_pipeline_check_stop. */
    firn_status (*run)(void *args, const firn_parsed *parsed, firn_team *team, firn_error *err);
} firn_program;

/* The whole of main; gives the exit code. */
int firn_program_main(const firn_program *program, int argc, char *const *argv);

#endif
