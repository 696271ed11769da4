#include "methods/bodies/method.h"

#include <string.h>

#include "base/alloc.h"
#include "methods/bodies/search.h"
#include "methods/bodies/state.h"
#include "methods/class3d/method.h"

typedef struct {
    firn_body_search search;
    firn_symmetry *symmetry; /* of the maps; the search has none */
    firn_delegate make_halves;
    /* On workers: the maps of the references, as [half][body], and the centred masks. */
    float **references, **masks;
} multibody;

/* ---- References ---- */

static firn_status make_centred(const firn_model *model, int body, const float *map,
                                float **centred, firn_error *err)
{
    if (!*centred)
        FIRN_TRY(FIRN_ALLOCATE_ALIGNED(*centred, firn_shape_voxels(&model->shape), err));
    firn_body_reference(firn_bodies_of(model), body, body, map, NULL, *centred);
    return FIRN_OK;
}

static firn_status set_references(void *context, firn_engine *engine, firn_iteration *step,
                                  int half, firn_error *err)
{
    multibody *self = context;
    const firn_model *model = engine->model;
    for (int b = 0; b < model->shape.class_count; b++) {
        int slot = half * model->shape.class_count + b;
        if (!firn_exchange_place_reference(engine->exchange, engine->references[slot], slot))
            continue;
        FIRN_TRY(make_centred(model, b, model->halves[half].classes[b].map, &self->references[slot],
                              err));
        FIRN_TRY(firn_class3d_set_reference(engine, step, slot, self->references[slot], err));
    }
    return FIRN_OK;
}

/* ---- New maps ---- */

static firn_status add_point_group(void *context, const firn_engine *engine, int body,
                                   firn_sums *sums, firn_error *err)
{
    (void)body;
    const firn_symmetry *symmetry = ((multibody *)context)->symmetry;
    return engine->device->backend->complete_sums(engine->device, sums, symmetry->operators + 1,
                                                  symmetry->full_order - 1, err);
}

static firn_status move_back(void *self, firn_engine *engine, firn_iteration *step, int half,
                             int body, float *map, firn_error *err)
{
    (void)self, (void)step, (void)half, (void)err;
    firn_body_move_back(firn_bodies_of(engine->model), body, map);
    return FIRN_OK;
}

/* The halves' method passes over a body that has no room for a map. */
static firn_status make_moving_bodies(multibody *self, firn_engine *engine, firn_iteration *step,
                                      firn_error *err)
{
    const firn_model *model = engine->model;
    const firn_bodies *bodies = self->search.bodies;
    for (int b = 0; b < bodies->count; b++) {
        if (!firn_body_is_reconstructed(&bodies->items[b], model))
            step->maps[b] = NULL;
        else if (engine->spare_map_count > 0 && firn_iteration_makes(engine, step, b) &&
                 !self->masks[b])
            FIRN_TRY(make_centred(model, b, NULL, &self->masks[b], err));
    }
    FIRN_TRY(self->make_halves.run(self->make_halves.self, engine, step, err));
    for (int i = 0; i < 2 * bodies->count; i++) {
        const float *unfiltered = model->halves[i % 2].classes[i / 2].unfiltered;
        if (unfiltered && firn_iteration_makes(engine, step, i / 2)) /* which has just written it */
            firn_body_move_back(bodies, i / 2, (float *)unfiltered);
    }
    return FIRN_OK;
}

static firn_status make_bodies(void *context, firn_engine *engine, firn_iteration *step,
                               firn_error *err)
{
    const firn_model *model = engine->model;
    int count = model->shape.class_count;
    FIRN_TRY(make_moving_bodies(context, engine, step, err));
    for (int b = 0; b < count; b++) {
        if (step->maps[b])
            continue;
        FIRN_TRY(firn_map_store_get(engine->maps, engine->bank, b, &step->maps[b], err));
        for (int h = 0; h < 2 && firn_iteration_makes(engine, step, b); h++)
            memcpy(step->maps[h * count + b], model->halves[h].classes[b].map,
                   (size_t)firn_shape_voxels(&model->shape) * sizeof(float));
    }
    return FIRN_OK;
}

/* ---- The table ---- */

