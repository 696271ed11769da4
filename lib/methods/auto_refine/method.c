#include "methods/auto_refine/method.h"

#include <string.h>

#include "engine/new_class.h"
#include "methods/auto_refine/off_grid.h"
#include "methods/auto_refine/schedule.h"
#include "methods/class3d/method.h"

typedef struct {
    firn_auto_refine_options options;
    /* Unregularised half maps, or NULL: those that are written, and those for a masked FSC, which
     * come after the low-resolution join. Before the last iteration they are the same. */
    float *unfiltered[2], *compared[2];
} auto_refine;

/* ---- Comparing the halves ---- */

int firn_auto_refine_join_shell(double join_angstrom, const firn_model *model)
{
    if (join_angstrom <= 0)
        return -1;
    double asked = ceil(firn_shell_at(&model->shape, join_angstrom) - 1e-9);
    return (int)fmin(asked, model->schedule.resolution_shell);
}

static int owner_of(const firn_engine *engine, int half)
{
    return firn_exchange_half_owner(engine->exchange, half, 0);
}

static bool makes_half(const firn_engine *engine, int half)
{
    return owner_of(engine, half) == engine->team->rank;
}

static bool has_two_owners(const firn_engine *engine)
{
    return owner_of(engine, 0) != owner_of(engine, 1);
}

/* Two owners must agree before they exchange anything. A single one goes on alone. */
static firn_status agree_if_two(firn_engine *engine, firn_status status, firn_error *err)
{
    return has_two_owners(engine)
               ? firn_engine_agree(engine, FIRN_COST_MAXIMISE, "comparing the halves", status, err)
               : status;
}

static firn_status symmetrise(firn_engine *engine, const firn_iteration *step, firn_error *err)
{
    for (int h = 0; h < 2; h++)
        if (makes_half(engine, h))
            FIRN_TRY(step->symmetrise_sums.run(step->symmetrise_sums.self, engine, 0,
                                               engine->sums[h], err));
    return FIRN_OK;
}

static firn_status reconstruct_unfiltered(const firn_engine *engine, const firn_iteration *step,
                                          float *const *maps, firn_error *err)
{
    for (int h = 0; h < 2; h++)
        if (makes_half(engine, h))
            FIRN_TRY(engine->device->backend->reconstruct(
                engine->device, engine->sums[h], NULL,
                firn_new_class_gridding_weight(engine, step, h, 0), NULL, maps[h], NULL, err));
    return FIRN_OK;
}

/* Two owners give each other the centre of their sums, and forget it afterwards. */
static firn_status join_centres(firn_engine *engine, const firn_iteration *step, int shell,
                                firn_error *err)
{
    firn_device *device = engine->device;
    firn_volume_grid grid = firn_model_grid(engine->model, engine->options.padding);
    if (has_two_owners(engine))
        FIRN_TRY(firn_iteration_send_sums(engine, step, firn_packed_ball_centre(grid, shell),
                                          (int[]){owner_of(engine, 1), owner_of(engine, 0)}, err));
    firn_status status = FIRN_OK;
    if (makes_half(engine, 0) || makes_half(engine, 1))
        status = device->backend->join_sums(device, engine->sums[0], engine->sums[1], shell, err);
    for (int h = 0; device && h < 2; h++)
        if (!makes_half(engine, h))
            device->backend->clear_sums(device, engine->sums[h]);
    return agree_if_two(engine, status, err);
}

/* A second owner sends only what the FSC reads, which is an eighth of its sums at --pad 2. */
static firn_status correlate(firn_engine *engine, const firn_iteration *step, double *fsc,
                             firn_error *err)
{
    firn_device *device = engine->device;
    firn_volume_grid grid = firn_model_grid(engine->model, engine->options.padding);
    if (has_two_owners(engine))
        FIRN_TRY(firn_iteration_send_sums(engine, step, firn_packed_ball_unpadded(grid),
                                          (int[]){-1, owner_of(engine, 0)}, err));
    return makes_half(engine, 0)
               ? device->backend->correlate_sums(device, engine->sums[0], engine->sums[1], fsc, err)
               : FIRN_OK;
}

/* Both owners let the regularisers see the two maps. */
static firn_status correlate_in_mask(auto_refine *self, firn_engine *engine,
                                     const firn_iteration *step, double *fsc, firn_error *err)
{
    const firn_model *model = engine->model;
    const float *mask = engine->solvent_mask;
    firn_draw_key key = {model->seed, FIRN_DRAW_PHASES, (uint32_t)model->schedule.iteration, 0};
    FIRN_TRY(agree_if_two(engine, reconstruct_unfiltered(engine, step, self->compared, err), err));
    if (has_two_owners(engine))
        firn_map_store_publish_all(engine->maps, (int[]){owner_of(engine, 0), owner_of(engine, 1)},
                                   self->compared, 2);
    if (!makes_half(engine, 0) && !makes_half(engine, 1))
        return FIRN_OK;
    for (int i = 0; i < step->regulariser_count; i++) {
        const firn_regulariser *next = &step->regularisers[i];
        if (next->outline)
            FIRN_TRY(next->outline(next->self, engine, self->compared, &mask, err));
    }
    firn_fsc_task task = {
        {self->compared[0], self->compared[1]}, mask, model->schedule.current_size / 2, .key = key};
    return makes_half(engine, 0) ? firn_maps_correlate(&engine->whole_maps, &task, fsc, err)
                                 : FIRN_OK;
}

/* The final half maps must not share anything, so they come before the low-resolution join. They
 * have one owner, who adds their sums. */
