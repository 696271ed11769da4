#include "job/first_model.h"

#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "engine/schedule.h"
#include "engine/spectra.h"
#include "job/first_noise.h"
#include "methods/gradient/method.h"
#include "methods/gradient/schedule.h"
#include "methods/helix/method.h"
#include "parallel/exchange.h"
#include "volume/fourier.h"

/* Contrast is judged below this resolution, where no usual CTF has changed its sign. */
#define CONTRAST_LIMIT_ANGSTROM 40.0

enum { LONGEST_PROFILE = 12 };

/* The first shells of the rotational averages' transforms. */
typedef struct {
    int length;
    double reference[LONGEST_PROFILE], images[LONGEST_PROFILE];
    double image_count;
} profiles;

/* ---- What needs no pixels ---- */

static firn_model_shape shape_of(const firn_refinement *job)
{
    const firn_settings *settings = job->settings;
    const firn_dataset *data = &job->data;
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
                              .helical = helical,
                              .planar = job->inputs.planar};
}

static void start_half(const firn_refinement *job, firn_half_model *half)
{
    const firn_model_shape *shape = &job->model->shape;
    half->norm_average = 1;
    half->sigma_offset_angstrom = job->settings->sigma_offset_angstrom;
    for (int g = 0; g < shape->scale_group_count; g++)
        half->group_scale[g] = 1;
    for (int c = 0; c < shape->class_count; c++) {
        half->classes[c].map = job->inputs.references[c % job->inputs.reference_count];
        half->classes[c].summary.weight = 1.0 / shape->class_count;
    }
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
                         job->settings->engine.mask_edge_px, shape.box_px);
    FIRN_TRY(firn_settings_check_dimensions(job->settings, shape.planar, err));
    FIRN_TRY(firn_model_create(&shape, &job->model, err));
    firn_model *model = job->model;
    model->seed = (uint32_t)job->settings->random_seed;
    firn_schedule_start(job->settings, model);
    for (int h = 0; h < shape.half_count; h++)
        start_half(job, &model->halves[h]);
    start_particles(job->data.particles, model);
    FIRN_TRY(firn_helix_job_start(job, err));
    FIRN_TRY(firn_gradient_job_start(job, err));
    if (job->settings->engine.skip_rotate && !shape.helical && !shape.planar &&
        !job->data.particles->has_angles)
        firn_log_warning("'%s' has no angles, and none are searched: all particles are taken for "
                         "the view along z",
                         job->data.particles->path);
    return firn_refinement_update_directions(job, err);
}

/* ---- References, on the leader ---- */

/* Sets tau2 in the first half's classes, as many as there are references. */
static firn_status filter_references(const firn_refinement *job, profiles *contrast,
                                     firn_error *err)
{
    const firn_settings *settings = job->settings;
    const firn_model_shape *shape = &job->model->shape;
    bool filters = firn_schedule_filters(settings, 0) && !settings->engine.from_scratch;
    firn_fourier *fourier = NULL;
    FIRN_TRY(firn_fourier_create(shape->box_px, firn_shape_dimensions(shape), &fourier, err));
    for (int c = 0; c < job->inputs.reference_count; c++) {
        double *tau2 = job->model->halves[0].classes[c].tau2;
        if (filters)
            firn_fourier_forward_lowpass(
                fourier, job->inputs.references[c],
                firn_shell_at(shape, settings->engine.initial_lowpass_angstrom));
        else
            firn_fourier_forward(fourier, job->inputs.references[c]);
        firn_fourier_power(fourier, tau2);
        for (int j = 0; j < shape->shell_count; j++)
            tau2[j] *= firn_gradient_fudge(settings, job->model);
        if (c == 0)
            firn_fourier_radial_mean(fourier, contrast->length, contrast->reference);
        if (filters)
            firn_fourier_inverse(fourier, job->inputs.references[c]);
    }
    firn_fourier_free(fourier);
    return FIRN_OK;
}

static int profile_length(const firn_model_shape *shape)
{
    double wanted = fmax(3, firn_shell_at(shape, CONTRAST_LIMIT_ANGSTROM) + 1);
    return (int)fmin(wanted, fmin(LONGEST_PROFILE, shape->box_px / 2));
}

