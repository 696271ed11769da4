#include "apps/program.h"

#include <errno.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "apps/handover.h"
#include "apps/outcome.h"
#include "apps/program_team.h"
#include "apps/warden.h"
#include "base/earlier_files.h"
#include "base/file.h"
#include "base/log.h"
#include "base/output_root.h"
#include "base/pipeline.h"
#include "base/text.h"
#include "parallel/hosts.h"
#include "parallel/launch.h"
#include "tools/doctor/quick.h"

static int default_thread_count(const firn_team *team)
{
    int ranks_here = 0;
    for (int rank = 0; rank < team->size; rank++)
        ranks_here += firn_hosts_is_here(team, rank);
    int share = ranks_here > 1 ? omp_get_max_threads() / ranks_here : omp_get_max_threads();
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
static firn_status work(const firn_program *program, const firn_parsed *parsed, firn_team *team,
                        firn_error *err)
{
    FIRN_TRY(firn_doctor_check_quickly(team, err));
    if (program->common->thread_count == 0)
        program->common->thread_count = default_thread_count(team);
    omp_set_num_threads(program->common->thread_count);
    firn_pipeline_mark_signals_at_once(team->size > 1);
    firn_warden_start();
    firn_status status = program->run(program->args, parsed, team, err);
    firn_warden_stop();
    if (status == FIRN_OK)
        status = check_output(err);
    status = team->agree(team, "finishing", status, err);
    firn_pipeline_mark_signals_at_once(false);
    return status;
}

static const char *name_output(const firn_program *program, const firn_parsed *parsed)
{
    if (program->common->name_output)
        return program->common->name_output(program->args);
    const char *given = firn_option_given_text(parsed, "o");
    const firn_option *row = program->command->options;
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

static firn_status find_earlier_results(const firn_program *program, const firn_parsed *parsed,
                                        char *root, firn_earlier_files *earlier, firn_error *err)
{
    const firn_common_args *common = program->common;
    const char *endings = common->name_results ? common->name_results(program->args) : NULL;
    if (!endings)
        return FIRN_OK;
    char *dot = strrchr(root + firn_path_folder_length(root), '.');
    if (dot && common->results_replace_extension)
        *dot = '\0';
    FIRN_TRY(firn_earlier_files_find(root, endings, earlier, err));
    for (int row = 0; row < FIRN_MAX_OPTIONS; row++)
        firn_earlier_files_keep(earlier, parsed->given[row]);
    firn_writer_before_commits(move_aside, earlier);
    return FIRN_OK;
}

/* Fails only if a live job holds the output. One that cannot be written is for the program to
 * report, since it knows the files. */
static firn_status claim_output(const firn_program *program, const firn_parsed *parsed,
                                firn_root_claim *claim, firn_earlier_files *earlier, bool *busy,
                                firn_error *err)
{
    const char *output = name_output(program, parsed);
    if (!output)
        return FIRN_OK;
    bool lacks_slash = program->common->output_is_folder && *output && !firn_ends_with(output, "/");
    char *root = NULL;
    FIRN_TRY(firn_format(&root, err, "%s%s", output, lacks_slash ? "/" : ""));
    firn_status status = firn_root_claim_take(root, claim, busy, err);
    if (status == FIRN_OK)
        status = find_earlier_results(program, parsed, root, earlier, err);
    free(root);
    return *busy ? status : FIRN_OK;
}

/* Collective. Takes the status of the hand-over. */
static firn_status run_on(const firn_program *program, const firn_command *command, int argc,
                          char *const *argv, firn_team *team, firn_status status, firn_error *err)
{
    bool leads = firn_team_leads(team), is_echo = false, is_busy = false;
    if (!leads)
        firn_log_set_level(FIRN_LOG_NOTHING);
    firn_parsed parsed = {0};
    if (status == FIRN_OK)
        status = firn_options_parse(command, argc, argv, program->args, &parsed, err);
    if (status == FIRN_OK && firn_options_answer(&parsed))
        return FIRN_OK;
    if (status == FIRN_OK)
        status = firn_launch_check(command->name, team, &is_echo, err);
    if (is_echo)
        return status;
    firn_root_claim claim = {0};
    firn_earlier_files earlier = {0};
    if (status == FIRN_OK && leads)
        status = claim_output(program, &parsed, &claim, &earlier, &is_busy, err);
    if (leads && !is_busy)
        firn_pipeline_clear_markers();
    status = team->agree(team, "reading the command line", status, err);
    if (status == FIRN_OK)
        status = work(program, &parsed, team, err);
    firn_writer_before_commits(NULL, NULL);
    firn_earlier_files_release(&earlier);
    firn_root_claim_release(&claim);
    if (is_busy) /* the markers belong to the other job */
        firn_outcome_print_failure(status, err);
    return leads && !is_busy ? firn_outcome_report(status, err) : status;
}

int firn_program_main(const firn_program *program, int argc, char *const *argv)
{
    char name[64];
    snprintf(name, sizeof name, "%s%s", program->command->name, firn_program_suffix);
    firn_command command = *program->command;
    command.name = name;

    firn_error err = {0}, team_err;
    firn_status status = firn_hand_over_options(&command, argc, argv, &err);
    firn_pipeline_begin(firn_pipeline_find_control(argc, argv));
    firn_team *team = NULL;
    firn_status opened = firn_program_open_team(argc, argv, &team, &team_err);
    if (opened != FIRN_OK)
        return firn_pipeline_exit_code(firn_outcome_report(opened, &team_err));
    status = run_on(program, &command, argc, argv, team, status, &err);
    firn_program_close_team(team);
    return firn_pipeline_exit_code(status);
}
