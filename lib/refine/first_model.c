#include "refine/first_model.h"

#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "maps/fourier.h"
#include "refine/exchange.h"
#include "refine/first_noise.h"
#include "refine/first_survey.h"
#include "refine/gradient.h"
#include "refine/gradient_job.h"
#include "refine/helix_job.h"
#include "refine/schedule.h"
#include "refine/settings_stored.h"
#include "refine/spectra.h"

/* ---- What needs no pixels ---- */

static firn_model_shape shape_of(const firn_refinement *job)
{
    const firn_settings *settings = job->settings;
    const firn_dataset *data = &job->data;
    bool helical = settings->helix.enabled && !job->inputs.planar;
    double default_diameter =
        helical ? firn_helix_default_diameter_angstrom(data->box_px, data->pixel_angstrom,
                                                       settings->mask_edge_px)
                : (data->box_px - settings->mask_edge_px) * data->pixel_angstrom;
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
                              .helical = helical,
                              .planar = job->inputs.planar,
                              .origin = job->inputs.origin};
}

static int reference_of(const firn_refinement *job, int half, int class_index)
{
    return (half * job->model->shape.class_count + class_index) % job->inputs.reference_count;
}

/* The first class that starts from a reference. */
static firn_class_model *class_of(firn_model *model, int reference)
{
    int class_count = model->shape.class_count;
    return &model->halves[reference / class_count].classes[reference % class_count];
}

static void start_half(const firn_refinement *job, int h)
{
    firn_half_model *half = &job->model->halves[h];
    const firn_model_shape *shape = &job->model->shape;
    half->norm_average = 1;
    half->sigma_offset_angstrom = job->settings->sigma_offset_angstrom;
    for (int g = 0; g < shape->scale_group_count; g++)
        half->group_scale[g] = 1;
    for (int c = 0; c < shape->class_count; c++) {
        half->classes[c].map = job->inputs.references[reference_of(job, h, c)];
        half->classes[c].summary.weight = 1.0 / shape->class_count;
    }
}

/* A search that cannot leave the given angles needs them. The helix checks those of segments. */
static firn_status require_angles(const firn_settings *settings, const firn_model *model,
                                  firn_particles *particles, firn_error *err)
{
    const firn_sampling *sampling = &model->sampling;
    bool in_3d = !model->shape.planar, fixed = in_3d && settings->skip_rotate;
    const bool needed[3] = {fixed || (in_3d && sampling->sigma_rot_deg > 0),
                            fixed || (in_3d && sampling->sigma_tilt_deg > 0),
                            fixed || sampling->sigma_psi_deg > 0};
    const char *purpose = !fixed                 ? "a local search"
                          : settings->skip_align ? "--skip_align"
                                                 : "--skip_rotate";
    return firn_particles_start_from_angles(particles, needed, purpose, err);
}

static void start_particles(const firn_particles *particles, firn_model *model)
{
    for (int64_t id = 0; id < particles->count; id++) {
        int half = model->shape.half_count == 2 ? particles->half[id] - 1 : 0;
        model->half_of[id] = (uint8_t)half;
        model->halves[half].group_particle_count[particles->scale_group[id]]++;
        model->assignments[id] =
            (firn_assignment){.rot_deg = particles->rot_deg[id],
                              .tilt_deg = particles->tilt_deg[id],
                              .psi_deg = particles->psi_deg[id],
                              .origin_x_angstrom = particles->origin_x_angstrom[id],
                              .origin_y_angstrom = particles->origin_y_angstrom[id],
                              .norm_correction = particles->norm_correction[id],
                              .class_index = -1};
    }
}

firn_status firn_first_model_outline(firn_refinement *job, firn_error *err)
{
    firn_model_shape shape = shape_of(job);
    if (shape.diameter_angstrom <= 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--maskedge %d leaves nothing of a box of %d pixels; lower it, or give "
                         "--particle_diameter",
                         job->settings->mask_edge_px, shape.box_px);
    FIRN_TRY(firn_settings_check_dimensions(job->settings, shape.planar, err));
    FIRN_TRY(firn_model_create(&shape, &job->model, err));
    firn_model *model = job->model;
    model->seed = (uint32_t)job->settings->random_seed;
    firn_schedule_start(job->settings, model);
    for (int h = 0; h < shape.half_count; h++)
        start_half(job, h);
    if (!job->settings->checkpoint && !job->settings->helix.enabled)
        FIRN_TRY(require_angles(job->settings, model, job->data.particles, err));
    start_particles(job->data.particles, model);
    FIRN_TRY(firn_helix_job_start(job, err));
    FIRN_TRY(firn_gradient_job_start(job, err));
    return firn_refinement_update_directions(job, err);
}

