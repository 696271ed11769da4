#include "job/restore.h"

#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "engine/sampling.h"
#include "engine/schedule.h"
#include "job/bodies.h"
#include "job/first_model.h"
#include "methods/helix/poses.h"
#include "methods/states/files.h"

#define PIXEL_TOLERANCE_ANGSTROM 1e-3

/* ---- Maps ---- */

static size_t map_bytes(const firn_checkpoint *checkpoint)
{
    return sizeof(float) * checkpoint->box_px * checkpoint->box_px *
           (checkpoint->planar ? 1 : checkpoint->box_px);
}

static firn_status check_fit(const firn_checkpoint *checkpoint, const firn_dataset *data,
                             firn_error *err)
{
    const firn_checkpoint_file *model = &checkpoint->models[0];
    double pixel_angstrom = firn_checkpoint_number(model, "rlnPixelSize", 0);
    if (checkpoint->box_px != data->box_px ||
        fabs(pixel_angstrom - data->pixel_angstrom) > PIXEL_TOLERANCE_ANGSTROM)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has box %d at %g A a pixel, but '%s' has box %d at %g A",
                         model->path, checkpoint->box_px, pixel_angstrom, checkpoint->data_path,
                         data->box_px, data->pixel_angstrom);
    if (!data->particles->has_angles && checkpoint->iteration > 0)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' has no angles", checkpoint->data_path);
    static const char *const posteriors[] = {"rlnLogLikeliContribution",
                                             "rlnMaxValueProbDistribution", NULL};
    return checkpoint->iteration > 0 ? firn_table_require_finite(data->particles->table, posteriors,
                                                                 checkpoint->data_path, err)
                                     : FIRN_OK;
}

/* Classes that are all alike have yet to be split. */
static firn_status read_maps(const firn_checkpoint *checkpoint, firn_input_maps *maps,
                             firn_error *err)
{
    int class_count = checkpoint->class_count, count = checkpoint->half_count * class_count;
    FIRN_TRY(FIRN_ALLOCATE(maps->references, count, err));
    maps->class_count = class_count;
    maps->reference_count = count;
    maps->from_one_map = class_count > 1 && !checkpoint->of_bodies;
    for (int slot = 0; slot < count; slot++) {
        firn_mrc map;
        FIRN_TRY(firn_checkpoint_read_map(checkpoint, slot / class_count, slot % class_count, &map,
                                          err));
        maps->references[slot] = map.values;
        maps->from_one_map &=
            memcmp((void *)map.values, (void *)maps->references[0], map_bytes(checkpoint)) == 0;
    }
    return FIRN_OK;
}

/* ---- Sampling and schedule ---- */

static int count_of(const firn_checkpoint_file *file, const char *label, int otherwise)
{
    return (int)fmax(0, fmin(firn_checkpoint_number(file, label, otherwise), INT_MAX / 2));
}

/* RELION has several large values for one that is not measured. */
static double measure_of(const firn_checkpoint_file *file, const char *label)
{
    return fmin(FIRN_UNMEASURED, firn_checkpoint_number(file, label, FIRN_UNMEASURED));
}

static int shell_of(const firn_model_shape *shape, double per_angstrom)
{
    double shell = round(shape->box_px * shape->pixel_angstrom * per_angstrom);
    return isfinite(shell) ? (int)fmax(0, fmin(shell, shape->shell_count - 1)) : 0;
}

static void read_schedule(const firn_checkpoint *checkpoint, firn_model *model)
{
    const firn_checkpoint_file *file = &checkpoint->optimiser, *first = &checkpoint->models[0];
    firn_schedule *schedule = &model->schedule;
    schedule->iteration = checkpoint->iteration;
    schedule->current_size = count_of(first, "rlnCurrentImageSize", 0);
    schedule->resolution_shell =
        shell_of(&model->shape, 1 / firn_checkpoint_number(first, "rlnCurrentResolution", 0));
    schedule->best_resolution_shell =
        shell_of(&model->shape, firn_checkpoint_number(file, "rlnBestResolutionThusFar", 0));
    schedule->size_increment = count_of(file, "rlnIncrementImageSize", schedule->size_increment);
    schedule->high_fsc_at_limit = count_of(file, "rlnHasHighFscAtResolLimit", 0) > 0;
    schedule->iterations_without_gain = count_of(file, "rlnNumberOfIterWithoutResolutionGain", 0);
    schedule->iterations_without_change =
        count_of(file, "rlnNumberOfIterWithoutChangingAssignments", 0);
    schedule->accuracy_deg = measure_of(file, "rlnOverallAccuracyRotations");
    schedule->accuracy_angstrom = measure_of(file, "rlnOverallAccuracyTranslationsAngst");
    schedule->changes = (firn_changes){measure_of(file, "rlnChangesOptimalOrientations"),
                                       measure_of(file, "rlnChangesOptimalOffsets"),
                                       measure_of(file, "rlnChangesOptimalClasses")};
    schedule->smallest_changes = (firn_changes){measure_of(file, "rlnSmallestChangesOrientations"),
                                                measure_of(file, "rlnSmallestChangesOffsets"),
                                                measure_of(file, "rlnSmallestChangesClasses")};
}

