#include "methods/tilts/plan.h"

#include "backend/peak_math.h"
#include "engine/sampling.h"
#include "io/particles/tilt_stacks.h"

enum { MOST_FINE_SHIFTS = 200000 };

firn_turn firn_turn_of(const firn_matrix *a)
{
    firn_turn turn;
    for (int i = 0; i < 9; i++)
        turn.m[i / 3][i % 3] = (float)a->m[i / 3][i % 3];
    return turn;
}

firn_turn firn_tilt_orientation(const firn_tilt_plan *plan, int32_t direction, int32_t psi,
                                int child)
{
    const firn_search *search = plan->search;
    if (plan->orientations && child == FIRN_PARENT)
        return plan->orientations[(int64_t)direction * search->grid.psi_count + psi];
    firn_matrix a =
        firn_grid_orientation(&search->grid, search->direction_pixel[direction], psi, child);
    return firn_turn_of(&a);
}

/* ---- Shifts ---- */

/* The point of that number in a cube whose side has so many points, one step apart, about zero. */
static firn_shift3 cube_point(int number, int side, double step)
{
    int place[3] = {number / (side * side), number / side % side, number % side};
    firn_shift3 point;
    for (int i = 0; i < 3; i++)
        point.v[i] = (float)((place[i] - (side - 1) / 2.0) * step);
    return point;
}

firn_status firn_tilt_check_offsets(const firn_engine_options *options,
                                    const firn_sampling_steps *steps, firn_error *err)
{
    double reach =
        ldexp(steps->offset_range_angstrom / steps->offset_step_angstrom, options->oversampling);
    if (options->skip_align || 4 * pow(reach, 3) <= MOST_FINE_SHIFTS)
        return FIRN_OK;
    return firn_fail(
        err, FIRN_BAD_INPUT,
        "an offset range of %g A in steps of %g A has too many offsets to search in 3D; "
        "use a larger step or a smaller range",
        steps->offset_range_angstrom, steps->offset_step_angstrom);
}

static firn_status list_shifts(firn_tilt_plan *plan, firn_error *err)
{
    const firn_sampling *sampling = &plan->base->model->sampling;
    double step = sampling->steps.offset_step_angstrom / plan->base->pixel_angstrom;
    double range = plan->base->options->skip_align ? 0 : sampling->steps.offset_range_angstrom;
    double reach = range / sampling->steps.offset_step_angstrom * (1 + 1e-6);
    int split = 1 << plan->search->grid.oversampling, side = 2 * (int)fmin(reach, 1000) + 1;
    FIRN_TRY(firn_tilt_check_offsets(plan->base->options, &sampling->steps, err));
    int cube = side * side * side;
    plan->shift_children = split * split * split;
    FIRN_TRY(FIRN_TAKE(&plan->pool, plan->plain, cube, err));
    FIRN_TRY(FIRN_TAKE(&plan->pool, plan->coarse, cube, err));
    FIRN_TRY(FIRN_TAKE(&plan->pool, plan->fine, (int64_t)cube * plan->shift_children, err));
    for (int number = 0; number < cube; number++) {
        if (firn_shift3_squared(cube_point(number, side, 1), (firn_shift3){0}) > reach * reach)
            continue;
        int t = plan->shift_count++;
        plan->plain[t] = plan->coarse[t] = cube_point(number, side, step);
        for (int i = 0; i < 3; i++)
            plan->coarse[t].v[i] += (float)(sampling->perturbation * step);
        for (int child = 0; child < plan->shift_children; child++) {
            firn_shift3 *fine = &plan->fine[t * plan->shift_children + child];
            *fine = cube_point(child, split, step / split);
            for (int i = 0; i < 3; i++)
                fine->v[i] += plan->coarse[t].v[i];
        }
    }
    plan->screen_step = (float)(step * (side / 2) / (FIRN_SCREEN_SIDE / 2));
    return FIRN_OK;
}

/* On RELION's grids the units are mixed, as in firn_offset_prior. */
float firn_tilt_shift_prior(const firn_tilt_plan *plan, firn_shift3 drift, firn_shift3 shift)
{
    const firn_search_plan *base = plan->base;
    float sigma =
        (float)(base->model->halves[base->half].sigma_offset_angstrom / base->pixel_angstrom);
    if (plan->search->imaging.plane->correlation)
        return 0;
    for (int i = 0; i < 3 && !plan->search->peaks.enabled; i++)
        shift.v[i] *= (float)base->pixel_angstrom;
    return -firn_shift3_squared(drift, shift) / (2 * sigma * sigma);
}

/* ---- The screen ---- */

