#include <assert.h>
#include <inttypes.h>
#include <omp.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/offenders.h"
#include "base/pipeline.h"
#include "base/progress.h"
#include "io/host_memory.h"
#include "parallel/hosts.h"
#include "tools/common/names.h"
#include "tools/common/tasks.h"
#include "tools/extract/cutter.h"
#include "tools/extract/picks.h"
#include "tools/extract/plan.h"
#include "tools/extract/settings.h"

/* What the ranks add up. The particles of each micrograph follow. */
enum {
    PARTICLES,
    IN_CORNER,
    WITH_CTF,
    TINY_DEFOCUS,
    UNDERFOCUSED,
    FINISHED,
    REPLACED,
    EMPTY,
    AT_EDGE,
    BESIDE_STAR,
    FLAT,
    TALLY_COUNT
};

/* So many picks do not all fall in one quarter of their micrographs by chance, even in clusters. */
enum { MANY_PICKS = 100 };

typedef struct {
    firn_team *team;
    firn_picks picks;
    firn_plan *plans; /* of this rank's micrographs: rank, rank + size, ... */
    int plan_count;
    double *tallies;
    firn_cutter *cutters; /* one for each thread */
    firn_progress progress;
} extraction;

static bool has_work(const firn_plan *plan)
{
    return plan->particle_count > 0 && !plan->is_finished;
}

/* Those that will be applied to the images, where no later correction of the table reaches them. */
static void count_defoci(const firn_extract_settings *settings, const firn_plan *plan,
                         double *tallies)
{
    if (!has_work(plan) || !(settings->phase_flip || settings->premultiply))
        return;
    const double *u = firn_table_reals(plan->table, "rlnDefocusU");
    const double *v = firn_table_reals(plan->table, "rlnDefocusV");
    v = v ? v : u;
    for (int64_t row = 0; u && row < plan->particle_count; row++) {
        tallies[WITH_CTF]++;
        tallies[TINY_DEFOCUS] += firn_defocus_is_tiny(u[row], v[row]);
        tallies[UNDERFOCUSED] += u[row] + v[row] > 0;
    }
}

static firn_status check_defoci(const extraction *job, firn_error *err)
{
    const firn_extract_settings *settings = job->picks.settings;
    int64_t count = (int64_t)job->tallies[WITH_CTF], tiny = (int64_t)job->tallies[TINY_DEFOCUS];
    int64_t negative = job->tallies[UNDERFOCUSED] == 0 ? count : 0;
    if (settings->trust_defocus || firn_defoci_check_counts(tiny, negative, count, err) == FIRN_OK)
        return FIRN_OK;
    bool own = job->picks.table && !settings->micrograph_ctfs &&
               firn_table_has(job->picks.table, "rlnDefocusU");
    firn_error_context(err, "'%s'", own ? job->picks.table_path : settings->micrographs_path);
    return FIRN_BAD_INPUT;
}

static firn_status make_plans(extraction *job, firn_error *err)
{
    const firn_micrographs *micrographs = &job->picks.micrographs;
    int rank = job->team->rank, size = job->team->size;
    FIRN_TRY(FIRN_ALLOCATE(job->tallies, TALLY_COUNT + micrographs->count, err));
    FIRN_TRY(FIRN_ALLOCATE(job->plans, micrographs->count / size + 1, err));
    firn_offenders offenders = {0};
    firn_progress progress;
    firn_progress_start(&progress, "Checking", micrographs->count);
    for (int m = rank; m < micrographs->count; m += size) {
        FIRN_TRY(firn_pipeline_check_stop(err));
        firn_plan *plan = &job->plans[job->plan_count++];
        if (firn_plan_make(&job->picks, m, plan, err) != FIRN_OK ||
            firn_cutter_check(&job->picks, plan, err) != FIRN_OK)
            firn_offenders_add(&offenders, "line %" PRId64 ": %s",
                               firn_table_line(micrographs->table, m), err->message);
        job->tallies[TALLY_COUNT + m] = (double)plan->particle_count;
        job->tallies[PARTICLES] += (double)plan->particle_count;
        job->tallies[FINISHED] += plan->is_finished;
        job->tallies[IN_CORNER] += plan->fills_only_corner ? (double)plan->particle_count : 0;
        job->tallies[REPLACED] += has_work(plan) && firn_file_exists(plan->stack_path);
        count_defoci(job->picks.settings, plan, job->tallies);
        job->tallies[EMPTY] += plan->is_empty;
        job->tallies[AT_EDGE] += (double)plan->edge_count;
        job->tallies[BESIDE_STAR] += plan->beside_star;
        firn_progress_set(&progress, m + 1);
    }
    firn_progress_finish(&progress);
    return firn_offenders_report(&offenders, err, "micrographs of '%s' cannot be extracted",
                                 micrographs->path);
}

