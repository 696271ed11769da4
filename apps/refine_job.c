#include "apps/refine_job.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "apps/refine_ranks.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "refine/output_root.h"
#include "refine/pipeline.h"
#include "refine/refine.h"

void firn_job_begin(int argc, char *const *argv)
{
    firn_pipeline_begin(firn_pipeline_find_control(argc, argv));
}

/* ---- Reporting ---- */

static void print_failure(firn_status status, const firn_error *err)
{
    fflush(stdout);
    fprintf(stderr, "%s: %s\n", status == FIRN_ABORTED ? "ABORTED" : "ERROR", err->message);
}

/* Gives the job's status, which a missing success marker turns into a failure. */
static firn_status report(firn_status status, const firn_error *err)
{
    if (status != FIRN_OK)
        print_failure(status, err);
    firn_error marker_err;
    firn_status marked = firn_pipeline_write_marker(status, &marker_err);
    if (marked == FIRN_OK)
        return status;
    if (status != FIRN_OK) {
        firn_log_warning("%s", marker_err.message);
        return status;
    }
    print_failure(marked, &marker_err);
    return marked;
}

void firn_job_report_broken(const firn_error *err)
{
    report(FIRN_IO_ERROR, err);
}

/* ---- The job ---- */

/* Copies that do not know of each other would each do the whole job. */
static firn_status check_launcher(const char *program, const firn_team *team, firn_error *err)
{
    const char *const variables[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"};
    for (size_t i = 0; team->size == 1 && i < sizeof variables / sizeof variables[0]; i++) {
        const char *copies = getenv(variables[i]);
        if (copies && strtol(copies, NULL, 10) > 1)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "the launcher started %s independent copies of %s (%s is set): run "
                             "firn_refine_mpi, with the mpirun of the MPI that it was built with",
                             copies, program, variables[i]);
    }
    return FIRN_OK;
}

static void draw_seed(firn_settings *settings, firn_team *team)
{
    if (settings->random_seed >= 0)
        return;
    settings->random_seed = (int)(time(NULL) % INT_MAX);
    team->broadcast(team, FIRN_LEADER, &settings->random_seed, sizeof settings->random_seed);
}

/* Collective. */
static firn_status refine(const char *program, firn_settings *settings, firn_team *team,
                          firn_error *err)
{
    double start_s = firn_clock_seconds();
    firn_log_line(" %s %s: ranks= %d threads each= %d", program, FIRN_VERSION, team->size,
                  settings->thread_count);
    draw_seed(settings, team);

    firn_ranks *ranks = NULL;
    FIRN_TRY(firn_ranks_survey(settings, team, &ranks, err));
    settings->processes_on_host = firn_ranks_workers_on_host(ranks);
    firn_status status = firn_refine(settings, team, firn_ranks_device_opener(ranks), err);
    if (status == FIRN_OK) {
        firn_ranks_log_memory(ranks);
        firn_log_line(" Finished in %s",
                      firn_describe_duration(firn_clock_seconds() - start_s).text);
    }
    firn_ranks_free(ranks);
    return status;
}

int firn_job_run(const char *program, int argc, char *const *argv, firn_team *team)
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
    if (status == FIRN_OK)
        status = check_launcher(program, team, &err);
    if (status == FIRN_OK && leads) {
        if (settings.verbosity == 0)
            firn_log_set_level(FIRN_LOG_WARNINGS);
        status = firn_root_claim_take(settings.output_root, &claim, &root_is_busy, &err);
    }
    if (status == FIRN_OK && leads)
        firn_pipeline_clear_markers();
    status = team->agree(team, "reading the command line", status, &err);
    if (status == FIRN_OK) {
        firn_pipeline_mark_signals_at_once(team->size > 1);
        status = refine(program, &settings, team, &err);
        firn_pipeline_mark_signals_at_once(false);
    }

    firn_root_claim_release(&claim);
    if (root_is_busy) /* the markers belong to the other job */
        print_failure(status, &err);
    else if (leads)
        status = report(status, &err);
    return firn_pipeline_exit_code(status);
}
