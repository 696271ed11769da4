#include "methods/auto_refine/off_grid.h"

#include "engine/particle.h"

/* This share of the prior on directions is even, so that none is closed for good. */
#define EVEN_DIRECTION_SHARE 0.25f

/* A previous pose with less weight in its fine cell had a broad posterior. */
#define LEAST_TRUSTED_WEIGHT 0.005

/* ---- The search ---- */

/* With --zero_mask the noise is measured over the whole box, of which only the particle's disc has
 * any, so scores are too sharp by the ratio of the areas. Widening the peaks by its square root
 * gains most of what the whole ratio does, and leaves room for the error of a Gaussian. */
static float temperature_of(const firn_search *search)
{
    float radius_px = search->mask_radius_px + search->mask_edge_px / 2;
    float ratio = (float)search->imaging.plane->box_px / (sqrtf((float)FIRN_PI) * radius_px);
    return search->zero_mask ? fmaxf(1, ratio) : 1;
}

/* To the edge of the grid's outer cells, and at least to the origin before it was rounded. */
static firn_shift shift_reach_px(const firn_search_plan *plan)
{
    const firn_offsets *offsets = plan->step->offsets;
    firn_offset furthest = {0};
    for (int t = 0; t < offsets->count; t++) {
        furthest.x_angstrom = fmax(furthest.x_angstrom, offsets->plain[t].x_angstrom);
        furthest.y_angstrom = fmax(furthest.y_angstrom, offsets->plain[t].y_angstrom);
    }
    double margin = plan->model->sampling.steps.offset_step_angstrom / 2;
    return (firn_shift){(float)fmax(1, (furthest.x_angstrom + margin) / plan->pixel_angstrom),
                        (float)fmax(1, (furthest.y_angstrom + margin) / plan->pixel_angstrom)};
}

static void complete_plan(firn_search_plan *plan)
{
    const firn_sampling_steps *steps = &plan->model->sampling.steps;
    firn_search *search = &plan->search;
    double turn_rad = firn_angular_step_deg(steps) * FIRN_RAD_PER_DEG;
    double split = 1 << search->grid.oversampling;
    firn_offset sigma =
        firn_offset_sigma(plan->options, plan->model->halves[plan->half].sigma_offset_angstrom);
    firn_shift precision = {(float)pow(plan->pixel_angstrom / sigma.x_angstrom, 2),
                            (float)pow(plan->pixel_angstrom / sigma.y_angstrom, 2)};
    search->peaks = (firn_peak_rule){
        .enabled = true,
        .coarse_turn_rad = (float)turn_rad,
        .fine_turn_rad = (float)(turn_rad / split),
        .fine_shift_px = (float)(steps->offset_step_angstrom / plan->pixel_angstrom / split),
        .shift_reach = shift_reach_px(plan),
        .shift_precision = {search->shifts_in_filament_frame ? 0 : precision.x, precision.y},
        .temperature = temperature_of(search)};
    search->operators = plan->symmetry->operators;
    search->operator_count = plan->direction_prior ? plan->symmetry->order : 0;
    for (int d = 0; plan->direction_prior && d < search->direction_count; d++)
        plan->direction_prior[d] = logf(EVEN_DIRECTION_SHARE + (1 - EVEN_DIRECTION_SHARE) *
                                                                   expf(plan->direction_prior[d]));
}

/* ---- A particle's shifts ---- */

static firn_shift in_search_frame(const firn_search_plan *plan, const firn_batch_particle *particle,
                                  double x_px, double y_px)
{
    firn_shift shift = {(float)x_px, (float)y_px};
    return plan->search.shifts_in_filament_frame
               ? firn_filament_frame(particle->axis, shift.x, shift.y)
               : shift;
}

void firn_off_grid_weigh_shifts(const firn_search *search, firn_pose_start *start, float *prior)
{
    float highest = -INFINITY, sum = 0;
    for (int t = 0; t < search->shift_count; t++) {
        prior[t] = firn_peak_shift_prior(&search->peaks, start, search->shifts[t]);
        highest = fmaxf(highest, prior[t]);
    }
    for (int t = 0; t < search->shift_count; t++)
        sum += expf(prior[t] - highest);
    start->shift_prior = -highest - logf(sum / (float)search->shift_count);
    for (int t = 0; t < search->shift_count; t++)
        prior[t] += start->shift_prior;
}