void firn_tilt_screen_priors(const firn_tilt_plan *plan, firn_shift3 drift, float *priors)
{
    const float reach = FIRN_SCREEN_SIDE / 2.0f;
    for (int i = 0; i < FIRN_SCREEN_SHIFTS; i++) {
        bool inside = firn_shift3_squared(cube_point(i, FIRN_SCREEN_SIDE, 1), (firn_shift3){0}) <
                      reach * reach;
        priors[i] = inside ? firn_tilt_shift_prior(
                                 plan, drift, cube_point(i, FIRN_SCREEN_SIDE, plan->screen_step))
                           : -INFINITY;
    }
}

/* A search with a free angle has most of a grid to score, unless that grid is very fine. */
static bool has_screen(const firn_search_plan *base)
{
    enum { FINEST_LOCAL_ORDER = 3 };
    const firn_sampling *sampling = &base->model->sampling;
    if (base->search.exhaustive || base->search.own_orientations)
        return false;
    return !sampling->local || (!firn_sampling_restrains_all(sampling) &&
                                sampling->steps.healpix_order <= FINEST_LOCAL_ORDER);
}

/* The screen ends just beyond the resolution, and where a wave has three steps of its shifts. */
static firn_tilt_screen screen_of(const firn_tilt_plan *plan)
{
    enum { LEAST_RADIUS = 6, MARGIN = 2 };
    const firn_model *model = plan->base->model;
    double box_px = model->shape.box_px * model->shape.pixel_angstrom / plan->base->pixel_angstrom;
    double useful = fmin(model->schedule.resolution_shell + MARGIN,
                         box_px / (3 * fmax(plan->screen_step, 0.1)));
    int radius = (int)fmin(fmin(fmax(useful, LEAST_RADIUS), FIRN_SCREEN_LARGEST_RADIUS),
                           model->schedule.coarse_size / 2);
    /* Trilinear spreading multiplies by sinc^2 along each axis. This is about its mean over a
     * particle that fills most of the mask. */
    double share = fmin(model->shape.diameter_angstrom / plan->base->pixel_angstrom / box_px, 1);
    firn_tilt_screen screen = {.radius = radius,
                               .correlation = plan->search->imaging.plane->correlation,
                               .gain = (float)exp(0.25 * share * share),
                               .grid = firn_volume_grid_for(model->shape.box_px, 1, 2 * radius)};
    for (int y = -radius; y <= radius; y++) {
        float phase = (float)(2 * FIRN_PI * y * plan->screen_step / box_px),
              *waves = screen.waves[radius + y];
        for (int i = 0; i < 2; i++) {
            waves[2 * i] = cosf((float)(i + 1) * phase);
            waves[2 * i + 1] = sinf((float)(i + 1) * phase);
        }
        for (int x = 0; x <= radius && firn_ball_height(radius, x, y) >= 0; x++)
            screen.voxel_count += 2 * firn_ball_height(radius, x, y) + 1;
    }
    return screen;
}

static firn_status list_orientations(firn_tilt_plan *plan, firn_error *err)
{
    int psi_count = plan->search->grid.psi_count, count = plan->search->direction_count * psi_count;
    firn_turn *orientations = NULL;
    FIRN_TRY(FIRN_TAKE(&plan->pool, orientations, count, err));
#pragma omp parallel for
    for (int i = 0; i < count; i++)
        orientations[i] = firn_tilt_orientation(plan, i / psi_count, i % psi_count, FIRN_PARENT);
    plan->setup.orientations = plan->orientations = orientations;
    plan->setup.orientation_count = count;
    return FIRN_OK;
}

firn_status firn_tilt_plan_make(const firn_search_plan *base, firn_tilt_plan *plan, firn_error *err)
{
    *plan = (firn_tilt_plan){.base = base, .search = &base->search};
    FIRN_TRY(list_shifts(plan, err));
    plan->setup =
        (firn_tilt_setup){.search = &base->search,
                          .stacks = firn_dataset_particle_source(base->data),
                          .most_images = base->data->particles->tilts->most_observations,
                          .most_shifts = (int)firn_most(plan->shift_count * plan->shift_children,
                                                        FIRN_PEAK_COUNT * FIRN_SIGMA_POINT_COUNT),
                          .thread_count = base->options->thread_count};
    if (has_screen(base))
        plan->setup.screen = screen_of(plan);
    return has_screen(base) || base->search.direction_prior ? list_orientations(plan, err)
                                                            : FIRN_OK;
}

void firn_tilt_plan_release(firn_tilt_plan *plan)
{
    firn_pool_release(&plan->pool);
}
