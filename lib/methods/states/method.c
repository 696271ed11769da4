#include "methods/states/method.h"

#include "base/log.h"
#include "engine/new_class.h"
#include "engine/particle.h"
#include "methods/auto_refine/off_grid.h"
#include "methods/auto_refine/schedule.h"
#include "methods/class3d/method.h"
#include "methods/states/search.h"
#include "methods/states/space.h"
#include "methods/states/tree.h"

/* Alignment to one map ends once this part of the particles keep their poses; or after the first
 * count of iterations if the map has stalled, and after the second in any case. */
#define STEADY_SHARE 0.5
#define STEADY_DEG 4
enum { USUAL_ALIGNMENTS = 5, MOST_ALIGNMENTS = 12 };

/* Steps in the particle's diameter, and in the radius of the search. */
#define OFFSET_STEPS_ACROSS 28
#define OFFSET_STEPS_IN_RANGE 2.5

/* The last iteration's maps reach this many times as far as the shells that sorting uses. */
enum { LAST_REACH = 2 };

typedef struct {
    firn_auto_classify_options options;
    firn_state_space space;
    firn_sorting sorting;
    firn_class_search search;
    double moved_share; /* of the particles, into another class */
} auto_classify;

/* ---- From states to classes ---- */

/* Classes are the states from the largest on, and then the junk. */
static firn_status take_states(auto_classify *self, firn_model *model, firn_error *err)
{
    const firn_sorting *sorting = &self->sorting;
    firn_findings *findings = firn_findings_of(model);
    int *order = self->search.state_of_class, count = sorting->state_count;
    int class_of[FIRN_MOST_STATES], sources[FIRN_MOST_STATES + 1];
    int64_t sizes[FIRN_MOST_STATES + 1] = {0}, moved = 0;
    firn_sorting_rank(sorting, order);
    for (int c = 0; c < count; c++) {
        class_of[order[c]] = c;
        sources[c] = sorting->states[order[c]].source;
    }
    sources[count] = model->shape.class_count - 1;
    for (int64_t id = 0; id < sorting->particle_count; id++) {
        const firn_sorted_particle *p = &sorting->particles[id];
        int c = firn_is_junk(p) ? count : class_of[p->state];
        moved += model->assignments[id].class_index != sources[c];
        model->assignments[id].class_index = c;
        firn_class_probabilities_of(model)[id] =
            firn_is_junk(p) ? p->junk : (1 - p->junk) * p->shares[p->state];
        sizes[c]++;
    }
    self->moved_share = (double)moved / (double)sorting->particle_count;

    findings->has_junk = sizes[count] > 0;
    for (int n = 0; n < findings->node_count; n++)
        findings->nodes[n].class_index = -1;
    for (int c = 0; c < count; c++) {
        firn_state_node *node = &findings->nodes[sorting->states[order[c]].node];
        node->class_index = c;
        node->particle_count = (double)sizes[c];
    }
    FIRN_TRY(firn_model_choose_classes(model, sources, count + findings->has_junk, err));
    for (int c = 0; c < model->shape.class_count; c++)
        model->halves[0].classes[c].summary.weight =
            (double)sizes[c] / (double)sorting->particle_count;
    return FIRN_OK;
}

/* Collective, but for the last failure. */
static firn_status sort(auto_classify *self, firn_engine *engine, firn_error *err)
{
    firn_model *model = engine->model;
    firn_schedule *schedule = &model->schedule;
    firn_tree_limits limits = {schedule->iteration, self->options.most_classes, !schedule->is_last};
    bool is_complete = false;
    firn_log_line("\n Sorting for iteration %d", schedule->iteration);
    FIRN_TRY(firn_state_space_sort(&self->space, engine, 0, firn_state_count(model), &self->sorting,
                                   err));
    FIRN_TRY(firn_tree_grow(&self->sorting, limits, firn_findings_of(model), &is_complete, err));
    schedule->is_last |= is_complete;
    self->search.sorting = &self->sorting;
    return take_states(self, model, err);
}

/* ---- New classes ---- */

