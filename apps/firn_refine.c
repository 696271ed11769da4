/* Classification, initial models and auto-refinement. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "apps/outcome.h"
#include "apps/program_team.h"
#include "apps/refine_handover.h"
#include "apps/refine_ranks.h"
#include "apps/warden.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/output_root.h"
#include "base/pipeline.h"
#include "base/text.h"
#include "job/checkpoint/choice.h"
#include "job/checkpoint/root_files.h"
#include "job/refine.h"
#include "parallel/launch.h"
#include "tools/doctor/quick.h"

static void draw_seed(firn_settings *settings, firn_team *team)
{
    if (settings->random_seed >= 0)
        return;
    settings->random_seed = (int)(time(NULL) % INT_MAX);
    team->broadcast(team, FIRN_LEADER, &settings->random_seed, sizeof settings->random_seed);
}

/* Any final files are this job's own, since those of earlier ones were moved aside. */
static void log_last_line(const firn_settings *settings, double seconds)
{
    char final_path[PATH_MAX];
    snprintf(final_path, sizeof final_path, "%s_optimiser.star", settings->output_root);
    bool unconverged = settings->auto_refine && !settings->dry_run &&
                       !settings->engine.skip_maximize && !firn_file_exists(final_path);
    firn_log_line(" Finished in %s%s", firn_describe_duration(seconds).text,
                  unconverged ? ", but the refinement did not converge and has no final files"
                              : "");
}

/* Collective. */
static firn_status refine(firn_settings *settings, firn_team *team, firn_error *err)
{
    double start_s = firn_clock_seconds();
    draw_seed(settings, team);

    firn_ranks *ranks = NULL;
    FIRN_TRY(firn_ranks_survey(settings, team, &ranks, err));
    settings->processes_on_host = firn_ranks_workers_on_host(ranks);
    firn_status status = firn_refine(settings, team, firn_ranks_device_opener(ranks), err);
    if (status == FIRN_OK) {
        firn_ranks_log_memory(ranks);
        log_last_line(settings, firn_clock_seconds() - start_s);
    }
    firn_ranks_free(ranks);
    return status;
}

/* Collective. The list is made before the job writes anything. */
static firn_status refine_under_root(firn_settings *settings, firn_team *team, firn_error *err)
{
    firn_earlier_files earlier = {0};
    firn_status status = FIRN_OK;
    if (firn_team_leads(team))
        status = firn_root_find_earlier(settings->output_root, settings->checkpoint, &earlier, err);
    status = team->agree(team, "listing the output folder", status, err);
    settings->earlier_files = &earlier;
    if (status == FIRN_OK)
        status = refine(settings, team, err);
    settings->earlier_files = NULL;
    firn_earlier_files_release(&earlier);
    return status;
}

/* Collective. */
static firn_status start_or_continue(const char *program, firn_settings *settings, firn_team *team,
                                     firn_error *err)
{
    firn_log_line(" %s %s: ranks= %d threads each= %d", program, FIRN_VERSION, team->size,
                  settings->engine.thread_count);
    FIRN_TRY(firn_doctor_check_quickly(team, err));
    firn_checkpoint *checkpoint = NULL;
    bool finished = false;
    firn_status status = firn_checkpoint_take_up(team, settings, &checkpoint, &finished, err);
    if (status == FIRN_OK && settings->continue_path)
        firn_pipeline_note_checkpoint(settings->continue_path);
    if (status == FIRN_OK && !finished)
        status = refine_under_root(settings, team, err);
    firn_checkpoint_free(checkpoint);
    return status;
}

/* Collective. Gives the exit code. A hand-over that failed is reported here, once the ranks know
 * each other. */
static int run_job(const char *program, int argc, char *const *argv, firn_team *team,
                   firn_status handover_status, const firn_error *handover_error)
{
    bool leads = firn_team_leads(team), answered = false, root_is_busy = false;
    if (!leads)
        firn_log_set_level(FIRN_LOG_NOTHING);

    firn_error err = {0};
    firn_settings settings;
    firn_root_claim claim = {0};
    firn_status status = firn_settings_parse(program, argc, argv, &settings, &answered, &err);
    if (answered)
        return 0;
    if (handover_status != FIRN_OK)
        status = firn_fail(&err, handover_status, "%s", handover_error->message);
    bool is_echo = false;
    if (status == FIRN_OK)
        status = firn_launch_check(program, team, &is_echo, &err);
    if (is_echo)
        return firn_pipeline_exit_code(status);
    if (status == FIRN_OK && leads) {
        if (settings.verbosity == 0)
            firn_log_set_level(FIRN_LOG_WARNINGS);
        status = firn_root_claim_take(settings.output_root, &claim, &root_is_busy, &err);
    }
    if (status == FIRN_OK && settings.dry_run)
        firn_pipeline_begin(NULL); /* the markers are the real job's */
    if (status == FIRN_OK && leads)
        firn_pipeline_clear_markers();
    status = team->agree(team, "reading the command line", status, &err);
    if (status == FIRN_OK) {
        firn_pipeline_mark_signals_at_once(team->size > 1);
        firn_warden_start();
        status = start_or_continue(program, &settings, team, &err);
        firn_warden_stop();
        firn_pipeline_mark_signals_at_once(false);
    }

    firn_root_claim_release(&claim);
    if (root_is_busy) /* the markers belong to the other job */
        firn_outcome_print_failure(status, &err);
    else if (leads)
        status = firn_outcome_report(status, &err);
    return firn_pipeline_exit_code(status);
}

int main(int argc, char **argv)
{
    char program[32];
    snprintf(program, sizeof program, "firn_refine%s", firn_program_suffix);
    firn_error handover_error, err;
    firn_status handover_status = firn_hand_over_refinement(argc, argv, &handover_error);
    firn_pipeline_begin(firn_pipeline_find_control(argc, argv));
    firn_team *team = NULL;
    firn_status status = firn_program_open_team(argc, argv, &team, &err);
    if (status != FIRN_OK)
        return firn_pipeline_exit_code(firn_outcome_report(status, &err));
    int exit_code = run_job(program, argc, argv, team, handover_status, &handover_error);
    firn_program_close_team(team);
    return exit_code;
}
