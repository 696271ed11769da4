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
static const job_kind initial_models = {{0.005, 200, 5000}, {0.1, 1000, 50000}, 0.5, true};
static const job_kind class_maps = {{0.1, 200, 100000}, {0.1, 1000, 100000}, 0.3, false};

static int batch_by_rule(batch_rule rule, const firn_model_shape *shape)
{
    return (int)fmin(fmax(rule.share * (double)shape->particle_count, rule.least), rule.most);
}

firn_gradient_schedule firn_gradient_schedule_for(const firn_gradient_options *options,
                                                  const firn_engine_options *engine,
                                                  const firn_model_shape *shape, bool initial_model)
{
    const job_kind *kind = firn_shape_is_2d(shape) ? &class_averages
                           : initial_model         ? &initial_models
                                                   : &class_maps;
    firn_gradient_options used = *options;
    if (used.first_batch <= 0)
        used.first_batch = batch_by_rule(kind->first, shape);
    if (used.last_batch <= 0)
        used.last_batch = batch_by_rule(kind->last, shape);
    if (used.step <= 0)
        used.step = kind->step;
    if (used.step_factor <= 0)
        used.step_factor = kind->stepped ? FIRST_STEP / used.step : 1;
    if (used.fudge_divisor <= 0)
        used.fudge_divisor = kind->stepped ? engine->tau2_fudge : 1;
    double both = used.first_share + used.last_share;
    double count = engine->iteration_count / (both > 0.9 ? both + 0.1 : 1);
    return (firn_gradient_schedule){.options = used,
                                    .middle_start = (int)(count * used.first_share),
                                    .middle_end =
                                        engine->iteration_count - (int)(count * used.last_share),
                                    .iteration_count = engine->iteration_count,
                                    .tau2_fudge = engine->tau2_fudge};
}

bool firn_gradient_is_closing(const firn_gradient_schedule *schedule, int iteration)
{
    return iteration > schedule->iteration_count - schedule->options.closing_iterations;
}

int64_t firn_gradient_batch_size(const firn_gradient_schedule *schedule,
                                 const firn_model_shape *shape, int iteration)
{
    if (firn_gradient_is_closing(schedule, iteration) ||
        (iteration == schedule->iteration_count && shape->class_count > 1))
        return 0;
    int first = schedule->options.first_batch, last = schedule->options.last_batch;
    double size = iteration < schedule->middle_end ? first : last;
    if (iteration > schedule->middle_start && iteration < schedule->middle_end)
        size += round((double)(last - first) * (iteration - schedule->middle_start) /
                      (schedule->middle_end - schedule->middle_start));
    return size < (double)shape->particle_count ? (int64_t)size : 0;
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
static double ramp(const firn_gradient_schedule *schedule, int iteration, int parts)
{
    int length = (schedule->middle_end - schedule->middle_start) / parts;
    if (length == 0)
        return iteration < schedule->middle_start;
    return 1 / (1 + pow(10, (iteration - schedule->middle_start - length / 2.0) / (length / 4.0)));
}

double firn_gradient_step(const firn_gradient_schedule *schedule, int iteration)
{
    const firn_gradient_options *options = &schedule->options;
    return options->step * (1 + (options->step_factor - 1) * ramp(schedule, iteration, 2));
}

double firn_gradient_fudge(const firn_gradient_schedule *schedule, int iteration)
{
    double divisor = schedule->options.fudge_divisor;
    return schedule->tau2_fudge * (1 + (1 / divisor - 1) * ramp(schedule, iteration, 4));
}
