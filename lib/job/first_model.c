#include "job/first_model.h"

#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "engine/sampling.h"
#include "engine/schedule.h"
#include "engine/spectra.h"
#include "job/first_noise.h"
#include "job/first_survey.h"
#include "job/settings/stored.h"
#include "volume/filter.h"
#include "volume/shells.h"

/* ---- What needs no pixels ---- */

static firn_model_shape shape_of(const firn_refinement *job)
{
    const firn_settings *settings = job->settings;
    const firn_dataset *data = &job->engine.data;
    bool helical = settings->helix.enabled && !job->inputs.planar;
    double default_diameter =
        helical ? firn_helix_default_diameter_angstrom(data->box_px, data->pixel_angstrom,
                                                       settings->engine.mask_edge_px)
                : (data->box_px - settings->engine.mask_edge_px) * data->pixel_angstrom;
    return (firn_model_shape){.box_px = data->box_px,
                              .shell_count = data->box_px / 2 + 1,
                              .pixel_angstrom = data->pixel_angstrom,
                              .diameter_angstrom = settings->particle_diameter_angstrom > 0
                                                       ? settings->particle_diameter_angstrom
                                                       : default_diameter,
                              .class_count = job->inputs.class_count,
                              .half_count = settings->split_halves ? 2 : 1,
                              .optics_group_count = data->particles->optics_count,
                              .scale_group_count = data->particles->scale_group_count,
                              .particle_count = data->particles->count,
                              .dimensions = job->inputs.planar ? 2 : 3,
                              .has_tilts = data->particles->tilts != NULL,
                              .origin = job->inputs.origin};
}

static int reference_of(const firn_refinement *job, int half, int class_index)
{
    return (half * job->engine.model->shape.class_count + class_index) %
           job->inputs.reference_count;
}

/* The first class that starts from a reference. */
static firn_class_model *class_of(firn_model *model, int reference)
{
    int class_count = model->shape.class_count;
    return &model->halves[reference / class_count].classes[reference % class_count];
}

/* A search that cannot leave the given angles needs them. The helix checks those of segments. */
static firn_status require_angles(const firn_settings *settings, const firn_model_shape *shape,
                                  firn_particles *particles, firn_error *err)
{
    firn_engine_options options = settings->engine;
    options.auto_sampling |= settings->auto_refine;
    firn_sampling sampling = firn_sampling_start(&options, shape);
    bool in_3d = !firn_shape_is_2d(shape), fixed = in_3d && settings->engine.skip_rotate;
    const bool needed[3] = {fixed || (in_3d && sampling.sigma_rot_deg > 0),
                            fixed || (in_3d && sampling.sigma_tilt_deg > 0),
                            fixed || sampling.sigma_psi_deg > 0};
    const char *purpose = !fixed                        ? "a local search"
                          : settings->engine.skip_align ? "--skip_align"
                                                        : "--skip_rotate";
    return firn_particles_start_from_angles(particles, needed, purpose, err);
}

firn_status firn_first_model_outline(firn_refinement *job, firn_error *err)
{
    firn_model_shape shape = shape_of(job);
    if (shape.diameter_angstrom <= 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--maskedge %d leaves nothing of a box of %d pixels; lower it, or give "
                         "--particle_diameter",
                         job->settings->engine.mask_edge_px, shape.box_px);
    if (shape.has_tilts && firn_shape_is_2d(&shape))
        return firn_fail(err, FIRN_BAD_INPUT, "tilt stacks need a 3D map as --ref");
    FIRN_TRY(firn_settings_check_dimensions(job->settings, firn_shape_is_2d(&shape), err));
    firn_engine *engine = &job->engine;
    const firn_input_maps *inputs = &job->inputs;
    if (!job->settings->checkpoint && !job->settings->helix.enabled)
        FIRN_TRY(require_angles(job->settings, &shape, engine->data.particles, err));
    FIRN_TRY(firn_engine_create_model(engine, &shape, (uint32_t)job->settings->random_seed, err));
    for (int h = 0; h < shape.half_count; h++) {
        firn_half_model *half = &engine->model->halves[h];
        half->sigma_offset_angstrom = job->settings->sigma_offset_angstrom;
        for (int c = 0; c < shape.class_count; c++)
            half->classes[c].map = inputs->references[reference_of(job, h, c)];
    }
    engine->from_one_map = inputs->from_one_map;
    engine->solvent_mask = inputs->solvent_mask;
    engine->second_mask = inputs->second_mask;
    engine->lowpass_mask = inputs->lowpass_mask;
    FIRN_TRY(firn_input_priors_read(job->settings, engine, &job->priors, err));
    FIRN_TRY(firn_refinement_add_methods(job, err));
    return firn_engine_start(engine, err);
}