static firn_status make_class(firn_engine *engine, firn_iteration *step, int c,
                              float *const *half_maps, firn_error *err)
{
    firn_device *device = engine->device;
    firn_model *model = engine->model;
    firn_sums *sums[2] = {engine->sums[c], engine->sums[model->shape.class_count + c]};
    double gridding_weight = firn_new_class_gridding_weight(engine, step, 0, c) / 2;
    for (int half = 0; half < 2; half++) {
        FIRN_TRY(step->symmetrise_sums.run(step->symmetrise_sums.self, engine, c, sums[half], err));
        if (half_maps[half])
            FIRN_TRY(device->backend->reconstruct(device, sums[half], NULL, gridding_weight, NULL,
                                                  half_maps[half], NULL, err));
    }
    FIRN_TRY(device->backend->correlate_sums(device, sums[0], sums[1],
                                             model->halves[0].classes[c].fsc, err));
    FIRN_TRY(device->backend->add_sums(device, sums[0], sums[1], err));
    return firn_class3d_reconstruct(engine, step, 0, c, err);
}

static firn_status make_classes(void *self, firn_engine *engine, firn_iteration *step,
                                firn_error *err)
{
    (void)self;
    firn_model *model = engine->model;
    for (int c = 0; c < model->shape.class_count; c++) {
        float *half_maps[2] = {NULL, NULL};
        for (int half = 0; half < 2 && model->schedule.is_last && step->maps[c]; half++)
            FIRN_TRY(firn_engine_spare_map(engine, 2 * c + half, &half_maps[half], err));
        for (int half = 0; half < 2; half++)
            firn_findings_of(model)->half_maps[c][half] = half_maps[half];
        if (firn_iteration_makes(engine, step, c))
            FIRN_TRY(make_class(engine, step, c, half_maps, err));
    }
    return FIRN_OK;
}

/* ---- The table ---- */

static firn_status start(void *self, firn_engine *engine, firn_error *err)
{
    (void)self;
    FIRN_TRY(firn_findings_attach(engine->model, err));
    for (int64_t id = 0; id < engine->model->shape.particle_count; id++)
        firn_class_probabilities_of(engine->model)[id] = 1;
    return FIRN_OK;
}

static firn_status keep_references(void *self, firn_engine *engine, firn_iteration *step, int half,
                                   firn_error *err)
{
    (void)self, (void)engine, (void)step, (void)half, (void)err;
    return FIRN_OK;
}

/* The grid only has to find each particle's peak, which the finer one does more surely. It takes
 * several times as long, so without high symmetry or priors it is used only to finish the alignment
 * to one map. A peak that it has found is kept afterwards. */
static void choose_angles(firn_engine *engine)
{
    enum { COARSER_ORDER = 2, FINER_ORDER = 3, CHEAP_SYMMETRY = 12 };
    const firn_engine_options *options = &engine->options;
    firn_model *model = engine->model;
    bool is_cheap = options->local_search || engine->symmetry->order >= CHEAP_SYMMETRY;
    bool finishes = !firn_findings_of(model)->is_aligned &&
                    model->schedule.iteration > 1 + options->first_iteration_cc;
    int order = is_cheap || finishes || !firn_leaves_grid(options) ? FINER_ORDER : COARSER_ORDER;
    if (model->shape.has_tilts && !is_cheap && firn_leaves_grid(options))
        order = COARSER_ORDER; /* their many images leave no doubt about the peak */
    model->sampling.steps.healpix_order = order;
    model->sampling.steps.psi_step_deg = firn_healpix_step_deg(order);
}

static void plan(auto_classify *self, firn_engine *engine, firn_iteration *step)
{
    firn_model *model = engine->model;
    int finest = firn_states_finest_shell(engine);
    bool is_last = model->schedule.is_last;
    engine->options.alignment_limit_px = 2 * finest;
    engine->options.size_limit_px = 2 * finest * (is_last ? LAST_REACH : 1);
    model->schedule.size_increment = is_last && model->schedule.resolution_shell + 2 >= finest
                                         ? LAST_REACH * finest
                                         : engine->options.size_increment;
    if (self->options.chooses_angles && !engine->options.skip_rotate)
        choose_angles(engine);
    step->set_count = 2;
    step->compares_sets = step->has_sampling = true;
    step->make_classes.run = make_classes;
    /* The classes' whole maps are needed only for their accuracies. */
    step->reviews = !self->search.sorting || is_last;
    if (!step->reviews)
        step->set_references.run = keep_references;
    /* A mask says where states may differ, but particles are aligned whole. */
    if (!self->search.sorting && !is_last)
        step->flattening.mask = NULL;
    model->sampling.off_grid = firn_leaves_grid(&engine->options) && !step->correlation;
    if (model->sampling.off_grid)
        firn_off_grid_plan(step);
    firn_class_search_plan(&self->search, step);
}

