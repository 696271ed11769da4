#include "methods/states/revival.h"

#include "base/alloc.h"
#include "base/log.h"
#include "engine/iteration.h"
#include "methods/states/compare.h"
#include "methods/states/settle.h"
#include "methods/states/space.h"
#include "methods/states/split.h"
#include "methods/states/verdict.h"

/* Before the first of these iterations, poses and classes are still in flux. The second is the wait
 * after a revival. After a try in vain, the job waits for as long again as it has run. */
enum { FIRST_REVIVAL = 5, REVIVAL_INTERVAL = 3 };

/* The most classes that are tried as donors at one time, from the largest on. */
enum { MOST_DONORS = 6, SORTING_ROUNDS = 4 };

typedef struct {
    int donor;
    double share;      /* of the donor's particles, which would leave */
    double gain;       /* the variance that the split explains, summed over the particles */
    float *difference; /* a small map: the part that would leave less the one that would stay */
    firn_component_evidence evidence;
} proposal;

typedef struct {
    firn_state_space space;
    proposal proposals[MOST_DONORS];
    int proposal_count;
    float *maps[2 * MOST_DONORS]; /* that the model borrows for one iteration */
    int map_count;
} revival;

static int find_emptied(const firn_model *model, int first)
{
    while (first < model->shape.class_count && !firn_class_is_emptied(model, first))
        first++;
    return first;
}

/* ---- Proposals ---- */

static firn_status keep_difference(const firn_sorting *sorting, proposal *p, firn_error *err)
{
    int64_t voxels = sorting->input.set->voxel_count;
    const float *stays = sorting->states[0].maps, *leaves = sorting->states[1].maps;
    FIRN_TRY(FIRN_ALLOCATE(p->difference, voxels, err));
    for (int64_t i = 0; i < voxels; i++)
        p->difference[i] = (leaves[i] + leaves[voxels + i] - stays[i] - stays[voxels + i]) / 2;
    return FIRN_OK;
}

/* Collective. Leaves p->gain 0 unless the class splits. */
static firn_status propose(revival *self, firn_engine *engine, firn_sorting *sorting, proposal *p,
                           firn_error *err)
{
    FIRN_TRY(firn_state_space_sort(&self->space, engine, p->donor, 1, sorting, err));
    FIRN_TRY(firn_propose_split(sorting, 0, 0, &p->evidence, err));
    if (!p->evidence.repeats)
        return FIRN_OK;
    FIRN_TRY(firn_sorting_update_maps(sorting, FIRN_BOTH_HALVES, err));
    FIRN_TRY(firn_sorting_settle(sorting, SORTING_ROUNDS, err));
    int order[2];
    firn_state_contrast contrast;
    firn_sorting_rank(sorting, order);
    FIRN_TRY(firn_compare_states(sorting, order[0], order[1], &contrast, err));
    if (!contrast.is_distinct)
        return FIRN_OK;
    double staying = sorting->states[0].particle_count, leaving = sorting->states[1].particle_count;
    p->share = leaving / (staying + leaving);
    p->gain = p->share * staying * contrast.separation * contrast.separation;
    return firn_aligned_agree(&self->space.set, keep_difference(sorting, p, err), err);
}

/* The largest class that has not been tried, if it has the particles for a split; otherwise -1. */
static int next_donor(const revival *self, const firn_model *model)
{
    const firn_class_model *classes = model->halves[0].classes;
    int donor = -1;
    for (int c = 0; c < model->shape.class_count; c++) {
        bool is_tried = false;
        for (int i = 0; i < self->proposal_count; i++)
            is_tried |= self->proposals[i].donor == c;
        if (!is_tried && (donor < 0 || classes[c].summary.weight > classes[donor].summary.weight))
            donor = c;
    }
    int64_t counts[2] = {0, 0};
    for (int64_t id = 0; id < model->shape.particle_count; id++)
        counts[self->space.half_of[id]] += model->assignments[id].class_index == donor;
    return firn_least(counts[0], counts[1]) >= FIRN_FEWEST_IN_STATE ? donor : -1;
}

/* Collective. */
static firn_status propose_all(revival *self, firn_engine *engine, firn_error *err)
{
    FIRN_TRY(firn_state_space_open(&self->space, engine, err));
    for (int donor = 0;
         self->proposal_count < MOST_DONORS && (donor = next_donor(self, engine->model)) >= 0;) {
        firn_sorting sorting = {0};
        proposal *p = &self->proposals[self->proposal_count++];
        *p = (proposal){.donor = donor};
        firn_status status = propose(self, engine, &sorting, p, err);
        firn_sorting_release(&sorting);
        FIRN_TRY(status);
    }
    return FIRN_OK;
}

/* ---- New classes ---- */

static void scale_class(firn_model *model, int class_index, double factor)
{
    firn_half_model *half = &model->halves[0];
    half->classes[class_index].summary.weight *= factor;
    for (int32_t d = 0; d < model->direction_count; d++)
        half->direction_weight[(int64_t)class_index * model->direction_count + d] *= factor;
}

