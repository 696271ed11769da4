#include "engine/planning.h"

#include <stdio.h>

#include "base/alloc.h"
#include "engine/accuracy.h"
#include "engine/expectation.h"
#include "engine/particle.h"
#include "engine/schedule.h"

/* ---- What an iteration does unless a method says otherwise ---- */

static firn_status add_point_group(void *self, const firn_engine *engine, int class_index,
                                   firn_sums *sums, firn_error *err)
{
    (void)self, (void)class_index;
    return engine->device->backend->complete_sums(engine->device, sums,
                                                  engine->symmetry->operators + 1,
                                                  engine->symmetry->full_order - 1, err);
}

static firn_iteration propose(const firn_engine *engine)
{
    const firn_engine_options *options = &engine->options;
    const firn_model_shape *shape = &engine->model->shape;
    int iteration = engine->model->schedule.iteration, zero_radius = -1;
    if (options->lowres_limit_angstrom > 0)
        zero_radius =
            options->padding *
            (int)fmin(round(firn_shell_at(shape, options->lowres_limit_angstrom)), shape->box_px);
    return (firn_iteration){
        .correlation = firn_schedule_correlates(options, iteration),
        .reviews = true,
        .is_saved = true,
        .set_count = shape->half_count,
        .reference_filter = {.zero_radius = zero_radius},
        .search = {.run = firn_expect_subset},
        .tau2_fudge = options->tau2_fudge,
        .symmetrise_sums = {.run = add_point_group},
        /* As in RELION, the last maps stay where the particles' origins put them. */
        .centres = options->center_classes && iteration < options->iteration_count,
        .flattens = options->flatten_solvent,
        .flattening = {.flatten = options->flatten_solvent,
                       .mask = engine->solvent_mask,
                       .radius_px = (float)(shape->diameter_angstrom / (2 * shape->pixel_angstrom)),
                       .edge_px = (float)options->mask_edge_px},
        .poses = firn_usual_pose_rules};
}

/* ---- References ---- */

static firn_status choose_classes(const firn_engine *engine, firn_iteration *step, firn_error *err)
{
    const firn_model *model = engine->model;
    int class_count = model->shape.class_count, slot_count = model->shape.half_count * class_count;
    int splitting_iteration = engine->options.first_iteration_cc ? 2 : 1;
    bool from_one_map = engine->from_one_map;
    step->single_class = from_one_map && model->schedule.iteration < splitting_iteration;
    step->splits_classes = from_one_map && model->schedule.iteration == splitting_iteration;

    FIRN_TRY(FIRN_ALLOCATE(step->searched, slot_count, err));
    for (int slot = 0; slot < slot_count; slot++) {
        int c = slot % class_count;
        step->searched[slot] = model->halves[slot / class_count].classes[c].summary.weight > 0 &&
                               (c == 0 || !step->single_class);
    }
    return FIRN_OK;
}

/* Collective. */
static void send_references(firn_engine *engine, const firn_iteration *step, int half)
{
    const bool *searched = step->searched + (int64_t)half * engine->model->shape.class_count;
    firn_work moved = {.bytes = firn_exchange_send_references(engine->exchange, half, searched)};
    firn_ledger_add(&engine->ledger, FIRN_COST_EXCHANGE, moved);
    firn_engine_charge(engine, FIRN_COST_EXCHANGE);
}

/* Collective. The first half comes last, so that a device with room for only one has it at hand
 * when the search begins. */
