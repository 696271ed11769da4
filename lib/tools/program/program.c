#include "tools/program/program.h"

#include <errno.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/earlier_files.h"
#include "base/file.h"
#include "base/log.h"
#include "base/output_root.h"
#include "base/pipeline.h"
#include "base/text.h"
#include "parallel/hosts.h"
#include "parallel/launch.h"
#include "tools/program/handover.h"
#include "tools/program/outcome.h"
#include "tools/program/team_check.h"

static int default_thread_count(const firn_team *team)
{
    int share = omp_get_max_threads() / firn_hosts_ranks_here(team);
    return share > 1 ? share : 1;
}

/* Some programs print their results. */
static firn_status check_output(firn_error *err)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return FIRN_OK;
    return firn_fail(err, FIRN_IO_ERROR, "cannot write to the standard output: %s",
                     strerror(errno));
}

/* Collective. */
static firn_status work(const firn_program *program, firn_common_args *common, firn_error *err)
{
    firn_team *team = common->team;
    FIRN_TRY(firn_team_check_quickly(team, err));
    if (common->thread_count == 0)
        common->thread_count = default_thread_count(team);
    omp_set_num_threads(common->thread_count);
    if (common->verbosity <= 0 && firn_team_leads(team))
        firn_log_set_level(FIRN_LOG_WARNINGS);

    firn_status status = program->run(common, err);
    return team->agree(team, "finishing", status == FIRN_OK ? check_output(err) : status, err);
}

static const char *name_output(const firn_program *program, const firn_common_args *common)
{
    if (program->name_output)
        return program->name_output(common);
    const char *given = firn_option_given_text(common->parsed, "o");
    const firn_option *row = common->parsed->command->options;
    while (!row->name || strcmp(row->name, "o") != 0)
        row++;
    return given ? given : row->default_text;
}

/* A job that fails its checks writes a page too, which is no result. */
static firn_status move_aside(void *earlier, const char *path, firn_error *err)
{
    if (firn_ends_with(path, ".html"))
        return FIRN_OK;
    FIRN_TRY(firn_earlier_files_move(earlier, err));
    firn_earlier_files_release(earlier);
    return FIRN_OK;
}

static firn_status find_earlier_results(const firn_program *program, const firn_common_args *common,
                                        char *root, firn_earlier_files *earlier, firn_error *err)
{
    const char *endings = program->name_results ? program->name_results(common) : program->results;
    if (!endings)
        return FIRN_OK;
    char *dot = strrchr(root + firn_path_folder_length(root), '.');
    if (dot && program->results_replace_extension)
        *dot = '\0';
    FIRN_TRY(firn_earlier_files_find(root, endings, earlier, err));
    for (int row = 0; row < FIRN_MAX_OPTIONS; row++)
        firn_earlier_files_keep(earlier, common->parsed->given[row]);
    firn_writer_before_commits(move_aside, earlier);
    return FIRN_OK;
}

/* Fails only if a live job holds the output. One that cannot be written is for the program to
 * report, since it knows the files. */
static firn_status claim_output(const firn_program *program, const firn_common_args *common,
                                firn_root_claim *claim, firn_earlier_files *earlier, bool *busy,
                                firn_error *err)
{
    const char *output = name_output(program, common);
    if (!output)
        return FIRN_OK;
    bool lacks_slash = program->output_is_folder && *output && !firn_ends_with(output, "/");
    char *root = NULL;
    FIRN_TRY(firn_format(&root, err, "%s%s", output, lacks_slash ? "/" : ""));
    firn_status status = firn_root_claim_take(root, claim, busy, err);
    if (status == FIRN_OK)
        status = find_earlier_results(program, common, root, earlier, err);
    free(root);
    return *busy ? status : FIRN_OK;
}

/* Collective. Takes the status of the hand-over. */
static firn_status parse(const firn_command *command, const firn_program *program,
                         firn_common_args *common, firn_parsed *parsed, bool *answered,
                         firn_error *err)
{
    if (program->parse)
        return program->parse(common, answered, err);
    FIRN_TRY(firn_options_parse(command, common->argc, common->argv, common, parsed, err));
    *answered = firn_options_answer(parsed);
    return FIRN_OK;
}

/* Every rank calls it. */
static firn_status claim(const firn_program *program, firn_common_args *common,
                         firn_root_claim *root, firn_earlier_files *earlier, bool *busy,
                         firn_error *err)
{
    if (program->claim)
        return program->claim(common, root, busy, err);
    return firn_team_leads(common->team) ? claim_output(program, common, root, earlier, busy, err)
                                         : FIRN_OK;
}