/* ---- References, on the leader ---- */

/* Sets tau2 in the first class of each. */
static firn_status filter_references(const firn_refinement *job, firn_error *err)
{
    const firn_settings *settings = job->settings;
    const firn_model_shape *shape = &job->engine.model->shape;
    bool filters = firn_schedule_filters(&settings->engine, 0) && !settings->engine.from_scratch;
    firn_fourier *fourier = NULL;
    FIRN_TRY(firn_fourier_create(shape->box_px, shape->dimensions, &fourier, err));
    for (int c = 0; c < job->inputs.reference_count; c++) {
        double *tau2 = class_of(job->engine.model, c)->tau2;
        if (filters)
            firn_fourier_forward_lowpass(
                fourier, job->inputs.references[c],
                firn_shell_at(shape, settings->engine.initial_lowpass_angstrom));
        else
            firn_fourier_forward(fourier, job->inputs.references[c]);
        firn_fourier_power(fourier, tau2);
        for (int j = 0; j < shape->shell_count; j++)
            tau2[j] = job->priors.tau2 ? job->priors.tau2[j]
                                       : tau2[j] * firn_settings_fudge(settings, job->engine.model);
        if (filters)
            firn_fourier_inverse(fourier, job->inputs.references[c]);
    }
    firn_fourier_free(fourier);
    return FIRN_OK;
}

/* ---- Putting it together ---- */

static firn_status start_spectra(const firn_refinement *job, int half, firn_error *err)
{
    firn_model *model = job->engine.model;
    int shells = model->shape.shell_count;
    double *mean_noise = NULL, particle_count = 0;
    FIRN_TRY(FIRN_ALLOCATE(mean_noise, shells, err));
    for (int j = 0; j < shells; j++)
        mean_noise[j] = firn_mean_noise(model, half, j);
    for (int g = 0; g < model->shape.scale_group_count; g++)
        particle_count += (double)model->halves[half].group_particle_count[g];
    for (int c = 0; c < model->shape.class_count; c++) {
        firn_class_model *class = &model->halves[half].classes[c];
        memmove(class->tau2, class_of(model, reference_of(job, half, c))->tau2,
                (size_t)shells * sizeof *class->tau2);
        firn_spectra_start(&model->shape, mean_noise, particle_count, class);
        firn_spectra_summarise(model, class);
    }
    free(mean_noise);
    return FIRN_OK;
}

static firn_status finish_on_leader(firn_refinement *job, const firn_noise_sums *sums,
                                    firn_error *err)
{
    FIRN_TRY(filter_references(job, err));
    FIRN_TRY(firn_first_noise_finish(sums, job->engine.model, err));
    for (int h = 0; h < job->engine.model->shape.half_count; h++)
        FIRN_TRY(start_spectra(job, h, err));
    return FIRN_OK;
}

