#include "engine/particle.h"

static double pixel_angstrom_of(const firn_search_plan *plan, const firn_batch_particle *particle)
{
    return firn_particle_geometry(plan->data->particles, particle->id)->pixel_angstrom;
}

static firn_drift drift_of(const firn_search_plan *plan, const firn_batch_particle *particle)
{
    if (!plan->search.shift_prior_by_class)
        return firn_origin_drift(plan->data->particles, particle);
    return (firn_drift){.x_px = (double)particle->shift_x + particle->fraction.x,
                        .y_px = (double)particle->shift_y + particle->fraction.y};
}

/* ---- To the device ---- */

/* An origin beyond the box leaves an empty image however far out it is. */
static int32_t whole_pixels(double origin_px, int box_px)
{
    return (int32_t)fmax(-box_px, fmin(round(origin_px), box_px));
}

void firn_particle_start_at(const firn_search_plan *plan, firn_offset origin,
                            firn_batch_particle *particle)
{
    int box_px = plan->search.imaging.plane->box_px;
    double pixel_angstrom = pixel_angstrom_of(plan, particle);
    double x_px = origin.x_angstrom / pixel_angstrom, y_px = origin.y_angstrom / pixel_angstrom;
    particle->shift_x = whole_pixels(x_px, box_px);
    particle->shift_y = whole_pixels(y_px, box_px);
    if (plan->options->skip_align)
        particle->fraction = (firn_shift){(float)(x_px - round(x_px)), (float)(y_px - round(y_px))};
}

static void describe_shifts(const firn_search_plan *plan, firn_batch_particle *particle,
                            float *shift_prior)
{
    const firn_model *model = plan->model;
    const firn_half_model *half = &model->halves[plan->half];
    double pixel_angstrom = pixel_angstrom_of(plan, particle);
    firn_offset sigma = firn_offset_sigma(plan->options, half->sigma_offset_angstrom);
    firn_particle_start_at(plan, firn_assignment_origin(&model->assignments[particle->id]),
                           particle);
    if (plan->search.shift_prior_by_class)
        firn_class_offset_prior(plan->step->offsets, drift_of(plan, particle), pixel_angstrom,
                                sigma, half, model->shape.class_count, plan->class_prior_means,
                                shift_prior);
    else
        firn_offset_prior(plan->step->offsets, drift_of(plan, particle), pixel_angstrom, sigma,
                          shift_prior);
}

void firn_particle_orient(firn_euler angles, firn_batch_particle *particle)
{
    firn_matrix a = firn_euler_to_matrix(angles);
    for (int i = 0; i < 6; i++)
        particle->orientation[i / 3][i % 3] = (float)a.m[i / 3][i % 3];
}

firn_status firn_particle_keep_angles(firn_euler angles, firn_batch_particle *particle,
                                      firn_candidate_list *candidates, firn_error *err)
{
    firn_particle_orient(angles, particle);
    particle->first_direction = particle->first_psi = candidates->count;
    particle->direction_count = particle->psi_count = 1;
    return firn_local_psis(1, 0, 0, candidates, err); /* index 0, with all the weight */
}

static firn_status describe_angles(const firn_search_plan *plan, firn_batch_particle *particle,
                                   firn_candidate_list *candidates, firn_error *err)
{
    const firn_sampling *sampling = &plan->model->sampling;
    const firn_assignment *previous = &plan->model->assignments[particle->id];
    if (plan->search.own_orientations)
        return firn_particle_keep_angles(firn_assignment_angles(previous), particle, candidates,
                                         err);
    firn_euler centre = firn_local_centre(sampling, plan->data->particles, particle->id, previous);
    return firn_local_prior(plan->options, sampling, plan->directions, plan->search.grid.psi_count,
                            centre, candidates, particle, err);
}

firn_status firn_particle_describe(const firn_search_plan *plan, int64_t id,
                                   firn_batch_particle *particle, float *shift_prior,
                                   firn_candidate_list *candidates, firn_error *err)
{
    const firn_particles *particles = plan->data->particles;
    const firn_model *model = plan->model;
    const firn_half_model *half = &model->halves[plan->half];
    const firn_assignment *previous = &model->assignments[id];
    bool normalises = plan->options->correct_norm;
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
    particle->axis = firn_axis_at(previous->psi_deg);
    plan->step->poses.describe_shifts(plan, particle, shift_prior);
    if (plan->step->poses.describe_start)
        return plan->step->poses.describe_start(plan, particle, shift_prior, candidates, err);
    if (!model->sampling.local && !plan->search.own_orientations)
        return FIRN_OK;
    return plan->step->poses.describe_angles(plan, particle, candidates, err);
}

/* ---- From the device ---- */

firn_offset firn_best_offset(const firn_search_plan *plan, const firn_posterior *posterior)
{
    if (!posterior->off_grid)
        return plan->step->offsets->fine[posterior->fine_shift];
    return (firn_offset){posterior->shift.x * plan->pixel_angstrom,
                         posterior->shift.y * plan->pixel_angstrom};
}

