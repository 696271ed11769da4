#include "methods/ctf/method.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "job/start.h"
#include "methods/ctf/fit.h"

/* The default of --refine_ctf_at. A defocus error of 300 A turns the phase there by 0.4 radians. */
#define FIRST_RESOLUTION_ANGSTROM 7.0

static const firn_ctf_request every_fit = {
    .defocus = {.phase_shift = FIRN_CTF_FIXED,
                .defocus = FIRN_CTF_BY_PARTICLE,
                .astigmatism = FIRN_CTF_BY_MICROGRAPH,
                .spherical_aberration = FIRN_CTF_FIXED,
                .band = {30},
                .range_angstrom = 2000,
                .iteration_limit = 100},
    .envelope = {.scope = FIRN_CTF_FIXED},
    .odd = {.wanted = true, .order = 3, .band = {20}},
    .even = {.wanted = true, .order = 4, .band = {20}},
    .magnification = {.wanted = true, .band = {20}, .keep_size_and_turn = true},
    .cautious = true};

firn_status firn_ctf_job_check(const firn_refinement *job, firn_error *err)
{
    firn_status status =
        job->settings->refine_ctf ? firn_ctf_check_particles(job->data.particles, err) : FIRN_OK;
    if (status != FIRN_OK)
        firn_error_context(err, "--refine_ctf");
    return status;
}

/* ---- When ---- */

static double first_resolution_angstrom(const firn_settings *settings)
{
    return settings->refine_ctf_angstrom > 0 ? settings->refine_ctf_angstrom
                                             : FIRST_RESOLUTION_ANGSTROM;
}

/* The fits keep to --strict_highres_exp, as the alignment does. */
static bool resolution_allows(const firn_settings *settings, const firn_model *model)
{
    int shell = model->schedule.resolution_shell;
    return model->halves[0].classes[0].fsc[shell] >= FIRN_CTF_LEAST_FSC &&
           fmax(firn_model_resolution_angstrom(model, shell),
                settings->engine.highres_limit_angstrom) <= first_resolution_angstrom(settings);
}

static bool is_due(const firn_settings *settings, const firn_model *model)
{
    const firn_schedule *schedule = &model->schedule;
    return settings->refine_ctf && !settings->force_converge && !settings->join_halves &&
           !settings->engine.skip_maximize && schedule->iteration >= 2 &&
           schedule->iterations_without_gain >= 1 && resolution_allows(settings, model) &&
           (schedule->resolution_shell > schedule->ctf_fit_shell ||
            model->sampling.steps.healpix_order > schedule->ctf_fit_order);
}

static void record_fit(firn_model *model)
{
    firn_schedule *schedule = &model->schedule;
    if (schedule->resolution_shell > schedule->ctf_fit_shell)
        schedule->ctf_fit_shell = schedule->resolution_shell;
    schedule->ctf_fit_order = model->sampling.steps.healpix_order;
    if (schedule->fine_enough) /* the new values get an iteration to show a gain */
        schedule->iterations_without_gain = 0;
}

/* ---- The fit ---- */

typedef struct {
    firn_ctf_pose *poses;
    double *defocus_change_angstrom, *fsc;
} fit_arrays;

/* Beyond the FSC's first fall a shell is high only by chance, and is not to be fitted to. */
static void copy_fsc(const firn_refinement *job, double *trusted)
{
    const firn_model *model = job->model;
    const double *fsc = model->halves[0].classes[0].fsc;
    for (int j = 0; j < model->shape.shell_count; j++) {
        if ((j > model->schedule.resolution_shell && fsc[j] < FIRN_CTF_LEAST_FSC) ||
            firn_model_resolution_angstrom(model, j) < job->settings->engine.highres_limit_angstrom)
            return;
        trusted[j] = fsc[j];
    }
}

