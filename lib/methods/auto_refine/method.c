#include "methods/auto_refine/method.h"

#include <string.h>

#include "engine/new_class.h"
#include "methods/auto_refine/off_grid.h"
#include "methods/auto_refine/schedule.h"
#include "methods/class3d/method.h"

/* The two halves of one class. Only a job of one class has two owners. */
typedef struct {
    int class_index, owners[2];
    bool made_here[2];
    firn_sums *sums[2];
    /* Unregularised maps, or NULL: those that are written, and those for a masked FSC, which come
     * after the low-resolution join. Before the last iteration they are the same. */
    float *unfiltered[2], *compared[2];
} class_halves;

/* ---- Comparing the halves ---- */

int firn_auto_refine_join_shell(double join_angstrom, const firn_model *model)
{
    if (join_angstrom <= 0)
        return -1;
    double asked = ceil(firn_shell_at(&model->shape, join_angstrom) - 1e-9);
    return (int)fmin(asked, model->schedule.resolution_shell);
}

static bool has_two_owners(const class_halves *halves)
{
    return halves->owners[0] != halves->owners[1];
}

/* Two owners must agree before they exchange anything. A single one goes on alone. */
static firn_status agree_if_two(const class_halves *halves, firn_engine *engine, firn_status status,
                                firn_error *err)
{
    return has_two_owners(halves)
               ? firn_engine_agree(engine, FIRN_COST_MAXIMISE, "comparing the halves", status, err)
               : status;
}

static firn_status symmetrise(const class_halves *halves, firn_engine *engine,
                              const firn_iteration *step, firn_error *err)
{
    for (int h = 0; h < 2; h++)
        if (halves->made_here[h])
            FIRN_TRY(step->symmetrise_sums.run(step->symmetrise_sums.self, engine,
                                               halves->class_index, halves->sums[h], err));
    return FIRN_OK;
}

static firn_status reconstruct_unfiltered(const class_halves *halves, const firn_engine *engine,
                                          const firn_iteration *step, float *const *maps,
                                          firn_error *err)
{
    for (int h = 0; h < 2; h++)
        if (halves->made_here[h])
            FIRN_TRY(engine->device->backend->reconstruct(
                engine->device, halves->sums[h], NULL,
                firn_new_class_gridding_weight(engine, step, h, halves->class_index), NULL, maps[h],
                NULL, err));
    return FIRN_OK;
}

/* Two owners give each other the centre of their sums, and forget it afterwards. */
static firn_status join_centres(const class_halves *halves, firn_engine *engine,
                                const firn_iteration *step, int shell, firn_error *err)
{
    firn_device *device = engine->device;
    firn_volume_grid grid = firn_model_grid(engine->model, engine->options.padding);
    if (has_two_owners(halves))
        FIRN_TRY(firn_iteration_send_sums(engine, step, firn_packed_ball_centre(grid, shell),
                                          (int[]){halves->owners[1], halves->owners[0]}, err));
    firn_status status = FIRN_OK;
    if (halves->made_here[0] || halves->made_here[1])
        status = device->backend->join_sums(device, halves->sums[0], halves->sums[1], shell, err);
    for (int h = 0; device && h < 2; h++)
        if (!halves->made_here[h])
            device->backend->clear_sums(device, halves->sums[h]);
    return agree_if_two(halves, engine, status, err);
}

/* A second owner sends only what the FSC reads, which is an eighth of its sums at --pad 2. */
static firn_status correlate(const class_halves *halves, firn_engine *engine,
                             const firn_iteration *step, double *fsc, firn_error *err)
{
    firn_device *device = engine->device;
    firn_volume_grid grid = firn_model_grid(engine->model, engine->options.padding);
    if (has_two_owners(halves))
        FIRN_TRY(firn_iteration_send_sums(engine, step, firn_packed_ball_unpadded(grid),
                                          (int[]){-1, halves->owners[0]}, err));
    return halves->made_here[0]
               ? device->backend->correlate_sums(device, halves->sums[0], halves->sums[1], fsc, err)
               : FIRN_OK;
}

/* Both owners let the regularisers see the two maps. */
static firn_status correlate_in_mask(const class_halves *halves, firn_engine *engine,
                                     const firn_iteration *step, double *fsc, firn_error *err)
{
    const firn_model *model = engine->model;
    const float *mask =
        step->fsc_masks ? step->fsc_masks[halves->class_index] : engine->solvent_mask;
    firn_draw_key key = {model->seed, FIRN_DRAW_PHASES, (uint32_t)model->schedule.iteration, 0};
    FIRN_TRY(agree_if_two(
        halves, engine, reconstruct_unfiltered(halves, engine, step, halves->compared, err), err));
    if (has_two_owners(halves))
        firn_map_store_publish_all(engine->maps, (int[]){halves->owners[0], halves->owners[1]},
                                   halves->compared, 2);
    if (!halves->made_here[0] && !halves->made_here[1])
        return FIRN_OK;
    for (int i = 0; i < step->regulariser_count; i++) {
        const firn_regulariser *next = &step->regularisers[i];
        if (next->outline)
            FIRN_TRY(next->outline(next->self, engine, halves->compared, &mask, err));
    }
    firn_fsc_task task = {{halves->compared[0], halves->compared[1]},
                          mask,
                          model->schedule.current_size / 2,
                          .key = key};
    return halves->made_here[0] ? firn_maps_correlate(&engine->whole_maps, &task, fsc, err)
                                : FIRN_OK;
}

