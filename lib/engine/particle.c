#include "engine/particle.h"

#include "engine/priors.h"
#include "engine/schedule.h"
#include "methods/helix/method.h"

static firn_euler angles_of(const firn_assignment *pose)
{
    return (firn_euler){pose->rot_deg, pose->tilt_deg, pose->psi_deg};
}

static double pixel_angstrom_of(const firn_search_plan *plan, int64_t id)
{
    return firn_particle_geometry(plan->job->data.particles, id)->pixel_angstrom;
}

static firn_drift drift_of(const firn_search_plan *plan, const firn_batch_particle *particle)
{
    if (plan->search.shift_prior_by_class)
        return (firn_drift){.x_px = (double)particle->shift_x + particle->fraction.x,
                            .y_px = (double)particle->shift_y + particle->fraction.y};
    firn_drift drift = firn_origin_drift(plan->job->data.particles, particle);
    return firn_helix_has_symmetry(&plan->job->settings->helix)
               ? firn_filament_drift(drift, particle)
               : drift;
}

/* ---- To the device ---- */

/* An origin beyond the box leaves an empty image however far out it is. */
static int32_t whole_pixels(double origin_px, int box_px)
{
    return (int32_t)fmax(-box_px, fmin(round(origin_px), box_px));
}

static void describe_origin(const firn_search_plan *plan, const firn_assignment *previous,
                            firn_batch_particle *particle)
{
    const firn_settings *settings = plan->job->settings;
    int box_px = plan->search.imaging.plane->box_px;
    double pixel_angstrom = pixel_angstrom_of(plan, particle->id);
    firn_offset origin = {previous->origin_x_angstrom, previous->origin_y_angstrom};
    if (plan->search.shifts_in_filament_frame)
        origin = firn_helix_starting_origin(
            previous->psi_deg, origin,
            firn_schedule_helix_is_local(settings, &plan->job->model->sampling));
    double x_px = origin.x_angstrom / pixel_angstrom, y_px = origin.y_angstrom / pixel_angstrom;
    particle->shift_x = whole_pixels(x_px, box_px);
    particle->shift_y = whole_pixels(y_px, box_px);
    if (settings->engine.skip_align)
        particle->fraction = (firn_shift){(float)(x_px - round(x_px)), (float)(y_px - round(y_px))};
}

static firn_status keep_orientation(firn_euler angles, firn_batch_particle *particle,
                                    firn_candidate_list *candidates, firn_error *err)
{
    firn_matrix a = firn_euler_to_matrix(angles);
    for (int i = 0; i < 6; i++)
        particle->orientation[i / 3][i % 3] = (float)a.m[i / 3][i % 3];
    particle->first_direction = particle->first_psi = candidates->count;
    particle->direction_count = particle->psi_count = 1;
    return firn_local_psis(1, 0, 0, candidates, err); /* index 0, with all the weight */
}

static firn_status describe_orientations(const firn_search_plan *plan,
                                         const firn_assignment *previous,
                                         firn_batch_particle *particle,
                                         firn_candidate_list *candidates, firn_error *err)
{
    const firn_refinement *job = plan->job;
    const firn_sampling *sampling = &job->model->sampling;
    int psi_count = plan->search.grid.psi_count;
    bool planar = job->model->shape.planar;
    if (plan->search.own_orientations)
        return keep_orientation(planar ? (firn_euler){.psi_deg = previous->psi_deg}
                                       : angles_of(previous),
                                particle, candidates, err);
    if (!sampling->local)
        return FIRN_OK;
    if (job->model->segments) {
        firn_helix_prior prior =
            firn_helix_prior_for(&job->model->segments[particle->id], angles_of(previous),
                                 (firn_euler){sampling->sigma_rot_deg, sampling->sigma_tilt_deg,
                                              sampling->sigma_psi_deg},
                                 firn_schedule_helix_is_local(job->settings, sampling));
        return firn_segment_prior(job->settings, &prior, job->directions, psi_count, candidates,
                                  particle, err);
    }
    firn_euler centre = firn_local_centre(sampling, job->data.particles, particle->id, previous);
    if (planar)
        return firn_planar_prior(job->settings, sampling, psi_count, centre.psi_deg, candidates,
                                 particle, err);
    return firn_local_prior(job->settings, sampling, job->directions, psi_count, centre, candidates,
                            particle, err);
}

firn_status firn_particle_describe(const firn_search_plan *plan, int64_t id,
                                   firn_batch_particle *particle, float *shift_prior,
                                   firn_candidate_list *candidates, firn_error *err)
{
    const firn_particles *particles = plan->job->data.particles;
    const firn_model *model = plan->job->model;
    const firn_half_model *half = &model->halves[plan->half];
    const firn_assignment *previous = &model->assignments[id];
    bool normalises = plan->job->settings->engine.correct_norm;
    *particle = (firn_batch_particle){
        .id = id,
        .group = particles->optics_group[id],
        .only_class = plan->step->splits_classes
                          ? firn_split_class(model->seed, id, model->shape.class_count)
                          : -1,
        .intensity = normalises ? (float)(half->norm_average / previous->norm_correction) : 1,
        .scale = (float)half->group_scale[particles->scale_group[id]],
        .ctf = particles->ctf[id],
        .inserted_id = plan->search.separate_insertion ? particles->count + id : id};
    if (plan->search.tube_radius_px > 0 || plan->job->settings->helix.enabled)
        particle->axis = firn_filament_axis(previous->psi_deg);
    describe_origin(plan, previous, particle);
    if (plan->search.shift_prior_by_class)
        firn_class_offset_prior(plan->offsets, drift_of(plan, particle),
                                pixel_angstrom_of(plan, id), half, model->shape.class_count,
                                shift_prior);
    else
        firn_offset_prior(plan->offsets, drift_of(plan, particle), pixel_angstrom_of(plan, id),
                          half->sigma_offset_angstrom, shift_prior);
    return describe_orientations(plan, previous, particle, candidates, err);
}

