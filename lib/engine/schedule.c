#include "engine/schedule.h"

#include "base/random.h"
#include "geometry/grid.h"
#include "methods/gradient/schedule.h"
#include "volume/volume_math.h"

static const firn_changes unmeasured_changes = {FIRN_UNMEASURED, FIRN_UNMEASURED, FIRN_UNMEASURED};

static int least(int a, int b)
{
    return a < b ? a : b;
}

static int greatest(int a, int b)
{
    return a > b ? a : b;
}

static double fine_step_deg(const firn_settings *settings, const firn_sampling *sampling)
{
    return firn_angular_step_deg(&sampling->steps) / (1 << settings->engine.oversampling);
}

static bool samples_automatically(const firn_settings *settings)
{
    return settings->auto_refine || settings->engine.auto_sampling;
}

static bool in_local_phase(const firn_settings *settings, const firn_sampling *sampling)
{
    return samples_automatically(settings) &&
           sampling->steps.healpix_order >= settings->engine.auto_local_healpix_order;
}

bool firn_schedule_helix_is_local(const firn_settings *settings, const firn_sampling *sampling)
{
    if (samples_automatically(settings))
        return in_local_phase(settings, sampling);
    return sampling->sigma_rot_deg > 0 && sampling->sigma_tilt_deg > 0 &&
           sampling->sigma_psi_deg > 0;
}

static void turn_local_if_due(const firn_settings *settings, firn_sampling *sampling)
{
    if (!in_local_phase(settings, sampling))
        return;
    double step_deg = fine_step_deg(settings, sampling);
    sampling->local = true;
    sampling->sigma_rot_deg = sampling->sigma_psi_deg = 2 * step_deg;
    /* As in RELION, a run that starts in the local phase does not keep its own width. */
    bool at_start = sampling->original.healpix_order >= settings->engine.auto_local_healpix_order;
    if (!settings->helix.keep_tilt_prior || settings->engine.sigma_tilt_deg == 0 || at_start)
        sampling->sigma_tilt_deg = 2 * step_deg;
    if (firn_helix_has_symmetry(&settings->helix))
        sampling->sigma_rot_deg *=
            firn_helix_rot_widening(settings->helix.initial, sampling->axial, step_deg);
}

static void start_axial_grid(const firn_settings *settings, firn_sampling *sampling)
{
    const firn_helix_options *helix = &settings->helix;
    if (firn_helix_has_symmetry(helix))
        sampling->axial =
            firn_axial_grid_for(helix->initial.rise_angstrom, sampling->steps.offset_step_angstrom,
                                helix->offset_step_angstrom, in_local_phase(settings, sampling));
}

void firn_schedule_start(const firn_settings *settings, firn_model *model)
{
    const double planar_step_deg = 10;
    bool planar = model->shape.planar;
    double psi_step_deg = settings->engine.psi_step_deg > 0 ? settings->engine.psi_step_deg
                          : planar                          ? planar_step_deg
                                   : firn_healpix_step_deg(settings->engine.healpix_order);
    firn_sampling_steps steps = {
        .healpix_order = planar ? FIRN_IN_PLANE : settings->engine.healpix_order,
        .psi_step_deg = 360.0 / firn_psi_count(psi_step_deg),
        .offset_range_angstrom = settings->engine.offset_range_px * model->shape.pixel_angstrom,
        .offset_step_angstrom = settings->engine.offset_step_px * model->shape.pixel_angstrom};
    model->sampling = (firn_sampling){.steps = steps,
                                      .original = steps,
                                      .local = settings->engine.local_search,
                                      .sigma_rot_deg = settings->engine.sigma_rot_deg,
                                      .sigma_tilt_deg = settings->engine.sigma_tilt_deg,
                                      .sigma_psi_deg = settings->engine.sigma_psi_deg};
    start_axial_grid(settings, &model->sampling);
    turn_local_if_due(settings, &model->sampling);
    model->schedule = (firn_schedule){.size_increment = settings->engine.size_increment,
                                      .accuracy_deg = FIRN_UNMEASURED,
                                      .accuracy_angstrom = FIRN_UNMEASURED,
                                      .changes = unmeasured_changes,
                                      .smallest_changes = unmeasured_changes};
}

double firn_shell_at(const firn_model_shape *shape, double resolution_angstrom)
{
    return shape->box_px * shape->pixel_angstrom / resolution_angstrom;
}

