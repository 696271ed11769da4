#include "methods/gradient/schedule.h"

#include "base/alloc.h"
#include "base/random.h"

/* A batch is this share of the particles, within limits. */
typedef struct {
    double share, least, most;
} batch_rule;

typedef struct {
    batch_rule first, last;
    double step;
    bool stepped; /* the step starts at FIRST_STEP, and T at 1 */
} job_kind;

#define FIRST_STEP 0.9

static const job_kind class_averages = {{0.005, 200, 10000}, {0.05, 1000, 100000}, 0.3, true};
static const job_kind initial_model = {{0.005, 200, 5000}, {0.1, 1000, 50000}, 0.5, true};
static const job_kind class_maps = {{0.1, 200, 100000}, {0.1, 1000, 100000}, 0.3, false};

firn_gradient_phases firn_gradient_phases_of(const firn_settings *settings)
{
    const firn_gradient_options *options = &settings->gradient;
    double both = options->first_share + options->last_share;
    double count = settings->engine.iteration_count / (both > 0.9 ? both + 0.1 : 1);
    return (firn_gradient_phases){(int)(count * options->first_share),
                                  settings->engine.iteration_count -
                                      (int)(count * options->last_share)};
}

static int batch_by_rule(batch_rule rule, const firn_model_shape *shape)
{
    return (int)fmin(fmax(rule.share * (double)shape->particle_count, rule.least), rule.most);
}

firn_gradient_options firn_gradient_in_effect(const firn_settings *settings,
                                              const firn_model_shape *shape)
{
    const job_kind *kind = shape->planar      ? &class_averages
                           : settings->denovo ? &initial_model
                                              : &class_maps;
    firn_gradient_options used = settings->gradient;
    if (used.first_batch <= 0)
        used.first_batch = batch_by_rule(kind->first, shape);
    if (used.last_batch <= 0)
        used.last_batch = batch_by_rule(kind->last, shape);
    if (used.step <= 0)
        used.step = kind->step;
    if (used.step_factor <= 0)
        used.step_factor = kind->stepped ? FIRST_STEP / used.step : 1;
    if (used.fudge_divisor <= 0)
        used.fudge_divisor = kind->stepped ? settings->engine.tau2_fudge : 1;
    return used;
}

static bool is_closing(const firn_settings *settings, int iteration)
{
    return iteration > settings->engine.iteration_count - settings->gradient.closing_iterations;
}

bool firn_gradient_descends(const firn_settings *settings, int iteration)
{
    return settings->gradient.enabled && !is_closing(settings, iteration) &&
           !(settings->engine.first_iteration_cc && iteration == 1);
}

int64_t firn_gradient_batch_size(const firn_settings *settings, const firn_model *model)
{
    int iteration = model->schedule.iteration;
    if (is_closing(settings, iteration) || settings->engine.skip_maximize ||
        (iteration == settings->engine.iteration_count && model->shape.class_count > 1))
        return 0;
    firn_gradient_options used = firn_gradient_in_effect(settings, &model->shape);
    firn_gradient_phases phases = firn_gradient_phases_of(settings);
    double size = iteration < phases.middle_end ? used.first_batch : used.last_batch;
    if (iteration > phases.middle_start && iteration < phases.middle_end)
        size +=
            round((double)(used.last_batch - used.first_batch) * (iteration - phases.middle_start) /
                  (phases.middle_end - phases.middle_start));
    return size < (double)model->shape.particle_count ? (int64_t)size : 0;
}

/* Floyd's sampling (Bentley and Floyd 1987, Commun. ACM 30, 754). */
firn_status firn_gradient_draw_batch(const firn_model *model, int64_t *ids, firn_error *err)
{
    int64_t count = model->shape.particle_count, wanted = model->schedule.subset_size;
    uint64_t *taken = NULL;
    FIRN_TRY(FIRN_ALLOCATE(taken, count / 64 + 1, err));
    for (int64_t i = 0, last = count - wanted; i < wanted; i++, last++) {
        firn_draw_key key = {model->seed, FIRN_DRAW_BATCH, (uint32_t)model->schedule.iteration, i};
        int64_t id =
            model->seed == 0 ? i : (int64_t)(firn_random_uniform(key, 0) * (double)(last + 1));
        ids[i] = id = taken[id / 64] >> id % 64 & 1 ? last : id;
        taken[id / 64] |= (uint64_t)1 << id % 64;
    }
    free(taken);
    return FIRN_OK;
}

/* Falls from 1 to 0 over the first 1 / parts of the middle phase. */
static double ramp(const firn_settings *settings, int iteration, int parts)
{
    firn_gradient_phases phases = firn_gradient_phases_of(settings);
    int length = (phases.middle_end - phases.middle_start) / parts;
    if (length == 0)
        return iteration < phases.middle_start;
    return 1 / (1 + pow(10, (iteration - phases.middle_start - length / 2.0) / (length / 4.0)));
}

double firn_gradient_step(const firn_settings *settings, const firn_model *model)
{
    firn_gradient_options used = firn_gradient_in_effect(settings, &model->shape);
    return used.step * (1 + (used.step_factor - 1) * ramp(settings, model->schedule.iteration, 2));
}

double firn_gradient_fudge(const firn_settings *settings, const firn_model *model)
{
    if (!settings->gradient.enabled)
        return settings->engine.tau2_fudge;
    double divisor = firn_gradient_in_effect(settings, &model->shape).fudge_divisor;
    return settings->engine.tau2_fudge *
           (1 + (1 / divisor - 1) * ramp(settings, model->schedule.iteration, 4));
}

int firn_gradient_max_significant(const firn_settings *settings, const firn_model_shape *shape)
{
    if (!settings->gradient.enabled || settings->engine.max_significant > 0)
        return settings->engine.max_significant;
    return (shape->planar ? 5 : 100) * shape->class_count;
}

bool firn_gradient_reviews(const firn_settings *settings, int iteration)
{
    return !settings->gradient.enabled || iteration == 1 || iteration % 10 == 0;
}

bool firn_gradient_writes(const firn_settings *settings, const firn_schedule *schedule)
{
    return schedule->iteration % firn_settings_write_interval(settings) == 0 ||
           schedule->subset_size == 0 || schedule->iteration == settings->engine.iteration_count;
}