/* The final half maps must not share anything, so they come before the low-resolution join. They
 * have one owner, who adds their sums. */
static firn_status compare_halves(const firn_auto_refine_options *options,
                                  const class_halves *halves, firn_engine *engine,
                                  const firn_iteration *step, firn_error *err)
{
    firn_device *device = engine->device;
    firn_model *model = engine->model;
    if (model->schedule.converged)
        FIRN_TRY(reconstruct_unfiltered(halves, engine, step, halves->unfiltered, err));

    int join_shell = firn_auto_refine_join_shell(options->join_angstrom, model);
    if (join_shell >= 0)
        FIRN_TRY(join_centres(halves, engine, step, join_shell, err));
    double *fsc = model->halves[0].classes[halves->class_index].fsc;
    size_t bytes = (size_t)model->shape.shell_count * sizeof *fsc;
    firn_status status = halves->compared[0] ? correlate_in_mask(halves, engine, step, fsc, err)
                                             : correlate(halves, engine, step, fsc, err);
    FIRN_TRY(agree_if_two(halves, engine, status, err));
    if (has_two_owners(halves))
        engine->team->broadcast(engine->team, halves->owners[0], fsc, bytes);
    memcpy(model->halves[1].classes[halves->class_index].fsc, fsc, bytes);
    return model->schedule.converged && halves->made_here[0]
               ? device->backend->add_sums(device, halves->sums[0], halves->sums[1], err)
               : FIRN_OK;
}

/* The last iteration makes three maps of a class, and takes one from the other bank. */
static firn_status find_half_maps(const firn_auto_refine_options *options, firn_engine *engine,
                                  class_halves *halves, firn_error *err)
{
    int c = halves->class_index, class_count = engine->model->shape.class_count;
    for (int h = 0; options->masks_fsc && h < 2; h++) {
        FIRN_TRY(firn_engine_spare_map(engine, 2 * c + h, &halves->compared[h], err));
        halves->unfiltered[h] = halves->compared[h];
    }
    if (!engine->model->schedule.converged)
        return FIRN_OK;
    FIRN_TRY(firn_map_store_get(engine->maps, 1 - engine->bank, c, &halves->unfiltered[0], err));
    return firn_map_store_get(engine->maps, engine->bank, class_count + c, &halves->unfiltered[1],
                              err);
}

static class_halves halves_of(const firn_engine *engine, int c)
{
    class_halves halves = {.class_index = c};
    for (int h = 0; h < 2; h++) {
        halves.owners[h] = firn_exchange_half_owner(engine->exchange, h, c);
        halves.made_here[h] = halves.owners[h] == engine->team->rank;
        halves.sums[h] = engine->sums[h * engine->model->shape.class_count + c];
    }
    return halves;
}

static firn_status make_class(const firn_auto_refine_options *options, firn_engine *engine,
                              firn_iteration *step, int c, firn_error *err)
{
    class_halves halves = halves_of(engine, c);
    firn_status status = step->maps[c] ? find_half_maps(options, engine, &halves, err) : FIRN_OK;
    for (int h = 0; h < 2; h++)
        engine->model->halves[h].classes[c].unfiltered = halves.unfiltered[h];
    if (!step->maps[c])
        return FIRN_OK;
    if (status == FIRN_OK)
        status = symmetrise(&halves, engine, step, err);
    FIRN_TRY(agree_if_two(&halves, engine, status, err));
    FIRN_TRY(compare_halves(options, &halves, engine, step, err));
    for (int h = 0; h < step->model_count; h++)
        if (halves.made_here[h])
            FIRN_TRY(firn_class3d_reconstruct(engine, step, h, c, err));
    return FIRN_OK;
}

static firn_status make_half_maps(void *self, firn_engine *engine, firn_iteration *step,
                                  firn_error *err)
{
    for (int c = 0; c < engine->model->shape.class_count; c++)
        FIRN_TRY(make_class(self, engine, step, c, err));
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
    const firn_auto_refine_options *options = self;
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
    (void)self, (void)step, (void)err;
    const firn_half_model *model = engine->model->halves;
    for (int c = 0; c < engine->model->shape.class_count; c++) {
        class_halves halves = halves_of(engine, c);
        /* They are the store's own. Two owners have published them to compare them. */
        float *const maps[2] = {(float *)model[0].classes[c].unfiltered,
                                (float *)model[1].classes[c].unfiltered};
        if (maps[0] && !has_two_owners(&halves) && !engine->withholds_maps)
            firn_map_store_publish_all(engine->maps, halves.owners, maps, 2);
    }
    return FIRN_OK;
}

firn_status firn_auto_refine_add(firn_engine *engine, const firn_auto_refine_options *options,
                                 firn_error *err)
{
    static const firn_method table = {
        .decide = decide, .update = update, .allows = FIRN_ALL_ALLOWANCES};
    if (options->automatic) {
        engine->options.auto_sampling = engine->options.resolution_may_recover = true;
        engine->options.iteration_count = options->iteration_limit;
    }
    engine->spare_map_count = options->masks_fsc ? 2 * engine->model->shape.class_count : 0;
    return firn_engine_add_method(engine, &table, options, sizeof *options, err);
}