/* Shell j has about pi j independent pixels. The products are in units of the mean image's noise,
 * so that chance alone gives no warning. */
static void warn_of_opposite_contrast(const firn_refinement *job, const profiles *contrast)
{
    double cross = 0, reference = 0, images = 0;
    for (int j = 1; j < contrast->length; j++) {
        double weight = FIRN_PI * j * contrast->image_count / firn_mean_noise(job->model, 0, j);
        cross += weight * contrast->reference[j] * contrast->images[j];
        reference += weight * contrast->reference[j] * contrast->reference[j];
        images += weight * contrast->images[j] * contrast->images[j];
    }
    if (cross < -4 * sqrt(reference) && cross < -0.5 * sqrt(reference * images))
        firn_log_warning(
            "THE PARTICLES' CONTRAST IS OPPOSITE TO THE REFERENCE'S: the mean image of "
            "'%s' has a correlation of %.2f with '%s' at low resolution. Both should "
            "be white on dark; extract with --invert_contrast, or multiply the "
            "reference by -1",
            job->settings->particles_path, cross / sqrt(reference * images),
            job->settings->reference_path);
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
        memmove(class->tau2, model->halves[0].classes[c % job->inputs.reference_count].tau2,
                (size_t)shells * sizeof *class->tau2);
        firn_spectra_start(&model->shape, mean_noise, particle_count, class);
        firn_spectra_summarise(model, class);
    }
    free(mean_noise);
    return FIRN_OK;
}

static firn_status finish_on_leader(firn_refinement *job, const firn_noise_sums *sums,
                                    profiles *contrast, firn_error *err)
{
    FIRN_TRY(filter_references(job, contrast, err));
    FIRN_TRY(firn_first_noise_finish(sums, job->model, contrast->length, contrast->images,
                                     &contrast->image_count, err));
    for (int h = 0; h < job->model->shape.half_count; h++)
        FIRN_TRY(start_spectra(job, h, err));
    if (!job->settings->engine.from_scratch)
        warn_of_opposite_contrast(job, contrast);
    return FIRN_OK;
}

/* Collective. Transforms may differ between processors in the last bit, so the leader's count. */
static void share_model(firn_refinement *job)
{
    firn_model *model = job->model;
    const firn_model_shape *shape = &model->shape;
    for (int i = 0; i < job->inputs.reference_count; i++)
        job->team->broadcast(job->team, FIRN_LEADER, job->inputs.references[i],
                             (size_t)firn_shape_voxels(shape) * sizeof(float));
    firn_input_maps_share_masks(job->team, shape->box_px, &job->inputs);
    for (int h = 0; h < shape->half_count; h++) {
        job->team->broadcast(job->team, FIRN_LEADER, model->halves[h].noise,
                             sizeof(double) * shape->optics_group_count * shape->shell_count);
        for (int c = 0; c < shape->class_count; c++)
            firn_refinement_share_spectra(job, FIRN_LEADER, &model->halves[h].classes[c]);
    }
}

static firn_status make_model(firn_refinement *job, firn_noise_sums *sums,
                              firn_first_averages **averages, firn_error *err)
{
    firn_team *team = job->team;
    firn_status status = firn_input_maps_match_leader(team, job->data.box_px, &job->inputs, err);
    if (status == FIRN_OK)
        status = firn_first_model_outline(job, err);
    FIRN_TRY(firn_refinement_agree(job, FIRN_COST_START, "making the model", status, err));

    profiles contrast = {.length = profile_length(&job->model->shape)};
    if (job->settings->engine.from_scratch)
        status = firn_first_averages_create(job, averages, err);
    if (status == FIRN_OK)
        status = firn_first_noise_sum(job, *averages, sums, err);
    FIRN_TRY(firn_refinement_agree(job, FIRN_COST_READ, "measuring the noise", status, err));

    team->sum(team, sums->block, (size_t)sums->block_length);
    if (*averages)
        status = firn_first_references_make(*averages, err);
    if (status == FIRN_OK && firn_team_leads(team))
        status = finish_on_leader(job, sums, &contrast, err);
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
