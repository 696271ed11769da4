#include "methods/regularisers/auto_mask.h"

#include "engine/iteration.h"
#include "volume/envelope.h"
#include "volume/mask.h"

typedef struct {
    firn_map_store *store; /* made at its first use */
    float *masks[3];       /* each half's, and their mean */
} auto_mask;

static firn_status make_mask(firn_maps *maps, const firn_model *model, const float *map,
                             float *mask, firn_error *err)
{
    const firn_model_shape *shape = &model->shape;
    firn_outline outline = firn_outline_choose(
        (firn_map_grid){shape->box_px, shape->pixel_angstrom}, model->schedule.resolution_shell,
        shape->diameter_angstrom / (2 * shape->pixel_angstrom));
    return firn_maps_outline(maps, &outline, map, mask, err);
}

static firn_status outline(void *context, firn_engine *engine, float *const half_maps[2],
                           const float **mask, firn_error *err)
{
    auto_mask *self = context;
    int64_t voxels = firn_shape_voxels(&engine->model->shape);
    float **masks = self->masks;
    if (!self->store)
        FIRN_TRY(firn_map_store_create(NULL, engine->device, voxels, 1, 3, &self->store, err));
    for (int i = 0; i < 3; i++)
        FIRN_TRY(firn_map_store_get(self->store, 0, i, &masks[i], err));
    for (int h = 0; h < 2; h++)
        FIRN_TRY(make_mask(&engine->whole_maps, engine->model, half_maps[h], masks[h], err));
#pragma omp parallel for
    for (int64_t i = 0; i < voxels; i++)
        masks[2][i] = (masks[0][i] + masks[1][i]) / 2;
    *mask = masks[2];
    return FIRN_OK;
}

static firn_status apply(void *self, firn_engine *engine, firn_iteration *step, int half,
                         int class_index, float *map, firn_error *err)
{
    (void)step, (void)class_index, (void)err;
    firn_mask_multiply(((auto_mask *)self)->masks[half], firn_shape_voxels(&engine->model->shape),
                       map, map);
    return FIRN_OK;
}

/* The final map is not masked. */
static firn_status decide(void *self, firn_engine *engine, firn_iteration *step, firn_error *err)
{
    (void)err;
    bool last = engine->model->schedule.converged;
    firn_iteration_add_regulariser(step, (firn_regulariser){self, outline, last ? NULL : apply});
    return FIRN_OK;
}

static void release(void *self)
{
    firn_map_store_free(((auto_mask *)self)->store);
}

firn_status firn_auto_mask_add(firn_engine *engine, firn_error *err)
{
    static const firn_method table = {
        .decide = decide, .release = release, .allows = FIRN_ALL_ALLOWANCES};
    return firn_engine_add_method(engine, &table, &(auto_mask){0}, sizeof(auto_mask), err);
}

double firn_auto_mask_bytes(int box_px)
{
    enum { MAPS = 4 };
    return MAPS * pow(box_px, 3) * sizeof(float);
}