/* The grid takes the prior of the peaks, which unlike RELION's has one unit of length. */
static void describe_shifts(const firn_search_plan *plan, firn_batch_particle *particle,
                            float *prior)
{
    const firn_search *search = &plan->search;
    const firn_assignment *previous = &plan->model->assignments[particle->id];
    firn_pose_start *start = &particle->start;
    firn_drift drift = firn_origin_drift(plan->data->particles, particle);
    start->shift_centre = in_search_frame(plan, particle, -drift.x_px, -drift.y_px);
    start->shift = in_search_frame(
        plan, particle, previous->origin_x_angstrom / plan->pixel_angstrom - particle->shift_x,
        previous->origin_y_angstrom / plan->pixel_angstrom - particle->shift_y);
    firn_off_grid_weigh_shifts(search, start, prior);
}

/* ---- A particle's angles ---- */

/* Uses the end of the list, and leaves the list as it was. */
static firn_status find_nearest_direction(const firn_search_plan *plan, firn_euler angles,
                                          firn_candidate_list *list, int32_t *direction,
                                          firn_error *err)
{
    int64_t first = list->count;
    double sigma_deg = firn_angular_step_deg(&plan->model->sampling.steps) / 3;
    FIRN_TRY(firn_local_directions(plan->directions, angles, sigma_deg, sigma_deg, list, err));
    firn_candidate nearest = list->items[first];
    for (int64_t i = first; i < list->count; i++)
        nearest = list->items[i].prior > nearest.prior ? list->items[i] : nearest;
    list->count = first;
    *direction = nearest.index;
    return FIRN_OK;
}

static float listed_prior(const firn_candidate *candidates, int count, int32_t index)
{
    for (int i = 0; i < count; i++)
        if (candidates[i].index == index)
            return candidates[i].prior;
    return -INFINITY;
}

/* -INFINITY outside the ranges of the search. */
static float previous_prior(const firn_search_plan *plan, const firn_batch_particle *particle,
                            double psi_deg, const firn_candidate *candidates)
{
    int32_t direction = particle->start.direction, psi_count = plan->search.grid.psi_count;
    if (plan->search.direction_prior)
        return plan->search.direction_prior[direction];
    int32_t psi = (int32_t)lround((firn_wrap_deg(psi_deg) + 360) * psi_count / 360) % psi_count;
    return listed_prior(candidates + particle->first_direction, particle->direction_count,
                        direction) +
           listed_prior(candidates + particle->first_psi, particle->psi_count, psi);
}

bool firn_off_grid_needs_pass_1(const firn_search_plan *plan, const firn_assignment *previous)
{
    const firn_engine_options *options = plan->options;
    return !plan->model->schedule.fine_enough ||
           !firn_sampling_in_local_phase(options, &plan->model->sampling) || options->bimodal_psi ||
           previous->class_index < 0 || previous->max_probability < LEAST_TRUSTED_WEIGHT;
}

static firn_status describe_start(const firn_search_plan *plan, firn_batch_particle *particle,
                                  float *shift_prior, firn_candidate_list *candidates,
                                  firn_error *err)
{
    const firn_assignment *previous = &plan->model->assignments[particle->id];
    const firn_pose_rules *rules = &plan->step->poses;
    firn_euler angles = firn_assignment_angles(previous);
    firn_pose_start *start = &particle->start;
    int64_t first = candidates->count;
    describe_shifts(plan, particle, shift_prior);
    firn_particle_orient(angles, particle);
    FIRN_TRY(find_nearest_direction(plan, angles, candidates, &start->direction, err));

    /* The usual local search is centred on the previous pose, which is then within its ranges. */
    bool keeps_grid = firn_off_grid_needs_pass_1(plan, previous);
    if (keeps_grid || rules->describe_angles != firn_usual_pose_rules.describe_angles) {
        if (plan->model->sampling.local)
            FIRN_TRY(rules->describe_angles(plan, particle, candidates, err));
        start->prior = previous_prior(plan, particle, angles.psi_deg, candidates->items);
    }
    if (keeps_grid || start->prior == -INFINITY)
        return FIRN_OK;
    candidates->items[first] = (firn_candidate){start->direction, 0};
    candidates->count = first + 1;
    particle->first_direction = particle->first_psi = first;
    particle->direction_count = 1;
    particle->psi_count = 0;
    return FIRN_OK;
}

void firn_off_grid_plan(firn_iteration *step)
{
    step->complete_plan = complete_plan;
    step->poses.describe_start = describe_start;
}