/* The options have given the original steps. */
static firn_status read_sampling(const firn_settings *settings, firn_model *into, firn_error *err)
{
    firn_sampling *sampling = &into->sampling;
    const firn_checkpoint_file *file = &settings->checkpoint->sampling;
    const firn_checkpoint_file *model = &settings->checkpoint->models[0];
    firn_sampling_steps steps = {
        settings->checkpoint->planar ? FIRN_IN_PLANE : count_of(file, "rlnHealpixOrder", 0),
        firn_checkpoint_number(file, "rlnPsiStep", 0),
        firn_checkpoint_number(file, "rlnOffsetRange", 0),
        firn_checkpoint_number(file, "rlnOffsetStep", 0)};
    if (steps.psi_step_deg < 1e-3 || steps.offset_step_angstrom <= 0 ||
        steps.offset_range_angstrom < 0)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s': the steps must be positive", file->path);
    steps.psi_step_deg = 360 / fmax(1, round(360 / steps.psi_step_deg));
    sampling->steps = steps;
    sampling->perturbation = firn_checkpoint_number(file, "rlnSamplingPerturbInstance", 0);
    sampling->local = count_of(model, "rlnOrientationalPriorMode", 0) > 0;
    sampling->sigma_rot_deg = fmax(0, firn_checkpoint_number(model, "rlnSigmaPriorRotAngle", 0));
    sampling->sigma_tilt_deg = fmax(0, firn_checkpoint_number(model, "rlnSigmaPriorTiltAngle", 0));
    sampling->sigma_psi_deg = fmax(0, firn_checkpoint_number(model, "rlnSigmaPriorPsiAngle", 0));
    if (firn_helix_has_symmetry(&settings->helix))
        *firn_axial_grid_of(into) = firn_axial_grid_for(
            settings->helix.initial.rise_angstrom, steps.offset_step_angstrom,
            firn_checkpoint_number(file, "rlnHelicalOffsetStep", 0),
            settings->auto_refine &&
                steps.healpix_order >= settings->engine.auto_local_healpix_order);
    return FIRN_OK;
}

/* The sampling that a job with these options would start with, and its axial grid. */
static firn_sampling fresh_sampling(const firn_helix_options *helix,
                                    const firn_engine_options *options,
                                    const firn_model_shape *shape, firn_axial_grid *axial)
{
    firn_sampling sampling = firn_sampling_start(options, shape);
    if (firn_helix_has_symmetry(helix))
        *axial = firn_helix_follow_sampling(helix, options, NULL, &sampling);
    return sampling;
}

/* Lets the new command line change the checkpoint's sampling. */
static void renew_sampling(const firn_settings *settings, firn_engine_options options,
                           firn_model *model)
{
    firn_sampling *sampling = &model->sampling;
    if (settings->renewed.steps)
        sampling->steps = sampling->original =
            fresh_sampling(&settings->helix, &options, &model->shape, firn_axial_grid_of(model))
                .steps;
    if (settings->engine.perturbation == 0)
        sampling->perturbation = 0;
    if (!settings->renewed.sigmas && !settings->renewed.local_order)
        return;
    options.healpix_order = sampling->steps.healpix_order;
    if (settings->renewed.sigmas && settings->engine.local_search)
        options.auto_local_healpix_order = INT_MAX; /* new sigmas hold until the next order */
    firn_sampling fresh =
        fresh_sampling(&settings->helix, &options, &model->shape, &(firn_axial_grid){0});
    sampling->local = fresh.local;
    sampling->sigma_rot_deg = fresh.sigma_rot_deg;
    sampling->sigma_tilt_deg = fresh.sigma_tilt_deg;
    sampling->sigma_psi_deg = fresh.sigma_psi_deg;
}

/* ---- Directions and particles ---- */

/* A new HEALPix order starts with even weights, as it does within a run. */
static firn_status read_directions(firn_refinement *job, firn_error *err)
{
    const firn_checkpoint *checkpoint = job->settings->checkpoint;
    firn_model *model = job->engine.model;
    firn_directions_free(job->engine.directions);
    job->engine.directions = NULL;
    FIRN_TRY(firn_engine_update_directions(&job->engine, err));
    for (int c = 0; firn_shape_is_2d(&model->shape) && c < model->shape.class_count; c++)
        model->halves[0].direction_weight[c] = model->halves[0].classes[c].summary.weight;
    if (model->sampling.steps.healpix_order !=
        count_of(&checkpoint->sampling, "rlnHealpixOrder", 0))
        return FIRN_OK;

    int class_count = model->shape.class_count;
    size_t count = model->direction_count;
    for (int slot = 0; slot < model->shape.half_count * class_count; slot++) {
        int half = slot / class_count, c = slot % class_count;
        firn_table *table = NULL;
        firn_error reason;
        firn_status status = firn_checkpoint_class_block(checkpoint, half, "model_pdf_orient_", c,
                                                         model->direction_count, &table, &reason);
        const double *weights =
            status == FIRN_OK ? firn_table_reals(table, "rlnOrientationDistribution") : NULL;
        if (weights)
            memcpy(model->halves[half].direction_weight + c * count, weights,
                   count * sizeof *weights);
        else if (slot == 0 && !job->settings->engine.skip_rotate)
            firn_log_note("the checkpoint has other directions, so all start with equal weights");
    }
    return FIRN_OK;
}

