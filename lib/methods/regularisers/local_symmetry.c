#include "methods/regularisers/local_symmetry.h"

#include <string.h>

#include "base/alloc.h"
#include "engine/iteration.h"
#include "methods/regularisers/local_operators.h"
#include "volume/mask_file.h"
#include "volume/rotate.h"

/* The smallest cube that holds a mask and the zeros next to it. Work and memory go by its size. */
typedef struct {
    int side;
    firn_vector centre_px; /* from that of the box */
    float *mask, *mean;
} region;

typedef struct {
    const char *path;
    firn_local_groups groups;
    region *regions; /* [group] */
} local_symmetry;

/* ---- Masks ---- */

static firn_status crop(const float *mask, int box, region *r, firn_error *err)
{
    int low[3] = {box, box, box}, high[3] = {0};
    for (int64_t i = 0; i < (int64_t)box * box * box; i++) {
        if (mask[i] == 0)
            continue;
        const int at[3] = {(int)(i % box), (int)(i / box % box), (int)(i / box / box)};
        for (int axis = 0; axis < 3; axis++) {
            low[axis] = at[axis] < low[axis] ? at[axis] : low[axis];
            high[axis] = at[axis] > high[axis] ? at[axis] : high[axis];
        }
    }
    int side = 2;
    for (int axis = 0; axis < 3; axis++)
        side = (int)fmin(box, fmax(side, high[axis] - low[axis] + 3));
    for (int axis = 0; axis < 3; axis++)
        low[axis] = (int)fmax(0, fmin(low[axis] - 1, box - side));
    int to_centre = side / 2 - box / 2;
    r->side = side;
    r->centre_px = (firn_vector){low[0] + to_centre, low[1] + to_centre, low[2] + to_centre};
    FIRN_TRY(FIRN_ALLOCATE(r->mask, (int64_t)side * side * side, err));
    FIRN_TRY(FIRN_ALLOCATE(r->mean, (int64_t)side * side * side, err));
    for (int64_t row = 0; row < (int64_t)side * side; row++)
        memcpy(r->mask + row * side,
               mask + ((low[2] + row / side) * box + low[1] + row % side) * box + low[0],
               (size_t)side * sizeof *mask);
    return FIRN_OK;
}

static firn_status read_regions(local_symmetry *self, const firn_model_shape *shape,
                                firn_error *err)
{
    if (firn_shape_is_2d(shape))
        return firn_fail(err, FIRN_BAD_INPUT, "needs a 3D map as --ref");
    FIRN_TRY(firn_local_groups_read(self->path, &self->groups, err));
    FIRN_TRY(FIRN_ALLOCATE(self->regions, self->groups.count, err));
    firn_mask_target target = {.grid = {shape->box_px, shape->pixel_angstrom}};
    for (int i = 0; i < self->groups.count; i++) {
        float *mask = NULL;
        firn_status status =
            firn_mask_read(self->groups.groups[i].mask_path, target, &mask, NULL, err);
        if (status == FIRN_OK)
            status = crop(mask, shape->box_px, &self->regions[i], err);
        free(mask);
        FIRN_TRY_IN(status, err, "'%s'", self->path);
    }
    return FIRN_OK;
}

/* ---- Averaging ---- */

/* Where an operator takes the centre of a region. */
static firn_vector moved_centre(const firn_local_operator *g, const region *r,
                                double pixel_angstrom)
{
    firn_vector turned = firn_matrix_apply(&g->turn, r->centre_px), t = g->shift_angstrom;
    return (firn_vector){turned.x + t.x / pixel_angstrom, turned.y + t.y / pixel_angstrom,
                         turned.z + t.z / pixel_angstrom};
}

static void average_copies(const firn_local_group *group, const firn_model_shape *shape,
                           const float *map, const region *r)
{
    int side = r->side;
#pragma omp parallel for schedule(dynamic, 16)
    for (int row = 0; row < side * side; row++) {
        float *mean = r->mean + (int64_t)row * side;
        memset(mean, 0, (size_t)side * sizeof *mean);
        for (const firn_local_operator *g = group->operators; g < group->operators + group->count;
             g++)
            firn_map_add_row(map, shape->box_px, &g->turn,
                             moved_centre(g, r, shape->pixel_angstrom), side, row % side,
                             row / side, mean);
        for (int x = 0; x < side; x++)
            mean[x] *= r->mask[(int64_t)row * side + x] / (float)group->count;
    }
}

static void replace_row(const local_symmetry *self, const firn_model_shape *shape, int y, int z,
                        float *values)
{
    int box = shape->box_px;
    float sum[FIRN_LARGEST_BOX], weight[FIRN_LARGEST_BOX];
    memset(sum, 0, (size_t)box * sizeof *sum);
    memset(weight, 0, (size_t)box * sizeof *weight);
    for (int i = 0; i < self->groups.count; i++) {
        const firn_local_group *group = &self->groups.groups[i];
        const region *r = &self->regions[i];
        for (const firn_local_operator *g = group->operators; g < group->operators + group->count;
             g++) {
            firn_matrix back = firn_matrix_transpose(&g->turn);
            firn_vector away = firn_matrix_apply(&back, moved_centre(g, r, shape->pixel_angstrom));
            firn_vector offset = {-away.x, -away.y, -away.z};
            firn_map_add_row(r->mean, r->side, &back, offset, box, y, z, sum);
            firn_map_add_row(r->mask, r->side, &back, offset, box, y, z, weight);
        }
    }
    for (int x = 0; x < box; x++)
        values[x] = weight[x] > 1 ? sum[x] / weight[x] : sum[x] + (1 - weight[x]) * values[x];
}

static firn_status apply(void *context, firn_engine *engine, firn_iteration *step, int half,
                         int class_index, float *map, firn_error *err)
{
    (void)step, (void)half, (void)class_index, (void)err;
    const local_symmetry *self = context;
    const firn_model_shape *shape = &engine->model->shape;
    int box = shape->box_px;
    for (int i = 0; i < self->groups.count; i++)
        average_copies(&self->groups.groups[i], shape, map, &self->regions[i]);
#pragma omp parallel for schedule(dynamic, 16)
    for (int row = 0; row < box * box; row++)
        replace_row(self, shape, row % box, row / box, map + (int64_t)row * box);
    return FIRN_OK;
}

/* ---- The table ---- */

static firn_status start(void *self, firn_engine *engine, firn_error *err)
{
    FIRN_TRY_IN(read_regions(self, &engine->model->shape, err), err, "--local_symmetry");
    return FIRN_OK;
}

/* The final map of an auto-refinement is left as the data give it. */
static firn_status decide(void *self, firn_engine *engine, firn_iteration *step, firn_error *err)
{
    (void)err;
    step->lowpasses_last = engine->model->shape.half_count == 2; /* RELION's order */
    if (!engine->model->schedule.converged)
        firn_iteration_add_regulariser(step, (firn_regulariser){self, .apply = apply});
    return FIRN_OK;
}

static void release(void *context)
{
    local_symmetry *self = context;
    for (int i = 0; self->regions && i < self->groups.count; i++) {
        free(self->regions[i].mask);
        free(self->regions[i].mean);
    }
    free(self->regions);
    firn_local_groups_release(&self->groups);
}

firn_status firn_local_symmetry_add(firn_engine *engine, const char *path, firn_error *err)
{
    static const firn_method table = {.start = start, .decide = decide, .release = release};
    local_symmetry self = {.path = path};
    return firn_engine_add_method(engine, &table, &self, sizeof self, err);
}