static firn_status prepare(const firn_extract_settings *settings, extraction *job, firn_error *err)
{
    const char *const outputs[] = {settings->star_path, settings->pick_list_path};
    for (int i = 0; i < 2 && firn_team_leads(job->team); i++) {
        if (!outputs[i])
            continue;
        FIRN_TRY(firn_plan_check_output(settings, outputs[i], err));
        FIRN_TRY(firn_folder_prepare_for(outputs[i], err));
    }
    FIRN_TRY(firn_picks_open(settings, &job->picks, err));
    return make_plans(job, err);
}

static firn_status announce(const extraction *job, firn_error *err)
{
    const double *tallies = job->tallies;
    if (tallies[BESIDE_STAR] > 0)
        firn_log_note("%.0f micrographs were found from the folder of '%s'", tallies[BESIDE_STAR],
                      job->picks.micrographs.path);
    if (tallies[AT_EDGE] > 0)
        firn_log_note("%.0f segments are left out, because their boxes cross a micrograph's edge",
                      tallies[AT_EDGE]);
    if (tallies[PARTICLES] == 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "there is no particle to extract from the %d micrographs of '%s'; check "
                         "the picks, and any threshold on them",
                         job->picks.micrographs.count, job->picks.micrographs.path);
    if (tallies[PARTICLES] >= MANY_PICKS && tallies[IN_CORNER] == tallies[PARTICLES] &&
        !job->picks.settings->trust_scale)
        return firn_fail(
            err, FIRN_BAD_INPUT,
            "all %.0f picks lie in the first half of their micrographs, in x and in y, "
            "as do those made on binned copies; multiply them by the binning, or give "
            "--trust_pick_scale if they are right for '%s'",
            tallies[PARTICLES], job->picks.micrographs.path);
    if (tallies[EMPTY] > 0)
        firn_log_note("%.0f of %d micrographs have no picks", tallies[EMPTY],
                      job->picks.micrographs.count);
    if (tallies[REPLACED] > 0 && job->picks.settings->only_unfinished)
        firn_log_note("%.0f stacks are made again, because they are incomplete or their settings, "
                      "picks or micrographs have changed",
                      tallies[REPLACED]);
    if (tallies[FINISHED] > 0)
        firn_log_note("%.0f micrographs were extracted before", tallies[FINISHED]);
    firn_log_line(" Extracting particles from %.0f micrographs",
                  job->picks.micrographs.count - tallies[FINISHED]);
    return FIRN_OK;
}

/* Each thread holds a micrograph, and for a while its packed form. They get half of the memory. */
static int affordable_threads(const extraction *job)
{
    int64_t largest = 1, count = 0;
    for (const firn_plan *plan = job->plans; plan < job->plans + job->plan_count; plan++) {
        int64_t pixels = (int64_t)plan->layout.nx * plan->layout.ny;
        largest = pixels > largest ? pixels : largest;
        count += has_work(plan);
    }
    double room = (double)firn_host_memory_allowance_bytes() / 2 / firn_hosts_ranks_here(job->team);
    double fitting = room / (2.0 * sizeof(float) * (double)largest);
    return (int)fmax(1, fmin(fmin(fitting, (double)count), omp_get_max_threads()));
}

static firn_status cut_micrograph(void *context, int64_t index, int thread, firn_error *err)
{
    extraction *job = context;
    omp_set_num_threads(1);
    if (has_work(&job->plans[index]))
        FIRN_TRY(firn_cutter_run(&job->cutters[thread], &job->plans[index], err));
    firn_progress_add(&job->progress, 1);
    return FIRN_OK;
}

/* An older table must not outlive the stacks that it describes. */
static firn_status remove_stale_table(const extraction *job, firn_error *err)
{
    const char *path = job->picks.settings->star_path;
    return path && job->tallies[REPLACED] > 0 ? firn_remove_output(path, err) : FIRN_OK;
}