static firn_status study_references(firn_engine *engine, firn_iteration *step, firn_error *err)
{
    const char *stage = "transforming the references";
    firn_status status = choose_classes(engine, step, err);
    if (status == FIRN_OK && engine->device)
        status = firn_iteration_open(engine, step, err);
    bool sends_references = firn_exchange_sends_references(engine->exchange);
    if (!sends_references)
        firn_engine_send_maps(engine);
    for (int half = engine->model->shape.half_count - 1; half >= 0; half--) {
        if (status == FIRN_OK && engine->device) {
            firn_exchange_begin_references(engine->exchange, half);
            status = step->set_references.run(step->set_references.self, engine, step, half, err);
            firn_exchange_end_references(engine->exchange);
        }
        FIRN_TRY(firn_engine_agree(engine, FIRN_COST_REFERENCES, stage, status, err));
        if (sends_references)
            send_references(engine, step, half);
        if (!step->correlation && step->reviews)
            FIRN_TRY(firn_accuracy_estimate(engine, step, half, err));
    }
    return FIRN_OK;
}

/* ---- The search ---- */

/* Collective. Each rank works out the sampling for itself, and unlike sums must never be added. */
static firn_status check_sampling(firn_team *team, const firn_engine_options *options,
                                  const firn_model *model, firn_error *err)
{
    const firn_sampling *sampling = &model->sampling;
    const firn_schedule *schedule = &model->schedule;
    char text[256];
    snprintf(text, sizeof text,
             "HEALPix order %d, psi step %g, offsets to %g in steps of %g, oversampling %d, %s, "
             "perturbation %g, sizes %d and %d",
             sampling->steps.healpix_order, sampling->steps.psi_step_deg,
             sampling->steps.offset_range_angstrom, sampling->steps.offset_step_angstrom,
             options->oversampling, sampling->local ? "local" : "global", sampling->perturbation,
             schedule->alignment_size, schedule->current_size);
    return firn_team_check_same(team, "the sampling", text, err);
}

static firn_status make_grids(firn_engine *engine, firn_iteration *step, firn_error *err)
{
    const firn_sampling *sampling = &engine->model->sampling;
    FIRN_TRY(firn_engine_update_directions(engine, err));
    for (int h = 0; h < engine->model->shape.half_count; h++)
        FIRN_TRY(firn_statistics_create(engine->model, &step->sums[h], err));
    if (step->offsets)
        return FIRN_OK;
    if (engine->options.skip_align)
        return firn_offsets_create(0, 1, 0, 0, &step->offsets, err);
    return firn_offsets_create(sampling->steps.offset_range_angstrom,
                               sampling->steps.offset_step_angstrom, engine->options.oversampling,
                               sampling->perturbation, &step->offsets, err);
}

firn_status firn_iteration_plan(firn_engine *engine, firn_iteration *step, firn_error *err)
{
    firn_model *model = engine->model;
    firn_schedule_advance(&engine->options, model);
    *step = propose(engine);
    FIRN_TRY(firn_iteration_call_methods(engine, step, FIRN_DECIDE, err));
    firn_schedule_set_sizes(&engine->options, model);
    bool halves_stay_apart = model->shape.half_count == 2 && !model->schedule.converged;
    firn_exchange_plan plan = {.grid = firn_model_grid(model, engine->options.padding),
                               .allows_half_owners = halves_stay_apart &&
                                                     firn_engine_allows(engine, FIRN_HALF_OWNERS),
                               .maps_are_withheld = engine->withholds_maps};
    engine->device = firn_exchange_begin_iteration(engine->exchange, plan);
    firn_engine_enter(engine, "preparing the references");
    FIRN_TRY(study_references(engine, step, err));

    if (step->reviews && !step->has_sampling)
        step->sampling_change = firn_sampling_update(&engine->options, model);
    FIRN_TRY(check_sampling(engine->team, &engine->options, engine->model, err));
    FIRN_TRY(firn_iteration_call_methods(engine, step, FIRN_PLAN_SEARCH, err));
    firn_status status = make_grids(engine, step, err);
    return firn_engine_agree(engine, FIRN_COST_ACCURACY, "making the sampling", status, err);
}

void firn_iteration_end(firn_engine *engine, firn_iteration *step, bool complete)
{
    firn_iteration_release(step);
    engine->device = firn_exchange_end_iteration(engine->exchange, engine->dispatch, complete);
}
