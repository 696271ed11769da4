/* What all programs share around their work: the command line, the hand-over to RELION, the team,
 * threads, the lock on the output, the one error message, the pipeline's markers and the exit code.
 */
#ifndef FIRN_TOOLS_PROGRAM_PROGRAM_H
#define FIRN_TOOLS_PROGRAM_PROGRAM_H

#include "base/options.h"
#include "base/output_root.h"
#include "io/particles/particles.h"
#include "parallel/team.h"

/* Every program's settings start with this, in a field named common. */
typedef struct {
    const char *program_name; /* with "_mpi" if it has that */
    int argc;
    char *const *argv;
    const firn_parsed *parsed;
    firn_team *team;
    int thread_count; /* never 0 once the program runs, and OpenMP has been told */
    int verbosity;
    const char *pipeline_control;
    double rank_timeout_s; /* only checked here: the team needs it before the options are parsed */
} firn_common_args;

/* What a program does with its settings. All but `run` are optional. */
typedef struct {
    /* Collective. Every rank works, the leader too, and only the leader's log is printed. A rank
     * that fails must not leave the others waiting in a collective call; the ranks agree on the
     * status afterwards. Long work calls firn_pipeline_check_stop. */
    firn_status (*run)(void *settings, firn_error *err);

    /* Gives the name under which no second job may write, or NULL. By default that is --o. */
    const char *(*name_output)(const void *settings);
    bool output_is_folder; /* with or without the last slash */

    /* For a program whose files under that name vary with its options, so that an earlier job's
     * could pass for its own: their endings as for firn_earlier_files_find, or a function that
     * gives them or NULL. They are moved aside when the first new file is complete. */
    const char *results;
    const char *(*name_results)(const void *settings);
    bool results_replace_extension; /* the endings follow "out", if the name is "out.star" */

    /* A refinement, which may go on from a checkpoint, has these three steps of its own. It then
     * also checks the team and chooses its threads itself. Every rank calls them. */
    firn_status (*hand_over)(int argc, char *const *argv, firn_error *err);
    firn_status (*parse)(void *settings, bool *answered, firn_error *err);
    firn_status (*claim)(void *settings, firn_root_claim *claim, bool *busy, firn_error *err);
} firn_program;

/* The whole of main; gives the exit code. The command has the name without "_mpi", and the settings
 * are zeroed or preset. */
int firn_program_main(const firn_command *command, const firn_program *program, void *settings,
                      int argc, char *const *argv);

/* Collective over `team`. Runs a command line as a step of another program, which keeps the
 * signals, the markers and the report of a failure. That program must have no `results`. */
FIRN_NODISCARD firn_status firn_program_run_within(const firn_command *command,
                                                   const firn_program *program, void *settings,
                                                   int argc, char *const *argv, firn_team *team,
                                                   firn_error *err);

/* A combination of options that a program refuses. */
typedef struct {
    bool broken;
    const char *message;
} firn_rule;

/* Fails with the message of the first broken rule. The list ends with {0}. */
FIRN_NODISCARD firn_status firn_rules_check(const firn_rule *rules, firn_error *err);

/* Notes whether --cs and --amplitude_contrast were given, since zero is a value like any other. */
void firn_optics_options_resolve(const firn_common_args *common, firn_particles_options *options);

/* ---- The team. Each program links one of team_alone.c and team_mpi.c. ---- */

/* What follows the program's name: "" or "_mpi". */
extern const char firn_program_suffix[];

/* Collective. A team that breaks later is reported through firn_outcome_report. */
FIRN_NODISCARD firn_status firn_program_open_team(int argc, char *const *argv, firn_team **out,
                                                  firn_error *err);

void firn_program_close_team(firn_team *team); /* collective */

#endif
