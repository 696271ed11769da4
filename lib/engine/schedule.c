#include "engine/schedule.h"

#include "base/random.h"
#include "volume/volume_math.h"

static int greatest(int a, int b)
{
    return a > b ? a : b;
}

firn_schedule firn_schedule_start(const firn_engine_options *options)
{
    return (firn_schedule){.size_increment = options->size_increment,
                           .accuracy_deg = FIRN_UNMEASURED,
                           .accuracy_angstrom = FIRN_UNMEASURED,
                           .changes = FIRN_UNMEASURED_CHANGES,
                           .smallest_changes = FIRN_UNMEASURED_CHANGES};
}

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

bool firn_schedule_correlates(const firn_engine_options *options, int iteration)
{
    return options->always_cc || (options->first_iteration_cc && iteration == 1);
}

bool firn_schedule_filters(const firn_engine_options *options, int iteration)
{
    return options->initial_lowpass_angstrom > 0 &&
           (iteration == 0 || (options->first_iteration_cc && iteration == 1));
}

double firn_schedule_first_shell(const firn_engine_options *options, const firn_model_shape *shape)
{
    if (options->initial_lowpass_angstrom > 0)
        return firn_shell_at(shape, options->initial_lowpass_angstrom);
    return round(0.07 * shape->box_px);
}

int firn_schedule_next_size(const firn_model *model)
{
    const firn_schedule *schedule = &model->schedule;
    int largest_radius = model->shape.box_px / 2;
    int margin = (int)firn_least(schedule->size_increment, largest_radius);
    if (schedule->high_fsc_at_limit && model->halves[0].average_pmax > 0.1)
        margin = (int)round(model->shape.box_px / 8.0);
    return 2 * (int)firn_least(largest_radius, schedule->resolution_shell + margin);
}

/* Pass 1 needs no detail finer than what one angular step moves at the particle's rim. It needs
 * less where it only starts climbs, and a coarser order has already placed most particles. */
static int coarse_size(const firn_engine_options *options, const firn_model *model)
{
    double step_deg = firn_angular_step_deg(&model->sampling.steps);
    const firn_sampling *sampling = &model->sampling;
    bool follows_climbs =
        sampling->off_grid && sampling->steps.healpix_order > sampling->original.healpix_order;
    double margin = firn_shape_is_2d(&model->shape) ? 1.5 : follows_climbs ? 0.9 : 1.2;
    double rim_step_angstrom = FIRN_PI * model->shape.diameter_angstrom * step_deg / 360;
    double size = 2 * ceil(margin * firn_shell_at(&model->shape, rim_step_angstrom));
    if (options->coarse_size_px > 0)
        size = fmin(size, options->coarse_size_px);
    return (int)fmin(size, model->schedule.current_size);
}

void firn_schedule_set_sizes(const firn_engine_options *options, firn_model *model)
{
    firn_schedule *schedule = &model->schedule;
    schedule->current_size =
        schedule->converged ? model->shape.box_px / 2 * 2 : firn_schedule_next_size(model);
    if (options->size_limit_px > 0)
        schedule->current_size = (int)firn_least(schedule->current_size, options->size_limit_px);
    schedule->alignment_size = schedule->coarse_size = schedule->current_size;
    if (options->highres_limit_angstrom > 0)
        schedule->alignment_size = schedule->coarse_size =
            (int)firn_least(schedule->current_size,
                            2 * nearest_shell(&model->shape, options->highres_limit_angstrom));
    else if (options->oversampling > 0)
        schedule->coarse_size = coarse_size(options, model);
    if (options->alignment_limit_px > 0) {
        schedule->alignment_size =
            (int)firn_least(schedule->alignment_size, options->alignment_limit_px);
        schedule->coarse_size = (int)firn_least(schedule->coarse_size, schedule->alignment_size);
    }
}