/* Collective. Transforms may differ between processors in the last bit, so the leader's count. */
static void share_model(firn_refinement *job)
{
    firn_model *model = job->engine.model;
    const firn_model_shape *shape = &model->shape;
    for (int i = 0; i < job->inputs.reference_count; i++)
        job->engine.team->broadcast(job->engine.team, FIRN_LEADER, job->inputs.references[i],
                                    (size_t)firn_shape_voxels(shape) * sizeof(float));
    firn_input_maps_share_masks(job->engine.team, shape->box_px, &job->inputs);
    for (int h = 0; h < shape->half_count; h++) {
        job->engine.team->broadcast(job->engine.team, FIRN_LEADER, model->halves[h].noise,
                                    sizeof(double) * shape->optics_group_count *
                                        shape->shell_count);
        for (int c = 0; c < shape->class_count; c++)
            job->engine.team->broadcast(
                job->engine.team, FIRN_LEADER, model->halves[h].classes[c].ssnr,
                sizeof(double) * FIRN_CLASS_SPECTRUM_COUNT * shape->shell_count);
    }
}

/* Collective. The table's norm corrections are for images that have not been normalised. */
static firn_status survey_images(firn_refinement *job, firn_error *err)
{
    firn_model *model = job->engine.model;
    firn_survey_findings found = {0};
    firn_status status = FIRN_OK;
    if (firn_team_leads(job->engine.team))
        status = firn_first_survey(job->settings, &job->engine.data, &model->shape, &job->inputs,
                                   &found, err);
    FIRN_TRY(firn_engine_agree(&job->engine, FIRN_COST_READ, "looking at the images", status, err));
    job->engine.team->broadcast(job->engine.team, FIRN_LEADER, &found, sizeof found);
    for (int64_t id = 0; found.normalised && id < model->shape.particle_count; id++)
        model->assignments[id].norm_correction = 1;
    if (found.other_grey_scale) {
        job->amended_settings = *job->settings;
        firn_settings_add_first_correlation(&job->amended_settings);
        job->settings = &job->amended_settings;
        job->engine.options.first_iteration_cc = true;
    }
    return FIRN_OK;
}

static firn_status make_model(firn_refinement *job, firn_noise_sums *sums,
                              firn_first_averages **averages, firn_error *err)
{
    firn_team *team = job->engine.team;
    firn_status status =
        firn_input_maps_match_leader(team, job->engine.data.box_px, &job->inputs, err);
    if (status == FIRN_OK)
        status = firn_first_model_outline(job, err);
    FIRN_TRY(firn_engine_agree(&job->engine, FIRN_COST_START, "making the model", status, err));

    FIRN_TRY(survey_images(job, err));
    firn_model_source source = {.team = team,
                                .options = &job->engine.options,
                                .data = &job->engine.data,
                                .model = job->engine.model,
                                .symmetry = job->engine.symmetry,
                                .image_count = job->settings->noise_particle_count,
                                .no_blobs = job->settings->no_blobs,
                                .references = job->inputs.references};
    if (job->settings->engine.from_scratch)
        status = firn_first_averages_create(&source, averages, err);
    if (status == FIRN_OK)
        status = firn_first_noise_sum(&source, *averages, sums, err);
    FIRN_TRY(firn_engine_agree(&job->engine, FIRN_COST_READ, "measuring the noise", status, err));

    team->sum(team, sums->block, (size_t)sums->block_length);
    if (*averages)
        status = firn_first_references_make(*averages, err);
    if (status == FIRN_OK && firn_team_leads(team))
        status = finish_on_leader(job, sums, err);
    FIRN_TRY(firn_engine_agree(&job->engine, FIRN_COST_START, "making the spectra", status, err));
    share_model(job);
    firn_schedule_update_resolution(&job->settings->engine, job->engine.model);
    return FIRN_OK;
}

firn_status firn_first_model_make(firn_refinement *job, firn_error *err)
{
    firn_noise_sums sums = {0};
    firn_first_averages *averages = NULL;
    firn_status status = make_model(job, &sums, &averages, err);
    firn_first_averages_free(averages);
    free(sums.block);
    return status;
}
