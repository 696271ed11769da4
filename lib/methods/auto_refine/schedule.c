#include "methods/auto_refine/schedule.h"

#include "geometry/directions.h"

/* Poses have found their peaks when they turn by less than this share of a step on average. */
#define SETTLED_STEP_SHARE (1.0 / 3)

/* A map that still gains more than this may yet show a particle a better peak. */
#define RAPID_GAIN 0.1

/* Under --relax_sym, particles change over to the right one of the related poses for many
 * iterations after the FSC has stalled. A climb would cross a limit on the tilt. Only the
 * schedule of grids goes on to a step that the user demands. */
bool firn_leaves_grid(const firn_engine_options *options)
{
    return !options->exhaustive && !options->skip_rotate && !options->always_cc &&
           options->coarsest_step_deg == 0 && options->relax_order <= 1 &&
           !firn_tilt_is_limited(options->tilt_limit_deg);
}

/* A tilt stack's peaks are found from a grid of 15 degrees. A finer global one would take all the
 * time of the job. */
static bool is_last_global(const firn_engine_options *options, const firn_model *model)
{
    enum { ORDER_FOR_TILTS = 2 };
    int order = model->sampling.steps.healpix_order;
    return order + 1 >= options->auto_local_healpix_order ||
           (model->shape.has_tilts && order >= ORDER_FOR_TILTS);
}

/* An earlier grid is cheap, so it is kept for as long as poses still settle. A stall alone proves
 * nothing: broad posteriors hand the reference back to both halves, so from a poor start the FSC
 * begins too high, and falls while the particles find their poses. Nor does it show those that
 * still change between the poses of a near symmetry. */
static bool grid_is_spent(const firn_engine_options *options, const firn_model *model)
{
    const firn_schedule *schedule = &model->schedule;
    const firn_sampling_steps *steps = &model->sampling.steps;
    bool stalled = schedule->iterations_without_gain >= 1;
    bool settled =
        schedule->changes.orientation_deg < SETTLED_STEP_SHARE * firn_angular_step_deg(steps);
    bool steady = firn_poses_have_settled(options, schedule);
    if (is_last_global(options, model))
        return (stalled && steady) || (settled && schedule->fsc_gain < RAPID_GAIN);
    return settled || ((stalled || firn_sampling_lags_resolution(options, model)) && steady);
}

/* Origins are known by now, and a climb mends what is left. Three by three offsets are enough, at
 * steps that move the particle about as much as the angular step does. */
static void narrow_offsets(const firn_model_shape *shape, firn_sampling_steps *steps)
{
    const double steps_in_range = 1.5;
    double turn_angstrom =
        shape->diameter_angstrom / 4 * firn_angular_step_deg(steps) * FIRN_RAD_PER_DEG;
    if (steps->offset_range_angstrom < steps->offset_step_angstrom)
        return;
    steps->offset_step_angstrom =
        fmin(turn_angstrom, steps->offset_range_angstrom / steps_in_range);
    steps->offset_range_angstrom = steps_in_range * steps->offset_step_angstrom;
}

firn_sampling_change firn_off_grid_update_sampling(const firn_engine_options *options,
                                                   firn_model *model)
{
    firn_schedule *schedule = &model->schedule;
    bool spent = model->sampling.off_grid && grid_is_spent(options, model);
    if (firn_sampling_in_local_phase(options, &model->sampling)) {
        schedule->fine_enough |= spent;
        return FIRN_SAMPLING_KEPT;
    }
    schedule->fine_enough = spent && firn_sampling_is_fine_enough(options, model);
    if (!spent || schedule->fine_enough)
        return FIRN_SAMPLING_KEPT;
    if (is_last_global(options, model))
        model->sampling.steps.healpix_order = options->auto_local_healpix_order - 1;
    firn_sampling_raise_order(options, model);
    narrow_offsets(&model->shape, &model->sampling.steps);
    schedule->fine_enough = firn_sampling_in_local_phase(options, &model->sampling);
    return FIRN_SAMPLING_REFINED;
}