static firn_status gather(const firn_refinement *job, fit_arrays *arrays, firn_error *err)
{
    const firn_model *model = job->model;
    const firn_table *table = job->data.particles->table;
    int64_t count = model->shape.particle_count;
    FIRN_TRY(FIRN_ALLOCATE(arrays->poses, count, err));
    FIRN_TRY(FIRN_ALLOCATE(arrays->defocus_change_angstrom, count, err));
    FIRN_TRY(FIRN_ALLOCATE(arrays->fsc, model->shape.shell_count, err));
    bool has_changes =
        model->schedule.ctf_fit_shell > 0 && firn_table_has(table, FIRN_DEFOCUS_CHANGE_LABEL);
    for (int64_t id = 0; id < count; id++) {
        const firn_assignment *best = &model->assignments[id];
        arrays->poses[id] = (firn_ctf_pose){{best->rot_deg, best->tilt_deg, best->psi_deg},
                                            best->origin_x_angstrom,
                                            best->origin_y_angstrom};
        if (has_changes)
            FIRN_TRY(firn_table_get_real(table, FIRN_DEFOCUS_CHANGE_LABEL, id,
                                         &arrays->defocus_change_angstrom[id], err));
    }
    copy_fsc(job, arrays->fsc);
    return FIRN_OK;
}

/* Collective. */
static firn_status fit(firn_refinement *job, const fit_arrays *arrays, firn_error *err)
{
    const firn_model *model = job->model;
    firn_ctf_request request = every_fit;
    if (!firn_table_has(job->data.particles->table, "rlnMicrographName"))
        request.defocus.astigmatism = FIRN_CTF_FIXED;
    firn_ctf_input input = {
        .particles = job->data.particles,
        .images = job->data.images,
        .poses = arrays->poses,
        .defocus_change_angstrom = arrays->defocus_change_angstrom,
        .half_maps = {model->halves[0].classes[0].map, model->halves[1].classes[0].map},
        .box_px = model->shape.box_px,
        .padding = job->settings->engine.padding,
        .pixel_angstrom = model->shape.pixel_angstrom,
        .fsc = arrays->fsc,
        .team = job->team,
        .first_worker = firn_team_first_worker(job->team),
        .check_stop = firn_pipeline_check_stop};
    return firn_ctf_fit(&request, &input, err);
}

static firn_status adopt(firn_refinement *job, const fit_arrays *arrays, firn_error *err)
{
    firn_particles *particles = job->data.particles;
    double *column = NULL;
    firn_table_remove(particles->table, FIRN_DEFOCUS_CHANGE_LABEL); /* a file's is text */
    FIRN_TRY(firn_table_edit_reals(particles->table, FIRN_DEFOCUS_CHANGE_LABEL, &column, err));
    memcpy(column, arrays->defocus_change_angstrom, (size_t)particles->count * sizeof *column);
    FIRN_TRY(firn_particles_find_geometries(particles, err));
    return firn_dataset_renew_optics(&job->data, err);
}

/* Collective. The writer must be done with the particles before they change. */
static firn_status refine(firn_refinement *job, fit_arrays *arrays, firn_error *err)
{
    const char *stage = "refining the CTFs";
    firn_status status = job->output ? firn_output_wait(job->output, 0, err) : FIRN_OK;
    firn_refinement_charge(job, FIRN_COST_WRITE_WAIT);
    if (status == FIRN_OK)
        status = gather(job, arrays, err);
    FIRN_TRY(firn_refinement_agree(job, FIRN_COST_MAXIMISE, stage, status, err));
    FIRN_TRY(fit(job, arrays, err));
    status = adopt(job, arrays, err);
    FIRN_TRY(firn_refinement_agree(job, FIRN_COST_MAXIMISE, stage, status, err));
    record_fit(job->model);
    return firn_refinement_share_again(job, err);
}

firn_status firn_ctf_job_refine(firn_refinement *job, firn_error *err)
{
    if (!is_due(job->settings, job->model))
        return FIRN_OK;
    double start_s = firn_clock_seconds();
    fit_arrays arrays = {0};
    job->team->enter(job->team, "refining the CTFs");
    firn_log_line("%s", "");
    firn_status status = refine(job, &arrays, err);
    free(arrays.poses);
    free(arrays.defocus_change_angstrom);
    free(arrays.fsc);
    if (status == FIRN_OK)
        firn_log_line(" CTF refinement: done in %s",
                      firn_describe_duration(firn_clock_seconds() - start_s).text);
    else
        firn_error_context(err, "refining the CTFs after iteration %d",
                           job->model->schedule.iteration);
    return status;
}

void firn_ctf_job_conclude(const firn_refinement *job)
{
    const firn_schedule *schedule = &job->model->schedule;
    if (job->settings->refine_ctf && schedule->converged && schedule->ctf_fit_shell == 0)
        firn_log_note("--refine_ctf has changed nothing: the fits wait for the resolution to stall "
                      "at %g A or finer (--refine_ctf_at), before the last iteration",
                      first_resolution_angstrom(job->settings));
}