static firn_status compare_halves(auto_refine *self, firn_engine *engine,
                                  const firn_iteration *step, firn_error *err)
{
    firn_device *device = engine->device;
    firn_model *model = engine->model;
    if (model->schedule.converged)
        FIRN_TRY(reconstruct_unfiltered(engine, step, self->unfiltered, err));

    int join_shell = firn_auto_refine_join_shell(self->options.join_angstrom, model);
    if (join_shell >= 0)
        FIRN_TRY(join_centres(engine, step, join_shell, err));
    double *fsc = model->halves[0].classes[0].fsc;
    size_t bytes = (size_t)model->shape.shell_count * sizeof *fsc;
    firn_status status = self->compared[0] ? correlate_in_mask(self, engine, step, fsc, err)
                                           : correlate(engine, step, fsc, err);
    FIRN_TRY(agree_if_two(engine, status, err));
    if (has_two_owners(engine))
        engine->team->broadcast(engine->team, owner_of(engine, 0), fsc, bytes);
    memcpy(model->halves[1].classes[0].fsc, fsc, bytes);
    return model->schedule.converged && makes_half(engine, 0)
               ? device->backend->add_sums(device, engine->sums[0], engine->sums[1], err)
               : FIRN_OK;
}

/* The last iteration makes three maps, and takes one from the other bank. */
static firn_status find_half_maps(auto_refine *self, firn_engine *engine, firn_error *err)
{
    for (int h = 0; self->options.masks_fsc && h < 2; h++) {
        FIRN_TRY(firn_engine_spare_map(engine, h, &self->compared[h], err));
        self->unfiltered[h] = self->compared[h];
    }
    if (!engine->model->schedule.converged)
        return FIRN_OK;
    FIRN_TRY(firn_map_store_get(engine->maps, 1 - engine->bank, 0, &self->unfiltered[0], err));
    return firn_map_store_get(engine->maps, engine->bank, 1, &self->unfiltered[1], err);
}

static firn_status make_half_maps(void *self, firn_engine *engine, firn_iteration *step,
                                  firn_error *err)
{
    firn_status status = find_half_maps(self, engine, err);
    if (status == FIRN_OK && step->maps[0])
        status = symmetrise(engine, step, err);
    FIRN_TRY(agree_if_two(engine, status, err));
    if (!step->maps[0])
        return FIRN_OK;
    FIRN_TRY(compare_halves(self, engine, step, err));
    for (int h = 0; h < step->model_count; h++)
        if (makes_half(engine, h))
            FIRN_TRY(firn_class3d_reconstruct(engine, step, h, 0, err));
    return FIRN_OK;
}

/* ---- The table ---- */

bool firn_auto_refine_has_converged(const firn_engine_options *options,
                                    const firn_schedule *schedule)
{
    return schedule->fine_enough && schedule->iterations_without_gain >= 1 &&
           firn_poses_have_settled(options, schedule);
}

/* What one schedule has found fine enough need not be so for the other. */
static bool follow_schedule(const firn_engine_options *options, firn_model *model,
                            firn_iteration *step)
{
    firn_schedule *schedule = &model->schedule;
    step->has_sampling = firn_leaves_grid(options);
    bool off_grid = step->has_sampling && !step->correlation;
    if (off_grid != model->sampling.off_grid)
        schedule->fine_enough = false;
    bool was_fine_enough = schedule->fine_enough; /* it then gets an iteration to show a gain */
    if (step->has_sampling)
        step->sampling_change = firn_off_grid_update_sampling(options, model);
    model->sampling.off_grid = off_grid;
    return off_grid
               ? was_fine_enough && schedule->fine_enough && schedule->iterations_without_gain >= 1
               : firn_auto_refine_has_converged(options, schedule);
}

static firn_status decide(void *self, firn_engine *engine, firn_iteration *step, firn_error *err)
{
    (void)err;
    const firn_auto_refine_options *options = &((auto_refine *)self)->options;
    firn_schedule *schedule = &engine->model->schedule;
    bool converged = options->automatic && follow_schedule(&engine->options, engine->model, step);
    schedule->converged = converged || options->must_converge;
    if (engine->model->sampling.off_grid)
        firn_off_grid_plan(step);
    if (schedule->converged)
        step->centres = step->flattens = step->flattening.flatten = false;
    step->make_classes = (firn_delegate){self, make_half_maps};
    return FIRN_OK;
}

static firn_status update(void *self, firn_engine *engine, firn_iteration *step, firn_error *err)
{
    (void)step, (void)err;
    float *const *maps = ((auto_refine *)self)->unfiltered;
    if (!maps[0])
        return FIRN_OK;
    int owner = owner_of(engine, 0);
    if (!has_two_owners(engine)) /* who have done so to compare them */
        firn_map_store_publish_all(engine->maps, (int[]){owner, owner}, maps, 2);
    for (int h = 0; h < 2; h++)
        engine->model->unfiltered_maps[h] = maps[h];
    return FIRN_OK;
}

firn_status firn_auto_refine_add(firn_engine *engine, const firn_auto_refine_options *options,
                                 firn_error *err)
{
    static const firn_method table = {
        .decide = decide, .update = update, .allows = FIRN_HALF_OWNERS | FIRN_LOCAL_ASSIGNMENTS};
    if (options->automatic) {
        engine->options.auto_sampling = engine->options.resolution_may_recover = true;
        engine->options.iteration_count = options->iteration_limit;
    }
    engine->spare_map_count = options->masks_fsc ? 2 : 0;
    auto_refine self = {.options = *options};
    return firn_engine_add_method(engine, &table, &self, sizeof self, err);
}
