#include "methods/bodies/search.h"

#include <string.h>

#include "base/alloc.h"
#include "engine/expectation.h"
#include "engine/particle.h"
#include "geometry/healpix.h"
#include "methods/auto_refine/off_grid.h"
#include "methods/bodies/state.h"

/* A prior on shifts without a width still needs a curvature. */
#define LEAST_SIGMA_PX 0.02

static firn_particle_pose pose_of(const firn_assignment *assignment)
{
    return (firn_particle_pose){firn_assignment_angles(assignment), assignment->origin_x_angstrom,
                                assignment->origin_y_angstrom};
}

static const firn_body_search *search_of(const firn_search_plan *plan)
{
    return plan->step->poses.self;
}

static const firn_body *aligned_body(const firn_body_search *self)
{
    return &self->bodies->items[self->aligned];
}

/* The body that stands at this place among all but the aligned one. */
static int other_body(const firn_body_search *self, int place)
{
    return place < self->aligned ? place : place + 1;
}

/* The origin that centres a body in a particle's image. */
static firn_shift centring_px(const firn_body_search *self, const firn_particles *particles,
                              int64_t id, int body, const firn_particle_pose *own)
{
    firn_particle_pose consensus = pose_of(&self->consensus[id]);
    return firn_body_centring_px(self->bodies, body, firn_particle_geometry(particles, id),
                                 &consensus, own);
}

/* ---- The search of one body ---- */

static double precision_of(double sigma)
{
    return sigma > 0 ? 1 / (sigma * sigma) : 0;
}

static void set_priors(const firn_search_plan *plan, const firn_body *body, firn_peak_rule *rule)
{
    const double least_sigma_deg = 0.01;
    const double sigmas_deg[3] = {body->sigma_psi_deg, body->sigma_tilt_deg, body->sigma_tilt_deg};
    firn_offset sigma = firn_offset_sigma(plan->options, body->sigma_offset_angstrom);
    rule->shift_precision = (firn_shift){
        (float)precision_of(fmax(sigma.x_angstrom / plan->pixel_angstrom, LEAST_SIGMA_PX)),
        (float)precision_of(fmax(sigma.y_angstrom / plan->pixel_angstrom, LEAST_SIGMA_PX))};
    rule->restrains_turns = true;
    for (int axis = 0; axis < 3; axis++) {
        const double *along = body->axes.m[axis];
        double sigma_deg = sigmas_deg[axis] > 0 ? fmax(sigmas_deg[axis], least_sigma_deg) : 0;
        for (int i = 0; i < 9; i++)
            rule->turn_precision[i / 3][i % 3] +=
                (float)(precision_of(sigma_deg * FIRN_RAD_PER_DEG) * along[i / 3] * along[i % 3]);
    }
}

static void complete_plan(firn_search_plan *plan)
{
    const firn_body_search *self = search_of(plan);
    const firn_body *body = aligned_body(self);
    firn_search *search = &plan->search;
    int others = self->bodies->count - 1;
    if (self->complete_plan && !body->fixed)
        self->complete_plan(plan);
    set_priors(plan, body, &search->peaks);
    search->grid_follows_particle = !body->fixed;
    search->images_recur |= self->aligned < others;
    search->subtraction = (firn_subtraction){
        others, self->references + (int64_t)plan->half * others, plan->model->shape.particle_count,
        self->places, self->reconstructs_subtracted};
    search->imaging.class_count = 1;
    search->imaging.references += self->aligned;
    search->sums += self->aligned;
    search->class_active += self->aligned;
    search->scale_shells += (int64_t)self->aligned * plan->shell_count;
}

/* ---- The rules for poses ---- */

/* The mask stays on the whole particle, and a phase then centres the body. */
static void describe_shifts(const firn_search_plan *plan, firn_batch_particle *particle,
                            float *shift_prior)
{
    const firn_body_search *self = search_of(plan);
    const firn_assignment *consensus = &self->consensus[particle->id];
    firn_particle_pose own = pose_of(&plan->model->assignments[particle->id]);
    firn_particle_start_at(plan, firn_assignment_origin(consensus), particle);
    firn_shift origin = centring_px(self, plan->data->particles, particle->id, self->aligned, &own);
    particle->fraction =
        (firn_shift){origin.x - (float)particle->shift_x, origin.y - (float)particle->shift_y};
    if (self->normalises)
        particle->intensity =
            (float)(plan->model->halves[plan->half].norm_average / consensus->norm_correction);
    particle->start.shift_centre =
        (firn_shift){(float)(-own.origin_x_angstrom / plan->pixel_angstrom),
                     (float)(-own.origin_y_angstrom / plan->pixel_angstrom)};
    firn_off_grid_weigh_shifts(&plan->search, &particle->start, shift_prior);
}