static firn_status revive(revival *self, firn_model *model, const proposal *p, int emptied,
                          firn_error *err)
{
    firn_class_model *classes = model->halves[0].classes;
    int64_t voxels = firn_shape_voxels(&model->shape);
    for (int i = 0; i < 2; i++, self->map_count++)
        FIRN_TRY(FIRN_ALLOCATE(self->maps[self->map_count], voxels, err));
    float *stays = self->maps[self->map_count - 2], *leaves = self->maps[self->map_count - 1];
    const float *whole = classes[p->donor].map;
    FIRN_TRY(firn_aligned_enlarge(&self->space.set, p->difference, leaves, err));
#pragma omp parallel for
    for (int64_t i = 0; i < voxels; i++) {
        stays[i] = whole[i] - (float)p->share * leaves[i];
        leaves[i] += stays[i];
    }
    firn_model_copy_class(model, p->donor, emptied);
    classes[p->donor].map = stays;
    classes[emptied].map = leaves;
    scale_class(model, p->donor, 1 - p->share);
    scale_class(model, emptied, p->share);
    firn_log_line(" Class %d had emptied, and starts again with %.0f%% of class %d: that split "
                  "repeats between half sets (correlation %.2f, chance %.2f)",
                  emptied + 1, 100 * p->share, p->donor + 1, p->evidence.correlation,
                  p->evidence.chance);
    return FIRN_OK;
}

static firn_status revive_all(revival *self, firn_model *model, firn_error *err)
{
    for (int c = find_emptied(model, 0); c < model->shape.class_count;
         c = find_emptied(model, c + 1)) {
        proposal *best = self->proposals;
        for (int i = 1; i < self->proposal_count; i++)
            best = self->proposals[i].gain > best->gain ? &self->proposals[i] : best;
        if (self->proposal_count == 0 || best->gain == 0) {
            firn_log_line(" Class %d has emptied, and stays so for now: no other class has a split "
                          "left that repeats between half sets",
                          c + 1);
            continue;
        }
        FIRN_TRY(revive(self, model, best, c, err));
        best->gain = 0;
    }
    return FIRN_OK;
}

/* ---- The table ---- */

static void end_proposals(revival *self)
{
    for (; self->proposal_count > 0; self->proposal_count--)
        free(self->proposals[self->proposal_count - 1].difference);
    firn_state_space_release(&self->space);
}

static void release(void *context)
{
    revival *self = context;
    end_proposals(self);
    for (; self->map_count > 0; self->map_count--)
        free(self->maps[self->map_count - 1]);
}

static firn_status start(void *self, firn_engine *engine, firn_error *err)
{
    (void)self, (void)err;
    engine->model->schedule.revival_iteration = engine->from_one_map ? FIRST_REVIVAL : 0;
    return FIRN_OK;
}

static firn_status decide(void *context, firn_engine *engine, firn_iteration *step, firn_error *err)
{
    revival *self = context;
    firn_model *model = engine->model;
    firn_schedule *schedule = &model->schedule;
    release(self);
    if (schedule->revival_iteration == 0 || schedule->iteration < schedule->revival_iteration ||
        engine->options.exhaustive || engine->options.skip_maximize || step->correlation ||
        find_emptied(model, 0) == model->shape.class_count)
        return FIRN_OK;
    firn_log_line("%s", "");
    engine->team->broadcast(engine->team, FIRN_LEADER, model->assignments,
                            (size_t)model->shape.particle_count * sizeof *model->assignments);
    firn_engine_send_maps(engine);
    firn_status status = propose_all(self, engine, err);
    if (status == FIRN_OK) {
        status = revive_all(self, model, err);
    } else if (status == FIRN_NO_MEMORY) { /* on which the ranks have agreed */
        firn_log_warning("emptied classes cannot start again for now: %s", err->message);
        status = FIRN_OK;
    }
    schedule->revival_iteration =
        schedule->iteration + (self->map_count > 0 ? REVIVAL_INTERVAL : schedule->iteration);
    end_proposals(self);
    return status;
}

static firn_status update(void *self, firn_engine *engine, firn_iteration *step, firn_error *err)
{
    (void)self;
    firn_model *model = engine->model;
    if (model->schedule.iteration < engine->options.iteration_count || step->single_class ||
        !firn_team_leads(engine->team))
        return FIRN_OK;
    FIRN_TRY(firn_find_alike_classes(model, err));
    for (int c = 0; c < model->shape.class_count; c++) {
        const firn_class_summary *summary = &model->halves[0].classes[c].summary;
        if (firn_class_is_emptied(model, c))
            firn_log_note("class %d ends up %sempty", c + 1, summary->weight > 0 ? "nearly " : "");
        else if (summary->alike_class > 0)
            firn_log_note("class %d ends up like class %d", c + 1, summary->alike_class);
    }
    return FIRN_OK;
}

firn_status firn_revival_add(firn_engine *engine, const firn_helix_options *helix, firn_error *err)
{
    static const firn_method table = {.start = start,
                                      .decide = decide,
                                      .update = update,
                                      .release = release,
                                      .allows = FIRN_ALL_ALLOWANCES};
    revival self = {.space.helix = *helix};
    return firn_engine_add_method(engine, &table, &self, sizeof self, err);
}
