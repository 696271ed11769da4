#include "methods/states/search.h"

#include <string.h>

#include "base/alloc.h"
#include "engine/expectation.h"
#include "engine/priors.h"
#include "engine/search_plan.h"
#include "volume/filter.h"

/* Junk fits any pose a little, and would take most of the time without such a cap. */
enum { MOST_SAMPLES = 200, MOST_SAMPLES_OF_JUNK = 20 };

/* Junk's last reference has nothing finer than the particle's diameter over this. */
#define OUTLINE_PERIODS 1.5

static bool is_junk_class(const firn_model *model, int class_index)
{
    return class_index == firn_state_count(model);
}

/* Narrows the plan to one class. Its directions have the weights of all states together, since a
 * small state leaves many unvisited. */
static void complete_plan(firn_search_plan *plan)
{
    const firn_class_search *self = plan->step->search.self;
    const firn_model *model = plan->model;
    firn_search *search = &plan->search;
    int c = self->class_index, half = search->sums != self->sums;
    int32_t directions = model->direction_count;
    search->imaging.class_count = 1;
    if (self->sorting)
        search->imaging.references = &self->references[half];
    search->sums += c;
    search->class_active += c;
    search->scale_shells += (int64_t)c * plan->shell_count;
    if (plan->class_prior)
        plan->class_prior[0] = 0;
    if (search->max_significant == 0 && !search->exhaustive)
        search->max_significant = is_junk_class(model, c) ? MOST_SAMPLES_OF_JUNK : MOST_SAMPLES;
    for (int32_t d = 0; plan->direction_prior && d < directions; d++) {
        float sum = 0;
        for (int s = 0; s < firn_state_count(model); s++)
            sum += expf(plan->direction_prior[(int64_t)s * directions + d]);
        plan->direction_prior[d] = logf(sum / (float)model->shape.class_count);
    }
    if (self->complete_plan)
        self->complete_plan(plan);
}

/* In the end junk gets a featureless map, or its own would be a ghost of the state's. */
static firn_status make_map(firn_class_search *self, firn_engine *engine, int target, int half,
                            firn_error *err)
{
    const firn_model *model = engine->model;
    const firn_aligned *set = self->sorting->input.set;
    const float *small = self->sorting->states[self->state_of_class[target]].maps;
    if (!self->maps[half])
        FIRN_TRY(FIRN_ALLOCATE(self->maps[half], firn_shape_voxels(&model->shape), err));
    FIRN_TRY(firn_aligned_enlarge(set, small + half * set->voxel_count, self->maps[half], err));
    if (!is_junk_class(model, self->class_index) || !model->schedule.is_last)
        return FIRN_OK;
    firn_map_filter filter = {.lowpass_shell = firn_shell_at(
                                  &model->shape, model->shape.diameter_angstrom / OUTLINE_PERIODS)};
    return firn_maps_filter(&engine->whole_maps, &filter, self->maps[half], err);
}

/* For workers. */
static firn_status set_references(firn_class_search *self, firn_engine *engine,
                                  const firn_iteration *step, int target, firn_error *err)
{
    firn_device *device = engine->device;
    const firn_reference_filter *filter = &step->reference_filter;
    for (int half = 0; half < 2; half++) {
        if (!self->references[half])
            FIRN_TRY(device->backend->create_reference(device, &self->references[half], err));
        FIRN_TRY(make_map(self, engine, target, half, err));
        FIRN_TRY(device->backend->set_reference(device, self->references[half], self->maps[half],
                                                step->reference_power, err));
        if (filter->zero_radius >= 0 || filter->axial_gain)
            FIRN_TRY(
                device->backend->filter_reference(device, self->references[half], filter, err));
    }
    return FIRN_OK;
}

/* Collective. Aligns the class to the maps of class `target`. The device knows it as its first. */
static firn_status search_class(firn_class_search *self, firn_engine *engine, firn_iteration *step,
                                int target, firn_error *err)
{
    firn_model *model = engine->model;
    int64_t count = 0, offset = (int64_t)self->class_index * model->direction_count;
    for (int64_t id = 0; id < model->shape.particle_count; id++)
        count += self->chosen[id] =
            !self->sorting || self->before[id].class_index == self->class_index;
    if (count == 0)
        return FIRN_OK;
    firn_status status =
        engine->device && self->sorting ? set_references(self, engine, step, target, err) : FIRN_OK;
    FIRN_TRY(firn_engine_agree(engine, FIRN_COST_REFERENCES, "transforming a class", status, err));

    model->schedule.subset_size = count;
    step->sums[0].direction_weight += offset;
    status = firn_expect_chosen(engine, step, self->chosen, err);
    step->sums[0].direction_weight -= offset;
    model->schedule.subset_size = 0;
    return status;
}