static firn_matrix matrix_of(firn_slice_axes axes)
{
    firn_matrix a;
    for (int i = 0; i < 3; i++) {
        int j = (i + 1) % 3, k = (i + 2) % 3;
        a.m[0][i] = axes.x[i];
        a.m[1][i] = axes.y[i];
        a.m[2][i] = (double)axes.x[j] * axes.y[k] - (double)axes.x[k] * axes.y[j];
    }
    return a;
}

/* A peak may lie just outside the asymmetric unit. */
static firn_matrix best_orientation(const firn_search_plan *plan,
                                    const firn_batch_particle *particle,
                                    const firn_posterior *posterior)
{
    firn_matrix a;
    if (!posterior->off_grid) {
        a = firn_grid_orientation(&plan->search.grid,
                                  plan->search.direction_pixel[posterior->direction],
                                  posterior->psi, posterior->child);
        return plan->search.grid_follows_particle
                   ? matrix_of(firn_followed_axes(firn_slice_axes_of(&a), particle->orientation))
                   : a;
    }
    for (int i = 0; i < 9; i++)
        a.m[i / 3][i % 3] = posterior->orientation[i / 3][i % 3];
    return firn_symmetry_fold(plan->symmetry, &a);
}

void firn_particle_move(const firn_search_plan *plan, const firn_batch_particle *particle,
                        firn_offset offset, firn_assignment *pose)
{
    double pixel_angstrom = pixel_angstrom_of(plan, particle);
    if (plan->options->skip_align)
        return;
    pose->origin_x_angstrom = particle->shift_x * pixel_angstrom + offset.x_angstrom;
    pose->origin_y_angstrom = particle->shift_y * pixel_angstrom + offset.y_angstrom;
}

double firn_drift_squares(firn_drift drift, const firn_posterior *posterior)
{
    double weight = posterior->total_weight;
    double x = drift.x_px * (weight * drift.x_px + 2 * posterior->shift_x);
    double y = drift.y_px * (weight * drift.y_px + 2 * posterior->shift_y);
    return drift.y_only ? 2 * (y + posterior->shift_y_squared) : x + y + posterior->shift_squared;
}

static double assign_shift(const firn_search_plan *plan, const firn_batch_particle *particle,
                           const firn_posterior *posterior, firn_assignment *pose)
{
    firn_particle_move(plan, particle, firn_best_offset(plan, posterior), pose);
    return firn_drift_squares(drift_of(plan, particle), posterior);
}

static double assign_angles(const firn_search_plan *plan, const firn_matrix *best,
                            firn_assignment *pose)
{
    firn_matrix before = firn_euler_to_matrix(firn_assignment_angles(pose));
    firn_euler angles = firn_matrix_to_euler(best);
    pose->rot_deg = angles.rot_deg;
    pose->tilt_deg = angles.tilt_deg;
    pose->psi_deg = angles.psi_deg;
    return firn_orientation_distance_deg(plan->symmetry, &before, best);
}

const firn_pose_rules firn_usual_pose_rules = {.describe_shifts = describe_shifts,
                                               .describe_angles = describe_angles,
                                               .assign_shift = assign_shift,
                                               .assign_angles = assign_angles};

static void set_scores(const firn_search_plan *plan, const firn_batch_particle *particle,
                       const firn_posterior *posterior, const float *residual,
                       firn_assignment *best)
{
    double inner = 0, outer = 0;
    for (int j = 0; j < plan->shell_count; j++)
        *(j <= plan->search.imaging.plane->radius ? &inner : &outer) += residual[j];
    best->log_likelihood = posterior->log_evidence;
    best->max_probability = posterior->best_weight;
    best->class_index = posterior->class_index;
    best->significant_count = posterior->significant_count;
    if (!plan->step->correlation)
        best->log_likelihood -= outer / 2 + plan->log_normaliser[particle->group];
    if (plan->options->correct_norm && inner + outer > 0)
        best->norm_correction *=
            sqrt(2 * (inner + outer)) / plan->model->halves[plan->half].norm_average;
}

firn_totals firn_particle_assign(const firn_search_plan *plan, const firn_batch_particle *particle,
                                 const firn_posterior *posterior, const float *residual)
{
    const firn_pose_rules *rules = &plan->step->poses;
    firn_assignment *best = &plan->model->assignments[particle->id], old = *best;
    double squares_px2 = rules->assign_shift(plan, particle, posterior, best), turn_deg = 0;
    if (!plan->search.own_orientations) {
        firn_matrix orientation = best_orientation(plan, particle, posterior);
        turn_deg = rules->assign_angles(plan, &orientation, best);
    }
    set_scores(plan, particle, posterior, residual, best);
    double dx = best->origin_x_angstrom - old.origin_x_angstrom;
    double dy = best->origin_y_angstrom - old.origin_y_angstrom;
    return (firn_totals){.particle_count = 1,
                         .weight = posterior->total_weight,
                         .max_probability = best->max_probability,
                         .log_likelihood = best->log_likelihood,
                         .norm_correction = best->norm_correction,
                         .offset_angstrom2 =
                             squares_px2 * pow(pixel_angstrom_of(plan, particle), 2),
                         .turn_deg = turn_deg,
                         .move_angstrom2 = dx * dx + dy * dy,
                         .class_changes = best->class_index != old.class_index};
}