static firn_status decide(void *context, firn_engine *engine, firn_iteration *step, firn_error *err)
{
    auto_classify *self = context;
    firn_schedule *schedule = &engine->model->schedule;
    firn_findings *findings = firn_findings_of(engine->model);
    bool is_cut_short = schedule->iteration >= engine->options.iteration_count;
    schedule->is_last = is_cut_short;
    if (is_cut_short)
        firn_log_warning("the classification ends at --iter %d, before it has tried to split every "
                         "class",
                         engine->options.iteration_count);
    findings->is_aligned |=
        is_cut_short && schedule->iteration > 1 + engine->options.first_iteration_cc;
    if (findings->is_aligned)
        FIRN_TRY(sort(self, engine, err));
    plan(self, engine, step);
    return FIRN_OK;
}

static bool has_aligned(const auto_classify *self, const firn_engine *engine)
{
    const firn_model *model = engine->model;
    const firn_schedule *schedule = &model->schedule;
    int64_t steady = 0;
#pragma omp parallel for reduction(+ : steady)
    for (int64_t id = 0; id < model->shape.particle_count; id++) {
        firn_matrix old = firn_euler_to_matrix(firn_assignment_angles(&self->search.before[id]));
        firn_matrix new = firn_euler_to_matrix(firn_assignment_angles(&model->assignments[id]));
        steady += firn_orientation_distance_deg(engine->symmetry, &old, &new) < STEADY_DEG;
    }
    return (double)steady >= STEADY_SHARE * (double)model->shape.particle_count ||
           (schedule->iteration >= USUAL_ALIGNMENTS && schedule->iterations_without_gain > 0) ||
           schedule->iteration >= MOST_ALIGNMENTS;
}

static firn_status update(void *context, firn_engine *engine, firn_iteration *step, firn_error *err)
{
    (void)err;
    auto_classify *self = context;
    firn_model *model = engine->model;
    firn_findings *findings = firn_findings_of(model);
    model->schedule.changes.class_share = self->moved_share;
    if (!findings->is_aligned && !step->correlation) {
        findings->is_aligned = has_aligned(self, engine);
        engine->team->broadcast(engine->team, FIRN_LEADER, &findings->is_aligned, sizeof(bool));
    }
    for (int slot = 0; slot < 2 * model->shape.class_count; slot++)
        if (findings->half_maps[slot / 2][slot % 2])
            firn_map_store_publish(engine->maps, firn_exchange_owner(engine->exchange, slot / 2),
                                   (float *)findings->half_maps[slot / 2][slot % 2]);
    firn_sorting_release(&self->sorting);
    return FIRN_OK;
}

static void release(void *context)
{
    auto_classify *self = context;
    firn_sorting_release(&self->sorting);
    firn_class_search_release(&self->search);
    firn_state_space_release(&self->space);
}

firn_status firn_auto_classify_add(firn_engine *engine, const firn_auto_classify_options *options,
                                   const firn_helix_options *helix, firn_error *err)
{
    static const firn_method table = {
        .start = start, .decide = decide, .update = update, .release = release};
    auto_classify self = {.options = *options, .space.helix = *helix};
    if (options->most_classes == 0 || options->most_classes > FIRN_MOST_STATES)
        self.options.most_classes = FIRN_MOST_STATES + 1;
    if (options->chooses_offsets && !helix->enabled) {
        const firn_model_shape *shape = &engine->model->shape;
        engine->options.offset_step_px =
            shape->diameter_angstrom / OFFSET_STEPS_ACROSS / shape->pixel_angstrom;
        engine->options.offset_range_px = OFFSET_STEPS_IN_RANGE * engine->options.offset_step_px;
    }
    engine->split = FIRN_SPLIT_BY_HALF_SET;
    engine->from_one_map = false;
    engine->class_capacity = self.options.most_classes;
    engine->spare_map_count = 2 * engine->class_capacity;
    return firn_engine_add_method(engine, &table, &self, sizeof self, err);
}