/* Junk may be a particle at a wrong pose. It tries each state that is new or, if none is, one state
 * in each iteration. */
static int list_targets(const firn_model *model, bool aligns, int *targets)
{
    const firn_findings *findings = firn_findings_of(model);
    int count = 0;
    for (int n = 0; aligns && !model->schedule.is_last && n < findings->node_count; n++)
        if (findings->nodes[n].class_index >= 0 &&
            findings->nodes[n].iteration == model->schedule.iteration)
            targets[count++] = findings->nodes[n].class_index;
    if (count == 0)
        targets[count++] = model->schedule.iteration % firn_state_count(model);
    return count;
}

/* Collective. Junk keeps its likeliest pose, but only the last search stays in the sums. */
static firn_status search_junk(firn_class_search *self, firn_engine *engine, firn_iteration *step,
                               double *kept_sums, firn_error *err)
{
    firn_model *model = engine->model;
    size_t bytes = (size_t)step->sums[0].block_length * sizeof *kept_sums;
    int targets[FIRN_MOST_STATES];
    int count = list_targets(model, !engine->options.skip_rotate, targets);
    memcpy(kept_sums, step->sums[0].block, bytes);
    for (int t = 0; t < count; t++) {
        memcpy(step->sums[0].block, kept_sums, bytes);
        for (int half = 0; t > 0 && engine->device && half < 2; half++)
            engine->device->backend->clear_sums(
                engine->device, engine->sums[half * model->shape.class_count + self->class_index]);
        FIRN_TRY(search_class(self, engine, step, targets[t], err));
        for (int64_t id = 0; id < model->shape.particle_count; id++) {
            firn_assignment *pose = &model->assignments[id];
            if (!self->chosen[id])
                continue;
            if (t == 0 || pose->log_likelihood > self->best[id].log_likelihood)
                self->best[id] = *pose;
            *pose = t + 1 < count ? self->before[id] : self->best[id];
        }
    }
    return FIRN_OK;
}

static firn_status search_classes(firn_class_search *self, firn_engine *engine,
                                  firn_iteration *step, double *kept_sums, firn_error *err)
{
    firn_model *model = engine->model;
    int64_t count = model->shape.particle_count;
    memcpy(self->before, model->assignments, (size_t)count * sizeof *self->before);
    self->sums = engine->sums;
    for (self->class_index = 0; self->class_index < model->shape.class_count; self->class_index++)
        FIRN_TRY(is_junk_class(model, self->class_index)
                     ? search_junk(self, engine, step, kept_sums, err)
                     : search_class(self, engine, step, self->class_index, err));
    for (int64_t id = 0; self->sorting && id < count; id++)
        model->assignments[id].class_index = self->before[id].class_index;
    return FIRN_OK;
}

static firn_status run(void *context, firn_engine *engine, firn_iteration *step, firn_error *err)
{
    firn_class_search *self = context;
    int64_t count = engine->model->shape.particle_count;
    double *kept_sums = NULL;
    firn_status status = FIRN_ALLOCATE(kept_sums, step->sums[0].block_length, err);
    if (status == FIRN_OK)
        status = FIRN_RESIZE(self->before, count, err);
    if (status == FIRN_OK)
        status = FIRN_RESIZE(self->best, count, err);
    if (status == FIRN_OK)
        status = FIRN_RESIZE(self->chosen, count, err);
    status = firn_engine_agree(engine, FIRN_COST_EXPECT_OTHER, "listing the classes", status, err);
    if (status == FIRN_OK)
        status = search_classes(self, engine, step, kept_sums, err);
    free(kept_sums);
    return status;
}

void firn_class_search_plan(firn_class_search *search, firn_iteration *step)
{
    search->complete_plan = step->complete_plan;
    step->complete_plan = complete_plan;
    step->search = (firn_delegate){search, run};
}

void firn_class_search_release(firn_class_search *search)
{
    free(search->before);
    free(search->best);
    free(search->chosen);
    free(search->maps[0]);
    free(search->maps[1]);
    *search = (firn_class_search){0};
}