static firn_status cut_all(extraction *job, firn_error *err)
{
    FIRN_TRY(remove_stale_table(job, err));
    int thread_count = affordable_threads(job);
    FIRN_TRY(FIRN_ALLOCATE(job->cutters, thread_count, err));
    firn_status status = FIRN_OK;
    for (int t = 0; t < thread_count && status == FIRN_OK; t++)
        status = firn_cutter_start(&job->picks, &job->cutters[t], err);
    firn_progress_start(&job->progress, "Extraction", job->plan_count);
    if (status == FIRN_OK)
        status = firn_tasks_run(job->plan_count, thread_count, cut_micrograph, job, err);
    firn_progress_finish(&job->progress);
    for (int t = 0; t < thread_count; t++) {
        job->tallies[FLAT] += (double)job->cutters[t].finisher.flat_count;
        firn_cutter_release(&job->cutters[t]);
    }
    free(job->cutters);
    return status;
}

/* ---- The STAR files of the whole extraction, from those of its micrographs ---- */

typedef struct {
    firn_table *particles; /* NULL before the first micrograph */
    firn_table *list;
    int64_t list_row; /* the next to fill */
    firn_star *particle_file, *list_file;
    firn_key_set dropped; /* labels */
} joined_tables;

static firn_status drop_label(joined_tables *all, const char *label, const char *path,
                              firn_error *err)
{
    int32_t known = all->dropped.count, number = 0;
    FIRN_TRY(firn_key_set_add(&all->dropped, label, strlen(label), &number, err));
    if (number == known)
        firn_log_warning("the column %s is left out, because only some micrographs have it ('%s' "
                         "differs from the first)",
                         label, path);
    firn_table_remove(all->particles, firn_key_set_text(&all->dropped, number));
    return FIRN_OK;
}

static firn_status append_rows(joined_tables *all, const firn_table *table, const char *path,
                               firn_error *err)
{
    if (!all->particles)
        return firn_table_copy(table, &all->particles, err);
    for (int c = firn_table_column_count(all->particles) - 1; c >= 0; c--)
        if (!firn_table_has(table, firn_table_label(all->particles, c)))
            FIRN_TRY(drop_label(all, firn_table_label(all->particles, c), path, err));
    for (int c = 0; c < firn_table_column_count(table); c++)
        if (!firn_table_has(all->particles, firn_table_label(table, c)))
            FIRN_TRY(drop_label(all, firn_table_label(table, c), path, err));
    return firn_table_append_rows(all->particles, table, err);
}

static firn_status append_micrograph(const firn_picks *picks, int m, int64_t count,
                                     joined_tables *all, firn_error *err)
{
    firn_plan plan;
    firn_star *star = NULL;
    firn_status status = firn_plan_name(picks, m, &plan, err);
    if (status == FIRN_OK)
        status = firn_star_read(plan.star_path, &star, err);
    if (status == FIRN_OK) {
        const firn_table *table = firn_block_with_label(star, "rlnImageName");
        status = table && firn_table_row_count(table) == count
                     ? append_rows(all, table, plan.star_path, err)
                     : firn_fail(err, FIRN_BAD_INPUT, "'%s' was replaced during the job",
                                 plan.star_path);
        firn_table_set_text(all->list, "rlnMicrographName", all->list_row,
                            firn_micrograph_name(&picks->micrographs, m));
        firn_table_set_text(all->list, "rlnMicrographCoordinates", all->list_row++, plan.star_path);
    }
    firn_star_free(star);
    firn_plan_release(&plan);
    return status;
}

static firn_status fill(const firn_picks *picks, const double *counts, joined_tables *all,
                        firn_error *err)
{
    FIRN_TRY(firn_star_create(&all->particle_file, err));
    FIRN_TRY(firn_star_create(&all->list_file, err));
    int used = 0, count = picks->micrographs.count;
    for (int m = 0; m < count; m++)
        used += counts[m] > 0;
    all->list = firn_star_add_loop(all->list_file, "coordinate_files", used);
    /* Doppio reads this line. */
    firn_log_line(" Joining metadata of all particles from %d micrographs in one STAR file...",
                  used);
    firn_progress progress;
    firn_progress_start(&progress, "Joining", count);
    for (int m = 0; m < count; m++) {
        FIRN_TRY(firn_pipeline_check_stop(err));
        if (counts[m] > 0)
            FIRN_TRY(append_micrograph(picks, m, (int64_t)counts[m], all, err));
        firn_progress_add(&progress, 1);
    }
    firn_progress_finish(&progress);
    FIRN_TRY(firn_table_rename(all->particles, "particles", err));
    firn_star_add_copy(all->particle_file, picks->optics);
    firn_star_add_copy(all->particle_file, all->particles);
    return FIRN_OK;
}