/* The product of two Gaussians: that of a local search, about the previous pose, and the body's,
 * about the consensus. On the grid the wider of the body's two widths stands for both. */
static firn_status list_candidates(const firn_search_plan *plan, const firn_matrix *consensus,
                                   firn_batch_particle *particle, firn_candidate_list *candidates,
                                   firn_error *err)
{
    const firn_body *body = aligned_body(search_of(plan));
    firn_matrix previous =
        firn_euler_to_matrix(firn_assignment_angles(&plan->model->assignments[particle->id]));
    firn_euler rest = FIRN_BODY_AT_REST.angles;
    firn_matrix back = firn_matrix_transpose(&previous), upright = firn_euler_to_matrix(rest);
    firn_matrix turn = firn_matrix_product(consensus, &back);
    firn_matrix on_grid = firn_matrix_product(&turn, &upright);
    firn_euler home = firn_matrix_to_euler(&on_grid);

    firn_sampling sampling = plan->model->sampling;
    double own = fmin(precision_of(body->sigma_tilt_deg), precision_of(body->sigma_psi_deg));
    double both = own + precision_of(sampling.sigma_tilt_deg), pull = own > 0 ? own / both : 0;
    sampling.sigma_rot_deg = sampling.sigma_tilt_deg = sampling.sigma_psi_deg =
        both > 0 ? 1 / sqrt(both) : 0;
    firn_euler centre = {pull * home.rot_deg,
                         rest.tilt_deg + pull * (home.tilt_deg - rest.tilt_deg),
                         pull * home.psi_deg};
    return firn_local_prior(plan->options, &sampling, plan->directions, plan->search.grid.psi_count,
                            centre, candidates, particle, err);
}

static firn_status describe_start(const firn_search_plan *plan, firn_batch_particle *particle,
                                  float *shift_prior, firn_candidate_list *candidates,
                                  firn_error *err)
{
    (void)shift_prior;
    const firn_assignment *previous = &plan->model->assignments[particle->id];
    firn_matrix consensus =
        firn_euler_to_matrix(firn_assignment_angles(&search_of(plan)->consensus[particle->id]));
    particle->start.turn_centre = firn_slice_axes_of(&consensus);
    bool climbs_only = plan->search.peaks.enabled && !firn_off_grid_needs_pass_1(plan, previous);
    if (climbs_only || plan->search.own_orientations) {
        FIRN_TRY(
            firn_particle_keep_angles(firn_assignment_angles(previous), particle, candidates, err));
        particle->psi_count = !climbs_only;
        return FIRN_OK;
    }
    firn_particle_orient(firn_assignment_angles(previous), particle);
    return list_candidates(plan, &consensus, particle, candidates, err);
}

static double assign_shift(const firn_search_plan *plan, const firn_batch_particle *particle,
                           const firn_posterior *posterior, firn_assignment *pose)
{
    (void)particle;
    firn_offset step = firn_best_offset(plan, posterior);
    pose->origin_x_angstrom += step.x_angstrom;
    pose->origin_y_angstrom += step.y_angstrom;
    return 0;
}

/* ---- A pass ---- */

static firn_status make_room(firn_body_search *self, const firn_engine *engine, firn_error *err)
{
    const firn_model_shape *shape = &engine->model->shape;
    int others = self->bodies->count - 1;
    FIRN_TRY(FIRN_ALLOCATE(self->places, shape->particle_count * others, err));
    FIRN_TRY(FIRN_ALLOCATE(self->references, (int64_t)2 * others, err));
    FIRN_TRY(FIRN_ALLOCATE(self->maps, (int64_t)2 * others, err));
    for (int i = 0; i < 2 * others; i++) {
        FIRN_TRY(FIRN_ALLOCATE_ALIGNED(self->maps[i], firn_shape_voxels(shape), err));
        FIRN_TRY(
            engine->device->backend->create_reference(engine->device, &self->references[i], err));
    }
    return FIRN_OK;
}