/* The same as a whole shell of the box. */
static int nearest_shell(const firn_model_shape *shape, double resolution_angstrom)
{
    double shell = round(firn_shell_at(shape, resolution_angstrom));
    return (int)fmax(1, fmin(shell, shape->box_px / 2));
}

int firn_last_resolved_shell(const double *ssnr, int shell_count)
{
    int shell = 0;
    while (shell + 1 < shell_count && ssnr[shell + 1] >= 1)
        shell++;
    return shell;
}

bool firn_schedule_correlates(const firn_settings *settings, int iteration)
{
    return settings->engine.always_cc || (settings->engine.first_iteration_cc && iteration == 1);
}

bool firn_schedule_filters(const firn_settings *settings, int iteration)
{
    return settings->engine.initial_lowpass_angstrom > 0 &&
           (iteration == 0 || (settings->engine.first_iteration_cc && iteration == 1));
}

double firn_schedule_first_shell(const firn_settings *settings, const firn_model_shape *shape)
{
    if (settings->engine.initial_lowpass_angstrom > 0)
        return firn_shell_at(shape, settings->engine.initial_lowpass_angstrom);
    return round(0.07 * shape->box_px);
}

int firn_schedule_next_size(const firn_model *model)
{
    const firn_schedule *schedule = &model->schedule;
    int largest_radius = model->shape.box_px / 2;
    int margin = least(schedule->size_increment, largest_radius);
    if (schedule->high_fsc_at_limit && model->halves[0].average_pmax > 0.1)
        margin = (int)round(model->shape.box_px / 8.0);
    return 2 * least(largest_radius, schedule->resolution_shell + margin);
}

/* Pass 1 needs no detail finer than what one angular step moves at the particle's rim. */
static int coarse_size(const firn_settings *settings, const firn_model *model)
{
    double step_deg = firn_angular_step_deg(&model->sampling.steps);
    double margin = model->shape.planar ? 1.5 : 1.2;
    double rim_step_angstrom = FIRN_PI * model->shape.diameter_angstrom * step_deg / 360;
    double size = 2 * ceil(margin * firn_shell_at(&model->shape, rim_step_angstrom));
    if (settings->engine.coarse_size_px > 0)
        size = fmin(size, settings->engine.coarse_size_px);
    return (int)fmin(size, model->schedule.current_size);
}

static void set_sizes(const firn_settings *settings, firn_model *model)
{
    firn_schedule *schedule = &model->schedule;
    schedule->current_size =
        schedule->converged ? model->shape.box_px / 2 * 2 : firn_schedule_next_size(model);
    schedule->alignment_size = schedule->coarse_size = schedule->current_size;
    if (settings->engine.highres_limit_angstrom > 0)
        schedule->alignment_size = schedule->coarse_size =
            least(schedule->current_size,
                  2 * nearest_shell(&model->shape, settings->engine.highres_limit_angstrom));
    else if (settings->engine.oversampling > 0)
        schedule->coarse_size = coarse_size(settings, model);
}

static bool poses_have_settled(const firn_settings *settings, const firn_schedule *schedule)
{
    return settings->engine.auto_ignore_angles || schedule->iterations_without_change >= 1;
}

/* 0 for all particles. */
static int64_t subset_size(const firn_settings *settings, const firn_model *model)
{
    enum { ITERATIONS_PER_PHASE = 5 };
    if (settings->gradient.enabled)
        return firn_gradient_batch_size(settings, model);
    double all = (double)model->shape.particle_count;
    double first = (model->shape.planar ? 100.0 : 1500.0) * model->shape.class_count;
    double sizes[] = {first, 3 * first, fmax(3 * first, floor(0.3 * all)), all};
    double size = sizes[least((model->schedule.iteration - 1) / ITERATIONS_PER_PHASE, 3)];
    return settings->engine.fast_subsets && size < all ? (int64_t)size : 0;
}

/* Selection sampling (Knuth, The Art of Computer Programming 2, 3.4.2). */
void firn_schedule_choose_subset(const firn_model *model, bool *chosen)
{
    int64_t count = model->shape.particle_count, wanted = model->schedule.subset_size;
    for (int64_t id = 0; id < count; id++) {
        firn_draw_key key = {model->seed, FIRN_DRAW_SHUFFLE, (uint32_t)model->schedule.iteration,
                             id};
        double draw = model->seed == 0 ? 0 : firn_random_uniform(key, 0);
        chosen[id] = draw * (double)(count - id) < (double)wanted;
        wanted -= chosen[id];
    }
}

