#include "methods/states/space.h"

#include "base/alloc.h"
#include "methods/helix/maps.h"
#include "methods/helix/state.h"
#include "volume/mask.h"

/* States are told apart down to the particle's diameter over this. Finer shells add much work, but
 * a single image has little signal there. */
#define FINEST_PERIODS 24

/* Beyond the resolution of the best class, which is that of both halves together. */
enum { SHELL_MARGIN = 2, FEWEST_SHELLS = 8 };

int firn_states_finest_shell(const firn_engine *engine)
{
    const firn_model_shape *shape = &engine->model->shape;
    double limit_angstrom = engine->options.highres_limit_angstrom;
    if (limit_angstrom <= 0)
        limit_angstrom = shape->diameter_angstrom / FINEST_PERIODS;
    int largest = shape->box_px / 2;
    return (int)fmin(fmax(round(firn_shell_at(shape, limit_angstrom)), FEWEST_SHELLS), largest);
}

static firn_helix_box small_box(const firn_state_space *space)
{
    const double edge_px = 3;
    return (firn_helix_box){space->set.box_px, space->set.pixel_angstrom,
                            space->model->shape.diameter_angstrom, edge_px};
}

static firn_status impose_helix(const void *context, int source, float *map, firn_error *err)
{
    const firn_state_space *space = context;
    firn_helix_box box = small_box(space);
    return firn_helix_symmetrise(&space->helix, &box, firn_helix_of_class(space->model, source),
                                 map, err);
}

static firn_status make_masks(firn_state_space *space, const float *mask, firn_error *err)
{
    const firn_aligned *set = &space->set;
    FIRN_TRY(FIRN_ALLOCATE(space->outline, set->voxel_count, err));
    FIRN_TRY(FIRN_ALLOCATE(space->variable, set->voxel_count, err));
    firn_aligned_sphere(set, space->model->shape.diameter_angstrom, space->variable);
    firn_aligned_sphere(set, space->model->shape.diameter_angstrom, space->outline);
    if (space->helix.enabled) {
        firn_helix_box box = small_box(space);
        firn_helix_cylinder_mask(&space->helix, &box, space->outline);
        firn_mask_multiply(space->outline, set->voxel_count, space->variable, space->variable);
    }
    return mask ? firn_aligned_shrink_mask(set, mask, space->variable, err) : FIRN_OK;
}

/* Without half sets of its own, a job takes runs of particles in turn. Copies then stay together,
 * and so do most neighbours in a filament. */
static firn_status list_halves(firn_state_space *space, const firn_particles *particles,
                               bool are_given, firn_error *err)
{
    enum { RUN = 16 };
    FIRN_TRY(FIRN_ALLOCATE(space->half_of, particles->count, err));
    for (int64_t id = 0; id < particles->count; id++)
        space->half_of[id] =
            are_given ? particles->half[id] == 2 : (uint8_t)(particles->first_copy[id] / RUN % 2);
    return FIRN_OK;
}

firn_status firn_state_space_open(firn_state_space *space, firn_engine *engine, firn_error *err)
{
    if (space->model)
        return FIRN_OK;
    firn_aligned_input input = {engine->team, engine->device, &engine->data,
                                engine->model->assignments,
                                .last_shell = firn_states_finest_shell(engine)};
    space->model = engine->model;
    FIRN_TRY(firn_aligned_open(&input, &space->set, err));
    firn_status status =
        make_masks(space, engine->options.flatten_solvent ? engine->solvent_mask : NULL, err);
    if (status == FIRN_OK)
        status = list_halves(space, engine->data.particles, engine->split == FIRN_SPLIT_BY_HALF_SET,
                             err);
    return firn_aligned_agree(&space->set, status, err);
}

firn_status firn_state_space_sort(firn_state_space *space, firn_engine *engine, int first_class,
                                  int state_count, firn_sorting *sorting, firn_error *err)
{
    const firn_model *model = engine->model;
    firn_engine_enter(engine, "sorting the states");
    FIRN_TRY(firn_state_space_open(space, engine, err));
    int shell = (int)firn_most(model->schedule.resolution_shell + SHELL_MARGIN, FEWEST_SHELLS);
    firn_sorting_input input = {
        .set = &space->set,
        .half_of = space->half_of,
        .last_shell = (int)firn_least(shell, space->set.input.last_shell),
        .diameter_angstrom = model->shape.diameter_angstrom,
        .symmetry = engine->symmetry,
        .outline = space->outline,
        .variable = space->variable,
        .symmetrise = firn_helix_has_symmetry(&space->helix) ? impose_helix : NULL,
        .context = space,
        .movable_poses = engine->options.skip_rotate ? NULL : model->assignments,
        .key = {model->seed, FIRN_DRAW_CLASS_SPLIT, (uint32_t)model->schedule.iteration, 0}};
    return firn_sorting_start(&input, first_class, state_count, sorting, err);
}

void firn_state_space_release(firn_state_space *space)
{
    if (space->model)
        firn_aligned_close(&space->set);
    free(space->half_of);
    free(space->outline);
    free(space->variable);
    *space = (firn_state_space){.helix = space->helix};
}