static void place_others(firn_body_search *self, const firn_engine *engine)
{
    const firn_particle_pose *poses = firn_body_poses_of(engine->model);
    int64_t count = engine->model->shape.particle_count;
    int others = self->bodies->count - 1;
#pragma omp parallel for
    for (int64_t i = 0; i < count * others; i++) {
        int64_t id = i / others;
        int body = other_body(self, (int)(i % others));
        const firn_particle_pose consensus = pose_of(&self->consensus[id]),
                                 *own = &poses[body * count + id];
        firn_matrix orientation =
            firn_body_orientation(&self->bodies->items[body], &consensus, own);
        self->places[i] =
            (firn_slice_place){firn_slice_axes_of(&orientation),
                               centring_px(self, engine->data.particles, id, body, own)};
    }
}

/* For workers. */
static firn_status prepare_others(firn_body_search *self, const firn_engine *engine,
                                  firn_error *err)
{
    const firn_model *model = engine->model;
    int others = self->bodies->count - 1;
    if (!self->places)
        FIRN_TRY(make_room(self, engine, err));
    place_others(self, engine);
    double *power = NULL;
    firn_status status = FIRN_ALLOCATE(power, model->shape.shell_count, err);
    for (int i = 0; i < 2 * others && status == FIRN_OK; i++) {
        int body = other_body(self, i % others);
        firn_body_reference(self->bodies, body, self->aligned,
                            model->halves[i / others].classes[body].map, NULL, self->maps[i]);
        status = engine->device->backend->set_reference(engine->device, self->references[i],
                                                        self->maps[i], power, err);
    }
    free(power);
    return status;
}

static void assign_body(const firn_body_search *self, firn_model *model)
{
    int64_t count = model->shape.particle_count;
    const firn_particle_pose *poses = firn_body_poses_of(model) + self->aligned * count;
#pragma omp parallel for
    for (int64_t id = 0; id < count; id++) {
        firn_particle_pose consensus = pose_of(&self->consensus[id]);
        firn_matrix orientation = firn_body_orientation(aligned_body(self), &consensus, &poses[id]);
        firn_euler angles = firn_matrix_to_euler(&orientation);
        firn_assignment *pose = &model->assignments[id];
        pose->rot_deg = angles.rot_deg;
        pose->tilt_deg = angles.tilt_deg;
        pose->psi_deg = angles.psi_deg;
        pose->origin_x_angstrom = poses[id].origin_x_angstrom;
        pose->origin_y_angstrom = poses[id].origin_y_angstrom;
        pose->max_probability = self->consensus[id].max_probability;
    }
}

/* A particle keeps the probability of its least certain body, which decides on its next pass 1. */
static void keep_poses(const firn_body_search *self, firn_model *model, double *least_probability)
{
    int64_t count = model->shape.particle_count;
    firn_particle_pose *poses = firn_body_poses_of(model) + self->aligned * count;
#pragma omp parallel for
    for (int64_t id = 0; id < count; id++) {
        firn_assignment *found = &model->assignments[id], *consensus = &self->consensus[id];
        firn_matrix a = firn_euler_to_matrix(firn_assignment_angles(consensus));
        firn_matrix whole = firn_euler_to_matrix(firn_assignment_angles(found));
        firn_matrix back = firn_matrix_transpose(&a), turn = firn_matrix_product(&back, &whole);
        poses[id] = pose_of(found);
        poses[id].angles = firn_body_angles(aligned_body(self), &turn);
        least_probability[id] = fmin(least_probability[id], found->max_probability);
        consensus->log_likelihood = found->log_likelihood;
        consensus->significant_count = found->significant_count;
        consensus->class_index = 0;
    }
}

/* Collective. Inserts the images at the poses that they have. */
static firn_status insert_fixed(firn_engine *engine, firn_iteration *step, firn_error *err)
{
    firn_engine_options options = engine->options;
    firn_offsets *offsets = step->offsets;
    firn_status status = firn_offsets_create(0, 1, 0, 0, &step->offsets, err);
    status = firn_engine_agree(engine, FIRN_COST_EXPECT_OTHER, "listing the shifts", status, err);
    engine->options.skip_rotate = true;
    engine->options.oversampling = 0;
    if (status == FIRN_OK)
        status = firn_expect_chosen(engine, step, NULL, err);
    firn_offsets_free(step->offsets);
    step->offsets = offsets;
    engine->options = options;
    return status;
}

