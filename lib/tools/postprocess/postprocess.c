#include <limits.h>
#include <time.h>

#include "base/clock.h"
#include "base/log.h"
#include "tools/postprocess/settings.h"
#include "tools/postprocess/steps.h"

static firn_status check(const firn_postprocess_settings *s, firn_error *err)
{
    if (s->fits_b_factor && s->b_angstrom2 != 0)
        return firn_fail(err, FIRN_BAD_INPUT, "give either --auto_bfac or --adhoc_bfac");
    if (s->auto_mask.enabled && s->mask_path)
        return firn_fail(err, FIRN_BAD_INPUT, "give either --auto_mask or --mask");
    const char *const shapes[] = {"inimask_threshold", "extend_inimask", "width_mask_edge"};
    for (int i = 0; i < 3 && !s->auto_mask.enabled; i++)
        if (firn_option_given(s->common.parsed, shapes[i]))
            firn_log_note("--%s has no effect without --auto_mask", shapes[i]);
    if (s->fits_b_factor && s->local.enabled)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--locres cannot fit a B-factor; give the one that a job without it "
                         "found as --adhoc_bfac");
    if (s->local.enabled && (s->skips_weighting || s->lowpass_angstrom != 0 || s->writes_halves ||
                             s->randomise_from_angstrom > 0))
        firn_log_warning("--skip_fsc_weighting, --low_pass, --half_maps and --randomize_at_A have "
                         "no effect with --locres");
    return FIRN_OK;
}

/* Collective. */
static unsigned choose_seed(int given, firn_team *team)
{
    int seed = given;
    if (given < 0) {
        struct timespec now;
        timespec_get(&now, TIME_UTC);
        seed = (int)((now.tv_sec ^ now.tv_nsec) & INT32_MAX);
        team->broadcast(team, FIRN_LEADER, &seed, sizeof seed);
        firn_log_note("the random seed is %d", seed);
    }
    return (unsigned)seed;
}

static firn_mrc as_file(const firn_post_job *job, float *values)
{
    int box = job->grid.box_px;
    return values ? (firn_mrc){box, box, box, job->grid.pixel_angstrom, .values = values}
                  : (firn_mrc){0};
}

/* A job that has not succeeded may hold results that are not complete. */
static void report(const firn_post_job *job, bool running, firn_status outcome,
                   const firn_error *err)
{
    const firn_postprocess_settings *s = job->settings;
    firn_postprocess_results results = {.output_root = s->output_root,
                                        .argument_count = s->common.argc,
                                        .arguments = s->common.argv,
                                        .stages = job->stages,
                                        .stage_count = job->stage_count,
                                        .running = running,
                                        .outcome = outcome,
                                        .message = outcome == FIRN_OK ? NULL : err->message};
    if (!running && outcome == FIRN_OK) {
        results.star = job->star;
        results.map = as_file(job, job->map);
        results.local_resolution = as_file(job, job->local_resolution);
        results.mask = as_file(job, job->mask);
    }
    firn_report_postprocess(&results);
}

/* *owns_folder is set once this job may write there. */
static firn_status start(firn_post_job *job, bool leads, bool *owns_folder, firn_error *err)
{
    FIRN_TRY(check(job->settings, err));
    FIRN_TRY(firn_post_name_files(job, err));
    if (leads) {
        FIRN_TRY(firn_folder_prepare_for(job->settings->output_root, err));
        FIRN_TRY(firn_post_check_outputs(job, err));
        *owns_folder = true;
        report(job, true, FIRN_OK, err);
    }
    if (leads || job->settings->local.enabled)
        FIRN_TRY(firn_post_read(job, leads, err));
    FIRN_TRY(firn_post_end_stage(job, "read", err));
    return leads && job->settings->auto_mask.enabled ? firn_post_make_auto_mask(job, err) : FIRN_OK;
}

#define GLOBAL_RESULTS                                                                             \
    "((_half[12])?_masked|_automask)?[.]mrc|(_optimisation_set)?[.]star|_fsc[.](xml|dat|eps)|_"    \
    "guinier[.]eps"

static const char *name_results(const void *untyped)
{
    const firn_postprocess_settings *settings = untyped;
    if (settings->local.enabled)
        return "_locres(_filtered)?[.]mrc|_locres_fscs[.]star|_histogram[.]eps";
    /* The inputs may be ROOT_half1.mrc and its twin, which the line need not name. */
    char path[PATH_MAX];
    for (int half = 1; half <= 2; half++) {
        snprintf(path, sizeof path, "%s_half%d.mrc", settings->output_root, half);
        if (!settings->half_paths[0] || firn_file_is_same(path, settings->half_paths[0]))
            return GLOBAL_RESULTS;
    }
    return GLOBAL_RESULTS "|_half[12][.]mrc";
}

static firn_status run_program(void *args, firn_error *err)
{
    firn_postprocess_settings *settings = args;
    firn_team *team = settings->common.team;
    bool leads = firn_team_leads(team), owns_folder = false;
    firn_post_job job = {.settings = settings,
                         .seed = choose_seed(settings->seed, team),
                         .stage_start_s = firn_clock_seconds()};
    firn_status status = start(&job, leads, &owns_folder, err);
    status = team->agree(team, "reading the half maps", status, err);
    if (status == FIRN_OK && settings->local.enabled)
        status = firn_post_local(&job, team, err);
    else if (status == FIRN_OK && leads)
        status = firn_post_global(&job, err);
    if (owns_folder)
        report(&job, false, status, err);
    firn_post_release(&job);
    return status;
}

const firn_program firn_postprocess_program = {.run = run_program, .name_results = name_results};