/* Writes the particle file and the list of picks, as far as the settings name them. counts gives
 * the particles of each micrograph, not all 0. Columns that only some micrographs have are left
 * out, with a warning. */
static firn_status join(const firn_picks *picks, const double *counts, firn_error *err)
{
    const firn_extract_settings *settings = picks->settings;
    if (!settings->star_path && !settings->pick_list_path)
        return FIRN_OK;
    joined_tables all = {0};
    firn_status status = fill(picks, counts, &all, err);
    if (status == FIRN_OK && settings->pick_list_path)
        status = firn_star_write(all.list_file, settings->pick_list_path, err);
    if (status == FIRN_OK && settings->star_path)
        status = firn_star_write(all.particle_file, settings->star_path, err);
    firn_key_set_free(&all.dropped);
    firn_table_free(all.particles);
    firn_star_free(all.particle_file);
    firn_star_free(all.list_file);
    return status;
}

/* ---- The job ---- */

static firn_status conclude(const extraction *job, firn_error *err)
{
    const firn_extract_settings *settings = job->picks.settings;
    int64_t total = (int64_t)job->tallies[PARTICLES];
    firn_finisher_warn_of_flat((int64_t)job->tallies[FLAT]);
    FIRN_TRY(join(&job->picks, job->tallies + TALLY_COUNT, err));
    const double *pixel = firn_table_reals(job->picks.optics, "rlnImagePixelSize");
    for (int g = 0; g < firn_table_row_count(job->picks.optics); g++)
        firn_log_line(" Optics group %d: box %d, %g A a pixel", g + 1,
                      firn_finished_box(&settings->finish, settings->box_px), pixel[g]);
    if (settings->star_path) /* Doppio reads this line */
        firn_log_line(" Written out STAR file with %" PRId64 " particles in %s", total,
                      settings->star_path);
    else
        firn_log_line(" Extracted %" PRId64 " particles", total);
    return FIRN_OK;
}

static firn_status run(const firn_extract_settings *settings, extraction *job, firn_error *err)
{
    firn_team *team = job->team;
    team->enter(team, "checking the micrographs");
    FIRN_TRY(team->agree(team, "checking the micrographs", prepare(settings, job, err), err));
    assert(job->tallies); /* the ranks agree on success only if each has succeeded */
    team->sum(team, job->tallies, TALLY_COUNT + (size_t)job->picks.micrographs.count);
    FIRN_TRY(check_defoci(job, err));
    FIRN_TRY(announce(job, err));

    team->enter(team, "extracting");
    FIRN_TRY(team->agree(team, "extracting", cut_all(job, err), err));
    team->sum(team, &job->tallies[FLAT], 1);
    for (; job->plan_count > 0; job->plan_count--)
        firn_plan_release(&job->plans[job->plan_count - 1]);
    return firn_team_leads(team) ? conclude(job, err) : FIRN_OK;
}

static const char *name_output(const void *args)
{
    const firn_extract_settings *settings = args;
    return settings->extract ? settings->star_path : settings->operate_out;
}

static firn_status run_program(void *args, firn_error *err)
{
    firn_extract_settings *settings = args;
    firn_team *team = settings->common.team;
    FIRN_TRY(firn_extract_settings_check(settings, err));
    if (!settings->extract)
        return firn_team_leads(team) ? firn_operate_on_stack(settings, err) : FIRN_OK;

    extraction job = {.team = team};
    firn_status status = run(settings, &job, err);
    for (int i = 0; i < job.plan_count; i++)
        firn_plan_release(&job.plans[i]);
    free(job.plans);
    free(job.tallies);
    firn_picks_release(&job.picks);
    return status;
}

const firn_program firn_preprocess_program = {.run = run_program, .name_output = name_output};