/* Collective. */
static firn_status search_body(firn_body_search *self, firn_engine *engine, firn_iteration *step,
                               double *least_probability, firn_error *err)
{
    firn_model *model = engine->model;
    firn_status status = engine->device ? prepare_others(self, engine, err) : FIRN_OK;
    FIRN_TRY(
        firn_engine_agree(engine, FIRN_COST_REFERENCES, "preparing the other bodies", status, err));
    assign_body(self, model);
    if (aligned_body(self)->fixed)
        return insert_fixed(engine, step, err);
    FIRN_TRY(firn_expect_chosen(engine, step, NULL, err));
    engine->team->broadcast(engine->team, FIRN_LEADER, model->assignments,
                            (size_t)model->shape.particle_count * sizeof *model->assignments);
    keep_poses(self, model, least_probability);
    firn_engine_charge(engine, FIRN_COST_EXPECT_OTHER);
    return FIRN_OK;
}

/* ---- All passes ---- */

/* About the nearest, which is enough for a histogram. */
static int32_t direction_of(const firn_directions *directions, firn_euler angles)
{
    int order = directions->healpix_order;
    int64_t number = lround(firn_healpix_ring_at(order, angles.tilt_deg * FIRN_RAD_PER_DEG));
    firn_ring ring =
        firn_healpix_ring(order, (int)firn_most(1, firn_least(number, (4 << order) - 1)));
    int64_t position =
        lround((firn_wrap_deg(angles.rot_deg) + 360) / 90 * ring.quarter - ring.phase);
    return firn_directions_find(
        directions, firn_ring_pixel(&ring, (int)(position % (4 * (int64_t)ring.quarter))));
}

/* The weights of directions become those of the relative angles, the same in all for each body.
 * Each pass has counted the whole likelihood. */
static void complete_statistics(const firn_engine *engine, int pass_count, firn_iteration *step)
{
    const firn_model *model = engine->model;
    const firn_particle_pose *poses = firn_body_poses_of(model);
    int64_t count = model->shape.particle_count, body_count = model->shape.class_count;
    for (int h = 0; h < 2; h++) {
        memset(step->sums[h].direction_weight, 0,
               (size_t)(body_count * model->direction_count) * sizeof(double));
        step->sums[h].totals->log_likelihood /= pass_count;
    }
    for (int64_t i = 0; firn_team_leads(engine->team) && i < body_count * count; i++) {
        double *weights = step->sums[model->half_of[i % count]].direction_weight;
        weights[i / count * model->direction_count +
                direction_of(engine->directions, poses[i].angles)] +=
            (double)pass_count / (double)body_count;
    }
}

static firn_status search_in_turn(firn_body_search *self, firn_engine *engine, firn_iteration *step,
                                  double *least_probability, firn_error *err)
{
    firn_model *model = engine->model;
    int64_t count = model->shape.particle_count;
    int pass_count = 0;
    for (int64_t id = 0; id < count; id++) {
        self->consensus[id] = model->assignments[id];
        least_probability[id] = 1;
    }
    for (self->aligned = 0; self->aligned < self->bodies->count; self->aligned++) {
        if (!firn_body_is_reconstructed(aligned_body(self), model))
            continue;
        FIRN_TRY(search_body(self, engine, step, least_probability, err));
        pass_count++;
    }
    for (int64_t id = 0; id < count; id++) {
        model->assignments[id] = self->consensus[id];
        model->assignments[id].max_probability = least_probability[id];
    }
    complete_statistics(engine, pass_count, step);
    return FIRN_OK;
}

static firn_status search_bodies(void *context, firn_engine *engine, firn_iteration *step,
                                 firn_error *err)
{
    firn_body_search *self = context;
    int64_t count = engine->model->shape.particle_count;
    double *least_probability = NULL;
    firn_status status = FIRN_ALLOCATE(self->consensus, count, err);
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(least_probability, count, err);
    status =
        firn_engine_agree(engine, FIRN_COST_EXPECT_OTHER, "keeping the consensus", status, err);
    if (status == FIRN_OK)
        status = search_in_turn(self, engine, step, least_probability, err);
    free(least_probability);
    free(self->consensus);
    self->consensus = NULL;
    return status;
}

void firn_body_search_plan(firn_body_search *search, firn_iteration *step)
{
    search->complete_plan = step->complete_plan;
    step->complete_plan = complete_plan;
    step->search = (firn_delegate){search, search_bodies};
    step->poses.describe_shifts = describe_shifts;
    step->poses.describe_start = describe_start;
    step->poses.assign_shift = assign_shift;
    step->poses.self = search;
}

void firn_body_search_release(firn_body_search *search)
{
    for (int i = 0; search->maps && i < 2 * (search->bodies->count - 1); i++)
        free(search->maps[i]);
    free((void *)search->maps);
    free((void *)search->references);
    free(search->places);
}