/* Poses and norms have come with the particles. */
static void read_posteriors(const firn_particles *particles, firn_model *model)
{
    const double *likelihoods = firn_table_reals(particles->table, "rlnLogLikeliContribution");
    const double *maxima = firn_table_reals(particles->table, "rlnMaxValueProbDistribution");
    const double *chances = firn_table_reals(particles->table, FIRN_CLASS_PROBABILITY_LABEL);
    const int64_t *counts = firn_table_integers(particles->table, "rlnNrOfSignificantSamples");
    for (int64_t id = 0; id < particles->count; id++) {
        firn_assignment *assignment = &model->assignments[id];
        int32_t number = particles->class_number ? particles->class_number[id] : 0;
        if (number >= 1 && number <= model->shape.class_count)
            assignment->class_index = number - 1;
        assignment->log_likelihood = likelihoods ? likelihoods[id] : 0;
        assignment->max_probability = maxima ? maxima[id] : 0;
        if (chances && firn_findings_of(model))
            firn_class_probabilities_of(model)[id] = (float)chances[id];
        assignment->significant_count = counts ? (int32_t)counts[id] : 0;
    }
}

/* ---- Putting it together ---- */

/* The leader holds them all at first. */
static firn_status read_moments(firn_refinement *job, firn_error *err)
{
    firn_moment_store *store = &job->moments;
    int count = firn_team_leads(job->engine.team) ? store->class_count : 0;
    for (int c = 0; c < count; c++) {
        FIRN_TRY(firn_checkpoint_read_moments(job->settings->checkpoint, c, store->grid,
                                              &store->own[c], err));
        if (store->own[c].grid.reach > store->grid.reach)
            store->grid = store->own[c].grid;
    }
    return FIRN_OK;
}

static firn_status read_model(firn_refinement *job, firn_error *err)
{
    const firn_settings *settings = job->settings;
    const firn_checkpoint *checkpoint = settings->checkpoint;
    FIRN_TRY(firn_first_model_outline(job, err));
    firn_model *model = job->engine.model;
    int class_count = model->shape.class_count;
    for (int h = 0; h < model->shape.half_count; h++) {
        firn_half_model *half = &model->halves[h];
        FIRN_TRY(
            firn_checkpoint_restore_half(checkpoint, job->engine.data.particles, h, model, err));
        for (int c = 0; c < class_count; c++)
            half->classes[c].map = job->inputs.references[h * class_count + c];
        if (settings->renewed.sigma_offset || half->sigma_offset_angstrom <= 0)
            half->sigma_offset_angstrom = settings->sigma_offset_angstrom;
    }

    if (firn_findings_of(model))
        FIRN_TRY(firn_findings_read(checkpoint->models[0].star, checkpoint->models[0].path,
                                    class_count, firn_findings_of(model), err));
    read_schedule(checkpoint, model);
    if (settings->renewed.bodies) {
        firn_bodies_begin_model(job);
        return FIRN_OK;
    }
    if (settings->bodies_path)
        FIRN_TRY(firn_bodies_restore_poses(job, err));
    FIRN_TRY(read_sampling(settings, model, err));
    firn_record_apply(&checkpoint->record, model);
    firn_findings_reopen(model);
    renew_sampling(settings, job->engine.options, model);
    if (checkpoint->iteration > 0)
        read_posteriors(job->engine.data.particles, model);
    else if (checkpoint->record.format == 0) /* RELION has no resolution yet */
        firn_schedule_update_resolution(&settings->engine, model);
    FIRN_TRY(read_moments(job, err));
    return read_directions(job, err);
}

firn_status firn_checkpoint_restore(firn_refinement *job, firn_error *err)
{
    const firn_checkpoint *checkpoint = job->settings->checkpoint;
    firn_team *team = job->engine.team;
    firn_status status = check_fit(checkpoint, &job->engine.data, err);
    if (status == FIRN_OK && firn_team_leads(team))
        status = job->settings->renewed.bodies ? firn_bodies_begin_maps(job, err)
                                               : read_maps(checkpoint, &job->inputs, err);
    FIRN_TRY(firn_engine_agree(&job->engine, FIRN_COST_START, "reading the maps", status, err));

    status = firn_input_maps_match_leader(team, checkpoint->box_px, &job->inputs, err);
    if (status == FIRN_OK)
        status = read_model(job, err);
    FIRN_TRY(firn_engine_agree(&job->engine, FIRN_COST_START, "reading the model", status, err));
    team->broadcast(team, FIRN_LEADER, &job->moments.grid, sizeof job->moments.grid);
    for (int i = 0; i < job->inputs.reference_count; i++)
        team->broadcast(team, FIRN_LEADER, job->inputs.references[i], map_bytes(checkpoint));
    firn_input_maps_share_masks(team, checkpoint->box_px, &job->inputs);
    return FIRN_OK;
}
