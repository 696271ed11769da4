#include "methods/ctf/method.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "engine/iteration.h"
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
    .magnification = {.wanted = true, .band = {20}, .keep_size_and_turn = true}};

typedef struct {
    double first_angstrom;
    bool idle;
} ctf_method;

static const firn_attachment_kind progress_kind = {FIRN_ONE_ITEM, sizeof(firn_ctf_progress)};

firn_ctf_progress *firn_ctf_progress_of(const firn_model *model)
{
    return firn_model_attached(model, &progress_kind);
}

/* ---- When ---- */

/* The fits keep to --strict_highres_exp, as the alignment does. */
static bool is_due(const ctf_method *self, const firn_engine_options *options,
                   const firn_model *model)
{
    const firn_schedule *schedule = &model->schedule;
    const firn_ctf_progress *last = firn_ctf_progress_of(model);
    int shell = schedule->resolution_shell;
    double resolution_angstrom =
        fmax(firn_model_resolution_angstrom(model, shell), options->highres_limit_angstrom);
    return !self->idle && schedule->iteration > 2 && schedule->iterations_without_gain >= 1 &&
           model->halves[0].classes[0].fsc[shell] >= FIRN_CTF_LEAST_FSC &&
           resolution_angstrom <= self->first_angstrom &&
           (shell > last->shell || model->sampling.steps.healpix_order > last->order);
}

static void record_fit(firn_model *model)
{
    firn_schedule *schedule = &model->schedule;
    firn_ctf_progress *last = firn_ctf_progress_of(model);
    if (schedule->resolution_shell > last->shell)
        last->shell = schedule->resolution_shell;
    last->order = model->sampling.steps.healpix_order;
    if (schedule->fine_enough) /* the new values get an iteration to show a gain */
        schedule->iterations_without_gain = 0;
}

/* ---- The fit ---- */

typedef struct {
    firn_ctf_pose *poses;
    double *defocus_change_angstrom, *fsc;
} fit_arrays;

/* Beyond the FSC's first fall a shell is high only by chance, and is not to be fitted to. */
static void copy_fsc(const firn_engine_options *options, const firn_model *model, double *trusted)
{
    const double *fsc = model->halves[0].classes[0].fsc;
    for (int j = 0; j < model->shape.shell_count; j++) {
        if ((j > model->schedule.resolution_shell && fsc[j] < FIRN_CTF_LEAST_FSC) ||
            firn_model_resolution_angstrom(model, j) < options->highres_limit_angstrom)
            return;
        trusted[j] = fsc[j];
    }
}

static firn_status gather(const firn_engine_options *options, const firn_dataset *data,
                          const firn_model *model, fit_arrays *arrays, firn_error *err)
{
    const firn_table *table = data->particles->table;
    int64_t count = model->shape.particle_count;
    FIRN_TRY(FIRN_ALLOCATE(arrays->poses, count, err));
    FIRN_TRY(FIRN_ALLOCATE(arrays->defocus_change_angstrom, count, err));
    FIRN_TRY(FIRN_ALLOCATE(arrays->fsc, model->shape.shell_count, err));
    bool has_changes =
        firn_ctf_progress_of(model)->shell > 0 && firn_table_has(table, FIRN_DEFOCUS_CHANGE_LABEL);
    for (int64_t id = 0; id < count; id++) {
        const firn_assignment *best = &model->assignments[id];
        arrays->poses[id] = (firn_ctf_pose){{best->rot_deg, best->tilt_deg, best->psi_deg},
                                            best->origin_x_angstrom,
                                            best->origin_y_angstrom};
        if (has_changes)
            FIRN_TRY(firn_table_get_real(table, FIRN_DEFOCUS_CHANGE_LABEL, id,
                                         &arrays->defocus_change_angstrom[id], err));
    }
    copy_fsc(options, model, arrays->fsc);
    return FIRN_OK;
}