static firn_status start(void *context, firn_engine *engine, firn_error *err)
{
    multibody *self = context;
    firn_model *model = engine->model;
    int64_t count = model->shape.class_count;
    FIRN_TRY(FIRN_ALLOCATE(self->references, 2 * count, err));
    FIRN_TRY(FIRN_ALLOCATE(self->masks, count, err));
    FIRN_TRY(firn_bodies_attach(self->search.bodies, model, err));
    firn_symmetry *none = NULL;
    FIRN_TRY(firn_symmetry_create("C1", &none, err));
    self->symmetry = engine->symmetry;
    engine->symmetry = none;
    return FIRN_OK;
}

static firn_status decide(void *context, firn_engine *engine, firn_iteration *step, firn_error *err)
{
    (void)err;
    multibody *self = context;
    engine->model->sampling.local = true; /* the bodies' own priors hold at any order */
    firn_body_search_plan(&self->search, step);
    step->set_references.self = step->symmetrise_sums.self = self;
    step->set_references.run = set_references;
    step->symmetrise_sums.run = add_point_group;
    step->fsc_masks = (const float *const *)self->masks;
    step->centres = step->flattens = step->flattening.flatten = false;
    firn_iteration_add_regulariser(step, (firn_regulariser){.apply = move_back});
    self->make_halves = step->make_classes;
    step->make_classes = (firn_delegate){self, make_bodies};
    return FIRN_OK;
}

static void release(void *context)
{
    multibody *self = context;
    int count = self->search.bodies->count;
    for (int i = 0; self->references && i < 2 * count; i++)
        free(self->references[i]);
    for (int b = 0; self->masks && b < count; b++)
        free(self->masks[b]);
    free((void *)self->references);
    free((void *)self->masks);
    firn_symmetry_free(self->symmetry);
    firn_body_search_release(&self->search);
}

/* The point group is imposed on each body about its own centre. */
static firn_status check_bodies(const firn_bodies *bodies, const firn_symmetry *symmetry,
                                firn_error *err)
{
    bool any_moves = false;
    for (int b = 0; b < bodies->count; b++) {
        firn_vector c = bodies->items[b].centre_px;
        any_moves |= !bodies->items[b].fixed;
        for (int g = 1; g < symmetry->full_order; g++) {
            firn_vector mate = firn_matrix_apply(&symmetry->operators[g], c);
            if (firn_vector_dot(c, c) - firn_vector_dot(c, mate) > 0.25)
                return firn_fail(err, FIRN_BAD_INPUT,
                                 "body %d ('%s') lies off the axes of the consensus's symmetry %s, "
                                 "which would be imposed on it. Expand the particles with "
                                 "firn_particle_symmetry_expand, refine them locally in C1, and "
                                 "continue from that",
                                 b + 1, bodies->items[b].mask_path, symmetry->name);
        }
    }
    return any_moves ? FIRN_OK
                     : firn_fail(err, FIRN_BAD_INPUT,
                                 "all bodies have priors of width 0, so none can move");
}

firn_status firn_multibody_add(firn_engine *engine, const firn_bodies *bodies,
                               bool reconstructs_subtracted, firn_error *err)
{
    static const firn_method table = {.start = start, .decide = decide, .release = release};
    firn_engine_options *options = &engine->options;
    FIRN_TRY(check_bodies(bodies, engine->symmetry, err));
    multibody self = {.search = {.bodies = bodies,
                                 .reconstructs_subtracted = reconstructs_subtracted,
                                 .normalises = options->correct_norm}};
    /* These stay as the consensus has found them. */
    options->correct_norm = options->correct_scale = false;
    options->fix_sigma_offset = true;
    return firn_engine_add_method(engine, &table, &self, sizeof self, err);
}

double firn_multibody_bytes(int body_count, int box_px, int padding, bool on_host)
{
    double subtracted = 2.0 * (body_count - 1), centred = 3.0 * body_count + subtracted;
    double padded =
        (double)firn_volume_voxels(firn_volume_grid_for(box_px, padding, box_px / 2 * 2));
    return centred * pow(box_px, 3) * sizeof(float) +
           on_host * subtracted * padded * sizeof(firn_complex);
}
