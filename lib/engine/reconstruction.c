#include "engine/reconstruction.h"

#include <string.h>

#include "backend/solvent.h"
#include "engine/schedule.h"
#include "engine/spectra.h"
#include "methods/helix/method.h"
#include "methods/regularisers/quarters.h"
#include "methods/regularisers/regularise.h"
#include "volume/centre.h"
#include "volume/mask.h"

/* The class's sum of Gamma under iterative gridding, otherwise 0. */
static double gridding_weight(const firn_refinement *job, const firn_iteration *step, int half,
                              int c)
{
    if (!job->settings->engine.iterative_gridding)
        return 0;
    return job->model->halves[half].classes[c].summary.weight * step->sums[half].totals->weight;
}

/* ---- Half sets ---- */

static firn_status reconstruct_unfiltered(const firn_refinement *job, const firn_iteration *step,
                                          float *const *maps, firn_error *err)
{
    for (int h = 0; h < 2; h++)
        FIRN_TRY(job->device->backend->reconstruct(
            job->device, h, NULL, gridding_weight(job, step, h, 0), NULL, maps[h], NULL, err));
    return FIRN_OK;
}

static firn_status make_masks(const firn_refinement *job, const firn_targets *to, firn_error *err)
{
    for (int h = 0; h < 2; h++)
        FIRN_TRY(firn_regularise_make_mask(job, to->compared[h], to->masks[h], err));
#pragma omp parallel for
    for (int64_t i = 0; i < firn_shape_voxels(&job->model->shape); i++)
        to->masks[2][i] = (to->masks[0][i] + to->masks[1][i]) / 2;
    return FIRN_OK;
}

static firn_status correlate_in_mask(firn_refinement *job, const firn_iteration *step,
                                     const firn_targets *to, double *fsc, firn_error *err)
{
    const firn_model *model = job->model;
    const float *const maps[] = {to->compared[0], to->compared[1]};
    firn_draw_key key = {model->seed, FIRN_DRAW_PHASES, (uint32_t)model->schedule.iteration, 0};
    if (!job->correlator)
        FIRN_TRY(firn_correlator_create(model->shape.box_px, &job->correlator, err));
    FIRN_TRY(reconstruct_unfiltered(job, step, to->compared, err));
    if (to->masks[0])
        FIRN_TRY(make_masks(job, to, err));
    const float *mask = to->masks[0] ? to->masks[2] : job->inputs.solvent_mask;
    return firn_correlate_solvent_corrected(job->correlator, job->device, maps, mask,
                                            model->schedule.current_size / 2, key, fsc, err);
}

/* The final half maps must not share anything, so they come before the low-resolution join. */
static firn_status compare_halves(firn_refinement *job, const firn_iteration *step,
                                  const firn_targets *to, firn_error *err)
{
    firn_device *device = job->device;
    const firn_backend *backend = device->backend;
    firn_model *model = job->model;
    if (model->schedule.converged)
        FIRN_TRY(reconstruct_unfiltered(job, step, to->unfiltered, err));

    int join_shell = firn_schedule_join_shell(job->settings, model);
    if (join_shell >= 0)
        FIRN_TRY(backend->join_sums(device, 0, 1, join_shell, err));
    double *fsc = model->halves[0].classes[0].fsc;
    FIRN_TRY(to->compared[0] ? correlate_in_mask(job, step, to, fsc, err)
                             : backend->correlate_sums(device, 0, 1, fsc, err));
    memcpy(model->halves[1].classes[0].fsc, fsc, (size_t)model->shape.shell_count * sizeof *fsc);
    return model->schedule.converged ? backend->add_sums(device, 0, 1, err) : FIRN_OK;
}

/* ---- One map ---- */

static firn_status estimate_spectra(const firn_refinement *job, const firn_iteration *step,
                                    const firn_targets *to, int half, int c, firn_error *err)
{
    const firn_model *model = job->model;
    firn_class_model *class = &model->halves[half].classes[c];
    int shells = model->shape.shell_count, slot = half * model->shape.class_count + c;
    double fudge = job->settings->engine.tau2_fudge;

    FIRN_TRY(job->device->backend->mean_weights(job->device, slot, class->sigma2, err));
    firn_spectra_invert_weights(shells, job->settings->engine.padding, class);
    if (model->shape.half_count == 2)
        firn_spectra_from_fsc(shells, fudge, model->schedule.converged, class);
    else
        firn_spectra_from_power(shells, step->reference_power + (int64_t)slot * shells,
                                to->ssnr_gain, fudge, class);
    if (!firn_spectra_are_finite(shells, class))
        return firn_fail(err, FIRN_NUMERIC_ERROR,
                         "the sums of class %d are not finite; check that the images are "
                         "normalised, and that the reference has their grey scale",
                         c + 1);
    for (int j = 0; j < shells; j++)
        to->prior[j] = fudge * class->tau2[j];
    return FIRN_OK;
}

static bool flattens(const firn_refinement *job)
{
    return job->settings->engine.flatten_solvent && !job->model->schedule.converged;
}

/* As in RELION, the last maps stay where the particles' origins put them. */
static bool centres(const firn_refinement *job)
{
    const firn_schedule *schedule = &job->model->schedule;
    return job->settings->engine.center_classes && !schedule->converged &&
           schedule->iteration < firn_settings_last_iteration(job->settings);
}