/* ---- From the device ---- */

static void set_origin(const firn_search_plan *plan, const firn_batch_particle *particle,
                       const firn_posterior *posterior, firn_assignment *pose)
{
    double pixel_angstrom = pixel_angstrom_of(plan, particle->id);
    firn_offset offset = plan->offsets->fine[posterior->fine_shift];
    if (plan->search.shifts_in_filament_frame)
        offset = firn_offset_to_image(pose->psi_deg, offset);
    pose->origin_x_angstrom = particle->shift_x * pixel_angstrom + offset.x_angstrom;
    pose->origin_y_angstrom = particle->shift_y * pixel_angstrom + offset.y_angstrom;
}

/* Gives the distance from the previous orientation. As in RELION, a 2D classification leaves rot
 * and tilt as they came, and does not fold its distances at 180 degrees. */
static double set_angles(const firn_search_plan *plan, const firn_posterior *posterior,
                         firn_assignment *pose)
{
    firn_euler old = angles_of(pose);
    firn_matrix after = firn_grid_orientation(&plan->search.grid,
                                              plan->search.direction_pixel[posterior->direction],
                                              posterior->psi, posterior->child);
    firn_euler angles = firn_matrix_to_euler(&after);
    pose->psi_deg = angles.psi_deg;
    if (plan->job->model->shape.planar)
        return fabs(angles.psi_deg - old.psi_deg);
    pose->rot_deg = angles.rot_deg;
    pose->tilt_deg = angles.tilt_deg;
    firn_matrix before = firn_euler_to_matrix(old);
    return firn_orientation_distance_deg(plan->job->symmetry, &before, &after);
}

static void set_scores(const firn_search_plan *plan, const firn_batch_particle *particle,
                       const firn_posterior *posterior, const float *residual,
                       firn_assignment *best)
{
    const firn_refinement *job = plan->job;
    double inner = 0, outer = 0;
    for (int j = 0; j < plan->shell_count; j++)
        *(j <= plan->search.imaging.plane->radius ? &inner : &outer) += residual[j];
    best->log_likelihood = posterior->log_evidence;
    best->max_probability = posterior->best_weight;
    best->class_index = posterior->class_index;
    best->significant_count = posterior->significant_count;
    if (!plan->step->correlation)
        best->log_likelihood -= outer / 2 + plan->log_normaliser[particle->group];
    if (job->settings->engine.correct_norm && inner + outer > 0)
        best->norm_correction *=
            sqrt(2 * (inner + outer)) / job->model->halves[plan->half].norm_average;
}

/* The sum of Gamma times the squared distance from the prior origin. The distance across a
 * filament stands for both axes. */
static double offset_angstrom2(const firn_search_plan *plan, const firn_batch_particle *particle,
                               const firn_posterior *posterior)
{
    firn_drift d = drift_of(plan, particle);
    double weight = posterior->total_weight;
    double along = d.x_px * (weight * d.x_px + 2 * posterior->shift_x);
    double across = d.y_px * (weight * d.y_px + 2 * posterior->shift_y);
    double squares = d.across_only ? 2 * (across + posterior->shift_y_squared)
                                   : along + across + posterior->shift_squared;
    return squares * pow(pixel_angstrom_of(plan, particle->id), 2);
}

firn_totals firn_particle_assign(const firn_search_plan *plan, const firn_batch_particle *particle,
                                 const firn_posterior *posterior, const float *residual)
{
    firn_assignment *best = &plan->job->model->assignments[particle->id], old = *best;
    if (!plan->job->settings->engine.skip_align)
        set_origin(plan, particle, posterior, best); /* at the previous psi */
    double turn_deg = plan->search.own_orientations ? 0 : set_angles(plan, posterior, best);
    set_scores(plan, particle, posterior, residual, best);
    double dx = best->origin_x_angstrom - old.origin_x_angstrom;
    double dy = best->origin_y_angstrom - old.origin_y_angstrom;
    return (firn_totals){.particle_count = 1,
                         .weight = posterior->total_weight,
                         .max_probability = best->max_probability,
                         .log_likelihood = best->log_likelihood,
                         .norm_correction = best->norm_correction,
                         .offset_angstrom2 = offset_angstrom2(plan, particle, posterior),
                         .turn_deg = turn_deg,
                         .move_angstrom2 = dx * dx + dy * dy,
                         .class_changes = best->class_index != old.class_index};
}