/* Collective. */
static firn_status run(const firn_program *program, firn_common_args *common, firn_error *err)
{
    return program->parse ? program->run(common, err) : work(program, common, err);
}

static void release(firn_common_args *common, firn_root_claim *root, firn_earlier_files *earlier)
{
    common->parsed = NULL;
    firn_writer_before_commits(NULL, NULL);
    firn_earlier_files_release(earlier);
    firn_root_claim_release(root);
}

firn_status firn_program_run_within(const firn_command *command, const firn_program *program,
                                    void *settings, int argc, char *const *argv, firn_team *team,
                                    firn_error *err)
{
    firn_common_args *common = settings;
    *common = (firn_common_args){
        .program_name = argv[0], .argc = argc, .argv = argv, .team = team, .verbosity = 1};
    firn_parsed parsed = {.command = command};
    firn_root_claim root = {0};
    firn_earlier_files earlier = {0};
    bool answered = false, is_busy = false;
    firn_status status = parse(command, program, common, &parsed, &answered, err);
    common->parsed = &parsed;
    if (status == FIRN_OK)
        status = claim(program, common, &root, &earlier, &is_busy, err);
    status = team->agree(team, "reading the command line", status, err);
    if (status == FIRN_OK)
        status = run(program, common, err);
    release(common, &root, &earlier);
    return status;
}

/* Collective. Takes the status of the hand-over, whose failure is reported here, once the ranks
 * know each other. */
static firn_status run_on(const firn_command *command, const firn_program *program,
                          firn_common_args *common, firn_status status, firn_error *err)
{
    firn_team *team = common->team;
    bool leads = firn_team_leads(team), answered = false, is_echo = false, is_busy = false;
    if (!leads)
        firn_log_set_level(FIRN_LOG_NOTHING);
    firn_parsed parsed = {.command = command};
    if (status == FIRN_OK)
        status = parse(command, program, common, &parsed, &answered, err);
    if (answered)
        return FIRN_OK;
    if (status == FIRN_OK)
        status = firn_launch_check(command->name, team, &is_echo, err);
    if (is_echo)
        return status;

    common->parsed = &parsed;
    firn_root_claim root = {0};
    firn_earlier_files earlier = {0};
    if (status == FIRN_OK)
        status = claim(program, common, &root, &earlier, &is_busy, err);
    if (leads && !is_busy)
        firn_pipeline_clear_markers();
    status = team->agree(team, "reading the command line", status, err);
    if (status == FIRN_OK) {
        firn_pipeline_mark_signals_at_once(team->size > 1);
        firn_stop_watchdog_start(firn_program_suffix[0] != '\0');
        status = run(program, common, err);
        firn_stop_watchdog_end();
        firn_pipeline_mark_signals_at_once(false);
    }
    release(common, &root, &earlier);
    if (is_busy) /* the markers belong to the other job */
        firn_outcome_print_failure(status, err);
    return leads && !is_busy ? firn_outcome_report(status, err) : status;
}

int firn_program_main(const firn_command *command, const firn_program *program, void *settings,
                      int argc, char *const *argv)
{
    static char name[64];
    snprintf(name, sizeof name, "%s%s", command->name, firn_program_suffix);
    firn_command named = *command;
    named.name = name;
    firn_common_args *common = settings;
    *common = (firn_common_args){.program_name = name, .argc = argc, .argv = argv, .verbosity = 1};

    firn_error err = {0}, team_err;
    firn_status status = program->hand_over ? program->hand_over(argc, argv, &err)
                                            : firn_hand_over_options(&named, argc, argv, &err);
    firn_pipeline_begin(firn_pipeline_find_control(argc, argv));
    firn_status opened = firn_program_open_team(argc, argv, &common->team, &team_err);
    if (opened != FIRN_OK)
        return firn_pipeline_exit_code(firn_outcome_report(opened, &team_err));
    status = run_on(&named, program, common, status, &err);
    firn_program_close_team(common->team);
    return firn_pipeline_exit_code(status);
}

firn_status firn_rules_check(const firn_rule *rules, firn_error *err)
{
    for (; rules->message; rules++)
        if (rules->broken)
            return firn_fail(err, FIRN_BAD_INPUT, "%s", rules->message);
    return FIRN_OK;
}

void firn_optics_options_resolve(const firn_common_args *common, firn_particles_options *options)
{
    options->has_spherical_aberration = firn_option_given(common->parsed, "cs");
    options->has_amplitude_contrast = firn_option_given(common->parsed, "amplitude_contrast");
}