/* ---- References, on the leader ---- */

/* Sets tau2 in the first class of each. */
static firn_status filter_references(const firn_refinement *job, firn_error *err)
{
    const firn_settings *settings = job->settings;
    const firn_model_shape *shape = &job->model->shape;
    bool filters = firn_schedule_filters(settings, 0) && !settings->from_scratch;
    firn_fourier *fourier = NULL;
    FIRN_TRY(firn_fourier_create(shape->box_px, firn_shape_dimensions(shape), &fourier, err));
    for (int c = 0; c < job->inputs.reference_count; c++) {
        double *tau2 = class_of(job->model, c)->tau2;
        if (filters)
            firn_fourier_forward_lowpass(fourier, job->inputs.references[c],
                                         firn_shell_at(shape, settings->initial_lowpass_angstrom));
        else
            firn_fourier_forward(fourier, job->inputs.references[c]);
        firn_fourier_power(fourier, tau2);
        for (int j = 0; j < shape->shell_count; j++)
            tau2[j] *= firn_gradient_fudge(settings, job->model);
        if (filters)
            firn_fourier_inverse(fourier, job->inputs.references[c]);
    }
    firn_fourier_free(fourier);
    return FIRN_OK;
}

/* ---- Putting it together ---- */

static firn_status start_spectra(const firn_refinement *job, int half, firn_error *err)
{
    firn_model *model = job->model;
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
    FIRN_TRY(firn_first_noise_finish(sums, job->model, err));
    for (int h = 0; h < job->model->shape.half_count; h++)
        FIRN_TRY(start_spectra(job, h, err));
    return FIRN_OK;
}

/* Collective. Transforms may differ between processors in the last bit, so the leader's count. */
static void share_model(firn_refinement *job)
{
    firn_model *model = job->model;
    const firn_model_shape *shape = &model->shape;
    for (int i = 0; i < job->inputs.reference_count; i++)
        firn_exchange_map(job, FIRN_LEADER, job->inputs.references[i]);
    firn_input_maps_share_masks(job->team, shape->box_px, &job->inputs);
    for (int h = 0; h < shape->half_count; h++) {
        job->team->broadcast(job->team, FIRN_LEADER, model->halves[h].noise,
                             sizeof(double) * shape->optics_group_count * shape->shell_count);
        for (int c = 0; c < shape->class_count; c++)
            firn_exchange_spectra(job, FIRN_LEADER, &model->halves[h].classes[c]);
    }
}

/* Collective. The table's norm corrections are for images that have not been normalised. */
static firn_status survey_images(firn_refinement *job, firn_error *err)
{
    firn_model *model = job->model;
    firn_survey_findings found = {0};
    firn_status status = FIRN_OK;
    if (firn_team_leads(job->team))
        status =
            firn_first_survey(job->settings, &job->data, &model->shape, &job->inputs, &found, err);
    FIRN_TRY(firn_refinement_agree(job, FIRN_COST_READ, "looking at the images", status, err));
    job->team->broadcast(job->team, FIRN_LEADER, &found, sizeof found);
    for (int64_t id = 0; found.normalised && id < model->shape.particle_count; id++)
        model->assignments[id].norm_correction = 1;
    if (found.other_grey_scale) {
        job->amended_settings = *job->settings;
        firn_settings_add_first_correlation(&job->amended_settings);
        job->settings = &job->amended_settings;
    }
    return FIRN_OK;
}

static firn_status make_model(firn_refinement *job, firn_noise_sums *sums,
                              firn_first_averages **averages, firn_error *err)
{
    firn_team *team = job->team;
    firn_status status = firn_input_maps_match_leader(team, job->data.box_px, &job->inputs, err);
    if (status == FIRN_OK)
        status = firn_first_model_outline(job, err);
    FIRN_TRY(firn_refinement_agree(job, FIRN_COST_START, "making the model", status, err));

    FIRN_TRY(survey_images(job, err));
    if (job->settings->from_scratch)
        status = firn_first_averages_create(job, averages, err);
    if (status == FIRN_OK)
        status = firn_first_noise_sum(job, *averages, sums, err);
    FIRN_TRY(firn_refinement_agree(job, FIRN_COST_READ, "measuring the noise", status, err));

    team->sum(team, sums->block, (size_t)sums->block_length);
    if (*averages)
        status = firn_first_references_make(*averages, err);
    if (status == FIRN_OK && firn_team_leads(team))
        status = finish_on_leader(job, sums, err);
    FIRN_TRY(firn_refinement_agree(job, FIRN_COST_START, "making the spectra", status, err));
    share_model(job);
    firn_schedule_update_resolution(job->settings, job->model);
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