static bool has_regions(const firn_refinement *job)
{
    return flattens(job) && (job->inputs.second_mask || job->inputs.lowpass_mask);
}

static firn_status find_flattening(firn_refinement *job, firn_map_filter *filter, firn_error *err)
{
    const firn_model_shape *shape = &job->model->shape;
    *filter = (firn_map_filter){.flatten = flattens(job),
                                .mask = job->inputs.solvent_mask,
                                .radius_px =
                                    (float)(shape->diameter_angstrom / (2 * shape->pixel_angstrom)),
                                .edge_px = (float)job->settings->engine.mask_edge_px};
    return firn_helix_job_flattening(job, filter, err);
}

static firn_status finish_on_host(const firn_refinement *job, const firn_map_filter *flattening,
                                  firn_helix_fit *fit, float *map, firn_error *err)
{
    const firn_model *model = job->model;
    const firn_model_shape *shape = &model->shape;
    FIRN_TRY(firn_helix_job_symmetrise(job, fit, map, err));
    if (centres(job))
        FIRN_TRY(firn_map_centre(
            shape->box_px, 3, model->sampling.steps.offset_range_angstrom / shape->pixel_angstrom,
            map, err));
    if (!has_regions(job))
        return flattening->flatten
                   ? job->device->backend->filter_map(job->device, flattening, map, err)
                   : FIRN_OK;
    firn_solvent_regions regions = {.lowpass_mask = job->inputs.lowpass_mask,
                                    .second_mask = job->inputs.second_mask};
    if (regions.lowpass_mask)
        regions.lowpass_shell =
            (int)fmin(fmax(1, round(firn_shell_at(shape, job->settings->engine.lowpass_angstrom))),
                      shape->box_px);
    return firn_solvent_flatten(job->device, shape->box_px, flattening, &regions, map, err);
}

/* The device flattens a map as it makes it, unless the host has work on it first. */
static firn_status make_map(firn_refinement *job, const firn_iteration *step,
                            const firn_targets *to, int half, int c, firn_error *err)
{
    const firn_settings *settings = job->settings;
    const firn_model_shape *shape = &job->model->shape;
    firn_class_model *class = &job->model->halves[half].classes[c];
    int slot = half * shape->class_count + c;
    const float *own_mask = job->model->schedule.converged ? NULL : to->masks[half];
    bool on_host = firn_helix_has_symmetry(&settings->helix) || centres(job) || has_regions(job) ||
                   own_mask || firn_filters_locally(job);
    firn_map_filter flattening, filter = {0};
    FIRN_TRY(find_flattening(job, &flattening, err));
    if (!on_host)
        filter = flattening;
    if (firn_schedule_filters(settings, job->model->schedule.iteration)) {
        filter.lowpass_shell = firn_shell_at(shape, settings->engine.initial_lowpass_angstrom);
        firn_spectra_lowpass(shape->shell_count, filter.lowpass_shell, class);
    }
    FIRN_TRY(job->device->backend->reconstruct(job->device, slot, to->prior,
                                               gridding_weight(job, step, half, c), &filter,
                                               to->maps[slot], class->completeness, err));
    if (firn_filters_locally(job))
        FIRN_TRY(firn_regularise_locally(job, step, half, gridding_weight(job, step, half, c),
                                         to->maps[slot], err));
    if (own_mask)
        firn_mask_multiply(own_mask, firn_shape_voxels(shape), to->maps[slot], to->maps[slot]);
    firn_helix_fit *fit = &to->fits[c * to->model_count + half];
    *fit = (firn_helix_fit){.helix = class->summary.helix};
    return on_host ? finish_on_host(job, &flattening, fit, to->maps[slot], err) : FIRN_OK;
}

static firn_status reconstruct_class(firn_refinement *job, const firn_iteration *step,
                                     const firn_targets *to, int class_index, firn_error *err)
{
    const firn_model *model = job->model;
    for (int h = 0; h < 2 && firn_needs_quarters(job); h++)
        FIRN_TRY(firn_quarters_add(job, step, h, err));
    for (int h = 0; h < model->shape.half_count; h++)
        FIRN_TRY(firn_helix_job_complete_sums(job, h * model->shape.class_count + class_index,
                                              model->halves[h].classes[class_index].summary.helix,
                                              err));
    if (model->shape.half_count == 2)
        FIRN_TRY(compare_halves(job, step, to, err));
    for (int h = 0; h < to->model_count; h++) {
        FIRN_TRY(estimate_spectra(job, step, to, h, class_index, err));
        FIRN_TRY(make_map(job, step, to, h, class_index, err));
    }
    return FIRN_OK;
}

firn_status firn_reconstruct_class(firn_refinement *job, const firn_iteration *step,
                                   const firn_targets *to, int class_index, firn_error *err)
{
    firn_targets own = *to;
    for (int i = 0; i < 3 && job->settings->auto_mask; i++)
        FIRN_TRY(firn_map_store_get(job->work_maps, 0, FIRN_WORK_MASKS + i, &own.masks[i], err));
    return reconstruct_class(job, step, &own, class_index, err);
}