void firn_schedule_begin_iteration(const firn_settings *settings, firn_model *model)
{
    firn_schedule *schedule = &model->schedule;
    schedule->iteration++;
    schedule->converged =
        settings->force_converge || settings->join_halves ||
        (settings->auto_refine && schedule->fine_enough && schedule->iterations_without_gain >= 1 &&
         poses_have_settled(settings, schedule));
    schedule->subset_size = subset_size(settings, model);
    schedule->descends = firn_gradient_descends(settings, schedule->iteration);
    set_sizes(settings, model);
    firn_draw_key key = {model->seed, FIRN_DRAW_PERTURBATION, (uint32_t)schedule->iteration, 0};
    model->sampling.perturbation = firn_perturbation_next(
        model->sampling.perturbation, settings->engine.perturbation, firn_random_uniform(key, 0));
}

/* --auto_resol_angles never hastens the step to local searches. */
static bool resolution_needs_finer_angles(const firn_settings *settings, const firn_model *model)
{
    double resolution_angstrom =
        firn_model_resolution_angstrom(model, model->schedule.resolution_shell);
    double step_deg = 360 / ceil(FIRN_PI * model->shape.diameter_angstrom / resolution_angstrom);
    return settings->engine.auto_resolution_angles &&
           step_deg < fine_step_deg(settings, &model->sampling) &&
           model->sampling.steps.healpix_order + 1 != settings->engine.auto_local_healpix_order;
}

