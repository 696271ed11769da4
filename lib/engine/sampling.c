#include "engine/sampling.h"

double firn_sampling_fine_step_deg(const firn_engine_options *options,
                                   const firn_sampling *sampling)
{
    return firn_angular_step_deg(&sampling->steps) / (1 << options->oversampling);
}

bool firn_sampling_in_local_phase(const firn_engine_options *options, const firn_sampling *sampling)
{
    return options->auto_sampling &&
           sampling->steps.healpix_order >= options->auto_local_healpix_order;
}

static void turn_local_if_due(const firn_engine_options *options, firn_sampling *sampling)
{
    if (!firn_sampling_in_local_phase(options, sampling))
        return;
    double step_deg = firn_sampling_fine_step_deg(options, sampling);
    sampling->local = true;
    sampling->sigma_rot_deg = sampling->sigma_psi_deg = 2 * step_deg;
    /* As in RELION, a run that starts in the local phase does not keep its own width. */
    bool at_start = sampling->original.healpix_order >= options->auto_local_healpix_order;
    if (!options->keeps_sigma_tilt || options->sigma_tilt_deg == 0 || at_start)
        sampling->sigma_tilt_deg = 2 * step_deg;
}

firn_sampling firn_sampling_start(const firn_engine_options *options, const firn_model_shape *shape)
{
    const double in_plane_step_deg = 10;
    bool in_plane = firn_shape_is_2d(shape);
    double psi_step_deg = options->psi_step_deg;
    if (psi_step_deg <= 0)
        psi_step_deg = in_plane ? in_plane_step_deg : firn_healpix_step_deg(options->healpix_order);
    firn_sampling_steps steps = {
        .healpix_order = in_plane ? FIRN_IN_PLANE : options->healpix_order,
        .psi_step_deg = 360.0 / firn_psi_count(psi_step_deg),
        .offset_range_angstrom = options->offset_range_px * shape->pixel_angstrom,
        .offset_step_angstrom = options->offset_step_px * shape->pixel_angstrom};
    firn_sampling sampling = {.steps = steps,
                              .original = steps,
                              .local = options->local_search,
                              .sigma_rot_deg = options->sigma_rot_deg,
                              .sigma_tilt_deg = options->sigma_tilt_deg,
                              .sigma_psi_deg = options->sigma_psi_deg};
    turn_local_if_due(options, &sampling);
    return sampling;
}

/* --auto_resol_angles never hastens the step to local searches. */
bool firn_sampling_lags_resolution(const firn_engine_options *options, const firn_model *model)
{
    double resolution_angstrom =
        firn_model_resolution_angstrom(model, model->schedule.resolution_shell);
    double step_deg = 360 / ceil(FIRN_PI * model->shape.diameter_angstrom / resolution_angstrom);
    return options->auto_resolution_angles &&
           step_deg < firn_sampling_fine_step_deg(options, &model->sampling) &&
           model->sampling.steps.healpix_order + 1 != options->auto_local_healpix_order;
}

static void refine_offsets(const firn_engine_options *options, firn_model *model)
{
    const firn_schedule *schedule = &model->schedule;
    firn_sampling_steps *steps = &model->sampling.steps;
    double step = (1 << options->oversampling) * fmin(1.5, 0.75 * schedule->accuracy_angstrom);
    if (model->shape.has_tilts) /* their offsets fill a ball */
        step = fmax(step, steps->offset_step_angstrom / 2);
    double range = fmax(1.5 * step, fmin(1.3 * steps->offset_range_angstrom,
                                         5 * schedule->changes.offset_angstrom));
    if (range > 4 * step)
        range /= 2;
    if (range > 4 * step)
        step = range / 4;
    if (step > steps->offset_step_angstrom)
        return;
    steps->offset_step_angstrom = step;
    steps->offset_range_angstrom = range;
}

/* As coarse as the accuracies allow, and never finer than was asked for. */
static void coarsen_sampling(const firn_engine_options *options, firn_model *model)
{
    const double accuracy_share = 0.8;
    firn_sampling *sampling = &model->sampling;
    firn_sampling_steps steps = sampling->original;
    for (int order = 0; order < steps.healpix_order; order++) {
        if (firn_healpix_step_deg(order + options->oversampling) <
            accuracy_share * model->schedule.accuracy_deg) {
            steps.healpix_order = order;
            steps.psi_step_deg = firn_healpix_step_deg(order);
        }
    }
    if (firn_shape_is_2d(&model->shape) && model->schedule.accuracy_deg < FIRN_UNMEASURED)
        steps.psi_step_deg =
            360.0 / firn_psi_count(fmax(steps.psi_step_deg,
                                        ldexp(accuracy_share * model->schedule.accuracy_deg,
                                              options->oversampling)));
    double step = ldexp(accuracy_share * model->schedule.accuracy_angstrom, options->oversampling);
    steps.offset_step_angstrom =
        fmax(steps.offset_step_angstrom, fmin(step, 0.95 * steps.offset_range_angstrom));
    sampling->steps = steps;
}

bool firn_sampling_is_fine_enough(const firn_engine_options *options, const firn_model *model)
{
    double step_deg = firn_sampling_fine_step_deg(options, &model->sampling);
    if (step_deg < options->finest_step_deg)
        return true;
    return step_deg < 0.75 * model->schedule.accuracy_deg &&
           (options->coarsest_step_deg == 0 || step_deg <= options->coarsest_step_deg);
}

void firn_sampling_raise_order(const firn_engine_options *options, firn_model *model)
{
    firn_sampling *sampling = &model->sampling;
    bool held_back = options->stays_global &&
                     sampling->steps.healpix_order + 1 >= options->auto_local_healpix_order;
    if (sampling->steps.healpix_order == FIRN_IN_PLANE)
        sampling->steps.psi_step_deg /= 2;
    else if (!held_back)
        sampling->steps.psi_step_deg = firn_healpix_step_deg(++sampling->steps.healpix_order);
    turn_local_if_due(options, sampling);
    model->schedule.iterations_without_gain = model->schedule.iterations_without_change = 0;
    model->schedule.smallest_changes = FIRN_UNMEASURED_CHANGES;
}

/* Says whether it was time to. */
static bool refine_sampling(const firn_engine_options *options, firn_model *model)
{
    firn_schedule *schedule = &model->schedule;
    bool stalled =
        schedule->iterations_without_gain >= 1 || firn_sampling_lags_resolution(options, model);
    if (schedule->iteration < 2 || !stalled || !firn_poses_have_settled(options, schedule))
        return false;
    schedule->fine_enough = firn_sampling_is_fine_enough(options, model);
    if (schedule->fine_enough)
        return false;
    firn_sampling_raise_order(options, model);
    refine_offsets(options, model);
    return true;
}

firn_sampling_change firn_sampling_update(const firn_engine_options *options, firn_model *model)
{
    if (options->auto_sampling)
        return refine_sampling(options, model) ? FIRN_SAMPLING_REFINED : FIRN_SAMPLING_KEPT;
    if (!options->allow_coarser_sampling || model->shape.class_count == 1 || options->skip_rotate)
        return FIRN_SAMPLING_KEPT;
    coarsen_sampling(options, model);
    return FIRN_SAMPLING_FITTED;
}
