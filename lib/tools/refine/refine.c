#include "tools/refine/refine.h"

#include <limits.h>
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/pipeline.h"
#include "base/text.h"
#include "job/checkpoint/choice.h"
#include "job/checkpoint/root_files.h"
#include "job/refine.h"
#include "parallel/hosts.h"
#include "tools/program/team_check.h"
#include "tools/ranks/ranks.h"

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
    firn_ranks_request request = {.gpu = settings->gpu,
                                  .thread_count = settings->engine.thread_count,
                                  .max_gpu_bytes = settings->max_gpu_bytes,
                                  .spare_gpu_bytes = settings->spare_gpu_bytes};
    FIRN_TRY(firn_ranks_place(&request, team, &ranks, err));
    int workers_here = firn_hosts_workers_here(team);
    settings->processes_on_host = workers_here > 1 ? workers_here : 1;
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
static firn_status start_or_continue(void *context, firn_error *err)
{
    firn_refine_args *args = context;
    firn_settings *settings = &args->job;
    firn_team *team = args->common.team;
    firn_log_line(" %s %s: ranks= %d threads each= %d", args->common.program_name, FIRN_VERSION,
                  team->size, settings->engine.thread_count);
    FIRN_TRY(firn_team_check_quickly(team, err));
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

static firn_status parse(void *context, bool *answered, firn_error *err)
{
    firn_refine_args *args = context;
    return firn_settings_parse(args->common.program_name, args->common.argc, args->common.argv,
                               &args->job, answered, err);
}

static firn_status claim_root(void *context, firn_root_claim *claim, bool *busy, firn_error *err)
{
    const firn_refine_args *args = context;
    if (firn_team_leads(args->common.team)) {
        if (args->job.verbosity == 0)
            firn_log_set_level(FIRN_LOG_WARNINGS);
        FIRN_TRY(firn_root_claim_take(args->job.output_root, claim, busy, err));
    }
    if (args->job.dry_run)
        firn_pipeline_begin(NULL); /* the markers are the real job's */
    return FIRN_OK;
}

const firn_program firn_refine_program = {.run = start_or_continue,
                                          .hand_over = firn_hand_over_refinement,
                                          .parse = parse,
                                          .claim = claim_root};