/* 0 for all particles. */
static int64_t subset_size(const firn_engine_options *options, const firn_model *model)
{
    enum { ITERATIONS_PER_PHASE = 5 };
    double all = (double)model->shape.particle_count;
    double first = (firn_shape_is_2d(&model->shape) ? 100.0 : 1500.0) * model->shape.class_count;
    double sizes[] = {first, 3 * first, fmax(3 * first, floor(0.3 * all)), all};
    double size = sizes[(int)firn_least((model->schedule.iteration - 1) / ITERATIONS_PER_PHASE, 3)];
    return options->fast_subsets && size < all ? (int64_t)size : 0;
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

void firn_schedule_advance(const firn_engine_options *options, firn_model *model)
{
    firn_schedule *schedule = &model->schedule;
    schedule->iteration++;
    schedule->subset_size = subset_size(options, model);
    firn_draw_key key = {model->seed, FIRN_DRAW_PERTURBATION, (uint32_t)schedule->iteration, 0};
    model->sampling.perturbation = firn_perturbation_next(
        model->sampling.perturbation, options->perturbation, firn_random_uniform(key, 0));
}

static int class_resolution_shell(const firn_engine_options *options, const double *ssnr, int last)
{
    int shell = firn_last_resolved_shell(ssnr, last + 1);
    if (!options->resolution_may_recover)
        return shell;
    /* An FSC may dip and recover, for example at a zero that all the CTFs share. */
    for (int beyond = last; beyond > shell + 3; beyond--)
        if (ssnr[beyond] > 1)
            return beyond;
    return shell;
}

static int resolution_shell(const firn_engine_options *options, const firn_model *model)
{
    if (firn_schedule_filters(options, model->schedule.iteration))
        return nearest_shell(&model->shape, options->initial_lowpass_angstrom);
    if (options->from_scratch && model->schedule.iteration == 0)
        return (int)firn_schedule_first_shell(options, &model->shape);
    int largest = model->shape.box_px / 2,
        shell = (int)firn_least(FIRN_FIRST_REGULARISED_SHELL, largest);
    for (int c = 0; c < model->shape.class_count; c++)
        shell = greatest(
            shell, class_resolution_shell(options, model->halves[0].classes[c].ssnr, largest - 1));
    return shell;
}

static int first_shell_below(const double *fsc, int shell_count, double level)
{
    int shell = 0;
    while (shell < shell_count && fsc[shell] >= level)
        shell++;
    return shell;
}

static void update_size_margin(const double *fsc, firn_model *model)
{
    firn_schedule *schedule = &model->schedule;
    int fall = first_shell_below(fsc, model->shape.shell_count, 0.143) -
               first_shell_below(fsc, model->shape.shell_count, 0.5);
    schedule->size_increment = greatest(schedule->size_increment, fall + 5);
    if (fsc[schedule->current_size / 2 - 1] > 0.2)
        schedule->high_fsc_at_limit = true;
}

/* The sum of the FSC rises smoothly with the quality of the maps, where a shell moves in jumps. */
static bool fsc_has_risen(firn_model *model)
{
    const double least_gain = 0.01;
    firn_schedule *schedule = &model->schedule;
    double sum = 0;
    for (int c = 0; c < model->shape.class_count; c++)
        for (int j = 0; j < model->shape.shell_count; j++)
            sum += fmax(0, model->halves[0].classes[c].fsc[j]);
    schedule->fsc_gain = sum > schedule->fsc_sum ? 1 - schedule->fsc_sum / sum : 0;
    schedule->fsc_sum = sum;
    return schedule->fsc_gain > least_gain;
}

void firn_schedule_update_resolution(const firn_engine_options *options, firn_model *model)
{
    firn_schedule *schedule = &model->schedule;
    int shell = resolution_shell(options, model);
    double gain_per_angstrom =
        (shell - schedule->resolution_shell) / (model->shape.box_px * model->shape.pixel_angstrom);
    bool gained = model->sampling.off_grid ? fsc_has_risen(model)
                                           : schedule->iteration == 0 || gain_per_angstrom > 1e-4;
    schedule->iterations_without_gain = gained ? 0 : schedule->iterations_without_gain + 1;
    schedule->resolution_shell = shell;
    schedule->best_resolution_shell = greatest(schedule->best_resolution_shell, shell);
    if (model->shape.half_count == 2 && schedule->iteration > 0)
        for (int c = 0; c < model->shape.class_count; c++)
            update_size_margin(model->halves[0].classes[c].fsc, model);
}

static bool has_settled(double change, double fine_step, double smallest_change)
{
    return change < 0.4 * fine_step || 1.03 * change >= smallest_change;
}

void firn_schedule_record_changes(const firn_engine_options *options, firn_changes changes,
                                  firn_model *model)
{
    firn_schedule *schedule = &model->schedule;
    firn_changes *smallest = &schedule->smallest_changes;
    /* As in RELION, the yardstick is the sampling that the run began with, and the first iteration
     * at a sampling never counts. */
    const firn_sampling_steps *first = &model->sampling.original;
    double angle_step = firn_angular_step_deg(first) / (1 << options->oversampling);
    double offset_step = first->offset_step_angstrom / (1 << options->oversampling);
    bool settled = smallest->orientation_deg < FIRN_UNMEASURED &&
                   has_settled(changes.orientation_deg, angle_step, smallest->orientation_deg) &&
                   has_settled(changes.offset_angstrom, offset_step, smallest->offset_angstrom);
    schedule->iterations_without_change = settled ? schedule->iterations_without_change + 1 : 0;
    schedule->changes = changes;
    smallest->orientation_deg = fmin(smallest->orientation_deg, changes.orientation_deg);
    smallest->offset_angstrom = fmin(smallest->offset_angstrom, changes.offset_angstrom);
    smallest->class_share = fmin(smallest->class_share, changes.class_share);
}