/* Collective. */
static firn_status fit(const firn_engine *engine, const fit_arrays *arrays, firn_error *err)
{
    const firn_model *model = engine->model;
    firn_ctf_request request = every_fit;
    if (!firn_table_has(engine->data.particles->table, "rlnMicrographName"))
        request.defocus.astigmatism = FIRN_CTF_FIXED;
    firn_ctf_input input = {
        .particles = engine->data.particles,
        .poses = arrays->poses,
        .defocus_change_angstrom = arrays->defocus_change_angstrom,
        .half_maps = {model->halves[0].classes[0].map, model->halves[1].classes[0].map},
        .box_px = model->shape.box_px,
        .padding = engine->options.padding,
        .pixel_angstrom = model->shape.pixel_angstrom,
        .fsc = arrays->fsc,
        .device = engine->device,
        .team = engine->team,
        .first_worker = firn_team_first_worker(engine->team),
        .check_stop = firn_pipeline_check_stop};
    return firn_ctf_fit(&request, &input, err);
}

static firn_status adopt(firn_dataset *data, const fit_arrays *arrays, firn_error *err)
{
    firn_particles *particles = data->particles;
    double *column = NULL;
    firn_table_remove(particles->table, FIRN_DEFOCUS_CHANGE_LABEL); /* a file's is text */
    FIRN_TRY(firn_table_edit_reals(particles->table, FIRN_DEFOCUS_CHANGE_LABEL, &column, err));
    memcpy(column, arrays->defocus_change_angstrom, (size_t)particles->count * sizeof *column);
    FIRN_TRY(firn_particles_find_geometries(particles, err));
    return firn_dataset_renew_optics(data, err);
}

/* Collective. The writer must be done with the particles before they change. */
static firn_status refine(firn_engine *engine, fit_arrays *arrays, firn_error *err)
{
    const char *stage = "refining the CTFs";
    firn_status status = firn_engine_wait_for_readers(engine, 0, err);
    if (status == FIRN_OK)
        status = gather(&engine->options, &engine->data, engine->model, arrays, err);
    FIRN_TRY(firn_engine_agree(engine, FIRN_COST_MAXIMISE, stage, status, err));
    FIRN_TRY(fit(engine, arrays, err));
    status = adopt(&engine->data, arrays, err);
    FIRN_TRY(firn_engine_agree(engine, FIRN_COST_MAXIMISE, stage, status, err));
    record_fit(engine->model);
    return firn_engine_share_particles(engine, FIRN_COST_MAXIMISE, err);
}

/* ---- The table ---- */

static firn_status decide(void *self, firn_engine *engine, firn_iteration *step, firn_error *err)
{
    (void)step;
    if (!is_due(self, &engine->options, engine->model))
        return FIRN_OK;
    double start_s = firn_clock_seconds();
    fit_arrays arrays = {0};
    engine->team->enter(engine->team, "refining the CTFs");
    firn_log_line("%s", "");
    firn_status status = refine(engine, &arrays, err);
    free(arrays.poses);
    free(arrays.defocus_change_angstrom);
    free(arrays.fsc);
    if (status == FIRN_OK)
        firn_log_line(" CTF refinement: done in %s",
                      firn_describe_duration(firn_clock_seconds() - start_s).text);
    else
        firn_error_context(err, "refining the CTFs");
    return status;
}

static firn_status update(void *self, firn_engine *engine, firn_iteration *step, firn_error *err)
{
    (void)step, (void)err;
    if (engine->model->schedule.converged && firn_ctf_progress_of(engine->model)->shell == 0)
        firn_log_note("--refine_ctf has changed nothing: the fits wait for the resolution to stall "
                      "at %g A or finer (--refine_ctf_at), before the last iteration",
                      ((ctf_method *)self)->first_angstrom);
    return FIRN_OK;
}

firn_status firn_ctf_method_add(firn_engine *engine, double first_angstrom, bool idle,
                                firn_error *err)
{
    static const firn_method table = {
        .decide = decide, .update = update, .allows = FIRN_HALF_OWNERS};
    firn_status status = firn_ctf_check_particles(engine->data.particles, err);
    if (status != FIRN_OK) {
        firn_error_context(err, "--refine_ctf");
        return status;
    }
    ctf_method self = {first_angstrom > 0 ? first_angstrom : FIRST_RESOLUTION_ANGSTROM, idle};
    FIRN_TRY(firn_model_attach(engine->model, &progress_kind, err));
    return firn_engine_add_method(engine, &table, &self, sizeof self, err);
}