static void refine_offsets(const firn_settings *settings, const firn_schedule *schedule,
                           firn_sampling_steps *steps)
{
    double step =
        (1 << settings->engine.oversampling) * fmin(1.5, 0.75 * schedule->accuracy_angstrom);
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
static void coarsen_sampling(const firn_settings *settings, firn_model *model)
{
    const double accuracy_share = 0.8;
    firn_sampling *sampling = &model->sampling;
    firn_sampling_steps steps = sampling->original;
    for (int order = 0; order < steps.healpix_order; order++) {
        if (firn_healpix_step_deg(order + settings->engine.oversampling) <
            accuracy_share * model->schedule.accuracy_deg) {
            steps.healpix_order = order;
            steps.psi_step_deg = firn_healpix_step_deg(order);
        }
    }
    if (model->shape.planar && model->schedule.accuracy_deg < FIRN_UNMEASURED)
        steps.psi_step_deg =
            360.0 / firn_psi_count(fmax(steps.psi_step_deg,
                                        ldexp(accuracy_share * model->schedule.accuracy_deg,
                                              settings->engine.oversampling)));
    double step =
        ldexp(accuracy_share * model->schedule.accuracy_angstrom, settings->engine.oversampling);
    steps.offset_step_angstrom =
        fmax(steps.offset_step_angstrom, fmin(step, 0.95 * steps.offset_range_angstrom));
    sampling->steps = steps;
    start_axial_grid(settings, sampling);
}

static void refine_sampling(const firn_settings *settings, firn_model *model)
{
    firn_schedule *schedule = &model->schedule;
    firn_sampling *sampling = &model->sampling;
    bool stalled =
        schedule->iterations_without_gain >= 1 || resolution_needs_finer_angles(settings, model);
    if (schedule->iteration < 2 || !stalled || !poses_have_settled(settings, schedule))
        return;
    schedule->fine_enough = fine_step_deg(settings, sampling) < 0.75 * schedule->accuracy_deg;
    if (schedule->fine_enough)
        return;

    /* Most particles of a gradient optimisation have no recent pose to search around. */
    bool held_back = settings->gradient.enabled &&
                     sampling->steps.healpix_order + 1 >= settings->engine.auto_local_healpix_order;
    if (model->shape.planar)
        sampling->steps.psi_step_deg /= 2;
    else if (!held_back)
        sampling->steps.psi_step_deg = firn_healpix_step_deg(++sampling->steps.healpix_order);
    refine_offsets(settings, schedule, &sampling->steps);
    if (firn_helix_has_symmetry(&settings->helix))
        sampling->axial = firn_axial_grid_refine(
            sampling->axial, settings->helix.initial.rise_angstrom,
            sampling->steps.offset_step_angstrom, in_local_phase(settings, sampling));
    turn_local_if_due(settings, sampling);
    schedule->iterations_without_gain = schedule->iterations_without_change = 0;
    schedule->smallest_changes = unmeasured_changes;
}

void firn_schedule_update_sampling(const firn_settings *settings, firn_model *model)
{
    if (!firn_gradient_reviews(settings, model->schedule.iteration))
        return;
    if (samples_automatically(settings))
        refine_sampling(settings, model);
    else if (settings->engine.allow_coarser_sampling && model->shape.class_count > 1 &&
             !settings->engine.skip_rotate)
        coarsen_sampling(settings, model);
}

int firn_schedule_join_shell(const firn_settings *settings, const firn_model *model)
{
    if (settings->join_halves_angstrom <= 0)
        return -1;
    double asked = ceil(firn_shell_at(&model->shape, settings->join_halves_angstrom) - 1e-9);
    return (int)fmin(asked, model->schedule.resolution_shell);
}

static int class_resolution_shell(const firn_settings *settings, const double *ssnr, int last)
{
    int shell = firn_last_resolved_shell(ssnr, last + 1);
    if (!settings->auto_refine)
        return shell;
    /* An FSC may dip and recover, for example at a zero that all the CTFs share. */
    for (int beyond = last; beyond > shell + 3; beyond--)
        if (ssnr[beyond] > 1)
            return beyond;
    return shell;
}

static int resolution_shell(const firn_settings *settings, const firn_model *model)
{
    if (firn_schedule_filters(settings, model->schedule.iteration))
        return nearest_shell(&model->shape, settings->engine.initial_lowpass_angstrom);
    if (settings->engine.from_scratch && model->schedule.iteration == 0)
        return (int)firn_schedule_first_shell(settings, &model->shape);
    int largest = model->shape.box_px / 2, shell = least(FIRN_FIRST_REGULARISED_SHELL, largest);
    for (int c = 0; c < model->shape.class_count; c++)
        shell = greatest(
            shell, class_resolution_shell(settings, model->halves[0].classes[c].ssnr, largest - 1));
    return shell;
}

static int first_shell_below(const double *fsc, int shell_count, double level)
{
    int shell = 0;
    while (shell < shell_count && fsc[shell] >= level)
        shell++;
    return shell;
}

static void update_size_margin(firn_model *model)
{
    firn_schedule *schedule = &model->schedule;
    const double *fsc = model->halves[0].classes[0].fsc;
    int fall = first_shell_below(fsc, model->shape.shell_count, 0.143) -
               first_shell_below(fsc, model->shape.shell_count, 0.5);
    schedule->size_increment = greatest(schedule->size_increment, fall + 5);
    if (fsc[schedule->current_size / 2 - 1] > 0.2)
        schedule->high_fsc_at_limit = true;
}

void firn_schedule_update_resolution(const firn_settings *settings, firn_model *model)
{
    firn_schedule *schedule = &model->schedule;
    int shell = resolution_shell(settings, model);
    double gain_per_angstrom =
        (shell - schedule->resolution_shell) / (model->shape.box_px * model->shape.pixel_angstrom);
    bool gained = schedule->iteration == 0 || gain_per_angstrom > 1e-4;
    schedule->iterations_without_gain = gained ? 0 : schedule->iterations_without_gain + 1;
    schedule->resolution_shell = shell;
    schedule->best_resolution_shell = greatest(schedule->best_resolution_shell, shell);
    if (model->shape.half_count == 2 && schedule->iteration > 0)
        update_size_margin(model);
}

static bool has_settled(double change, double fine_step, double smallest_change)
{
    return change < 0.4 * fine_step || 1.03 * change >= smallest_change;
}

void firn_schedule_record_changes(const firn_settings *settings, firn_changes changes,
                                  firn_model *model)
{
    firn_schedule *schedule = &model->schedule;
    firn_changes *smallest = &schedule->smallest_changes;
    /* As in RELION, the yardstick is the sampling that the run began with, and the first iteration
     * at a sampling never counts. */
    const firn_sampling_steps *first = &model->sampling.original;
    double angle_step = firn_angular_step_deg(first) / (1 << settings->engine.oversampling);
    double offset_step = first->offset_step_angstrom / (1 << settings->engine.oversampling);
    bool settled = smallest->orientation_deg < FIRN_UNMEASURED &&
                   has_settled(changes.orientation_deg, angle_step, smallest->orientation_deg) &&
                   has_settled(changes.offset_angstrom, offset_step, smallest->offset_angstrom);
    schedule->iterations_without_change = settled ? schedule->iterations_without_change + 1 : 0;
    schedule->changes = changes;
    smallest->orientation_deg = fmin(smallest->orientation_deg, changes.orientation_deg);
    smallest->offset_angstrom = fmin(smallest->offset_angstrom, changes.offset_angstrom);
    smallest->class_share = fmin(smallest->class_share, changes.class_share);
}
