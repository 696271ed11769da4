#include "methods/helix/poses.h"

#include "base/alloc.h"
#include "engine/particle.h"
#include "methods/helix/candidates.h"

/* Whether the search keeps to one polarity and lets offsets along the axis add up. With only some
 * angles restrained, it counts as global. */
static bool is_local(const firn_search_plan *plan)
{
    return plan->options->auto_sampling
               ? firn_sampling_in_local_phase(plan->options, &plan->model->sampling)
               : firn_sampling_restrains_all(&plan->model->sampling);
}

/* ---- Shifts, along and across the filament. Only those across it have a prior. ---- */

static firn_drift drift_across(const firn_search_plan *plan, const firn_batch_particle *particle)
{
    firn_drift drift = firn_origin_drift(plan->data->particles, particle);
    firn_shift turned = firn_filament_frame(particle->axis, (float)drift.x_px, (float)drift.y_px);
    return (firn_drift){turned.x, turned.y, .y_only = true};
}

static void describe_shifts(const firn_search_plan *plan, firn_batch_particle *particle,
                            float *shift_prior)
{
    const firn_assignment *previous = &plan->model->assignments[particle->id];
    firn_offset origin = firn_assignment_origin(previous);
    if (plan->search.shifts_in_filament_frame)
        origin = firn_helix_starting_origin(previous->psi_deg, origin, is_local(plan));
    firn_particle_start_at(plan, origin, particle);
    firn_offset_prior(
        plan->step->offsets, drift_across(plan, particle),
        firn_particle_geometry(plan->data->particles, particle->id)->pixel_angstrom,
        firn_offset_sigma(plan->options, plan->model->halves[plan->half].sigma_offset_angstrom),
        shift_prior);
}

static double assign_shift(const firn_search_plan *plan, const firn_batch_particle *particle,
                           const firn_posterior *posterior, firn_assignment *pose)
{
    firn_offset offset = firn_best_offset(plan, posterior);
    firn_particle_move(plan, particle, firn_offset_to_image(pose->psi_deg, offset), pose);
    return firn_drift_squares(drift_across(plan, particle), posterior);
}

/* ---- Angles ---- */

static firn_status describe_angles(const firn_search_plan *plan, firn_batch_particle *particle,
                                   firn_candidate_list *candidates, firn_error *err)
{
    const firn_model *model = plan->model;
    const firn_sampling *sampling = &model->sampling;
    firn_euler sigma = {sampling->sigma_rot_deg, sampling->sigma_tilt_deg, sampling->sigma_psi_deg};
    firn_helix_prior prior = firn_helix_prior_for(
        &firn_segments_of(model)[particle->id],
        firn_assignment_angles(&model->assignments[particle->id]), sigma, is_local(plan));
    particle->first_direction = candidates->count;
    FIRN_TRY(firn_helix_directions(plan->directions, &prior, candidates, err));
    FIRN_TRY(firn_prior_end_directions(plan->directions, plan->options->relax_order, candidates,
                                       particle, err));
    FIRN_TRY(firn_helix_psis(plan->search.grid.psi_count, &prior, candidates, err));
    firn_prior_end_psis(candidates, particle);
    return FIRN_OK;
}

/* ---- The search ---- */

firn_axial_grid firn_helix_follow_sampling(const firn_helix_options *helix,
                                           const firn_engine_options *options,
                                           const firn_axial_grid *refined, firn_sampling *sampling)
{
    bool local = firn_sampling_in_local_phase(options, sampling);
    double rise = helix->initial.rise_angstrom, step = sampling->steps.offset_step_angstrom;
    firn_axial_grid grid =
        refined ? firn_axial_grid_refine(*refined, rise, step, local)
                : firn_axial_grid_for(rise, step, helix->offset_step_angstrom, local);
    if (local)
        sampling->sigma_rot_deg *= firn_helix_rot_widening(
            helix->initial, grid, firn_sampling_fine_step_deg(options, sampling));
    return grid;
}

firn_status firn_helix_plan_search(const firn_helix_options *helix,
                                   const firn_engine_options *options, firn_model *model,
                                   firn_iteration *step, firn_error *err)
{
    firn_sampling *sampling = &model->sampling;
    firn_axial_grid *axial = firn_axial_grid_of(model);
    if (firn_segments_of(model) && !options->skip_rotate)
        step->poses.describe_angles = describe_angles;
    if (!firn_helix_has_symmetry(helix))
        return FIRN_OK;
    if (step->sampling_change != FIRN_SAMPLING_KEPT)
        *axial = firn_helix_follow_sampling(
            helix, options, step->sampling_change == FIRN_SAMPLING_REFINED ? axial : NULL,
            sampling);
    step->poses.describe_shifts = describe_shifts;
    step->poses.assign_shift = assign_shift;
    step->modes.shift_prior_by_class = false;
    if (options->skip_align)
        return FIRN_OK;
    step->modes.shifts_in_filament_frame = true;
    return firn_helix_offsets_create(*axial, sampling->steps.offset_range_angstrom,
                                     sampling->steps.offset_step_angstrom, options->oversampling,
                                     sampling->perturbation, &step->offsets, err);
}

/* ---- Priors ---- */

/* A segment that no subset has included yet stands at its priors. */
static firn_segment_pose pose_for_refresh(const firn_assignment *assignment, firn_euler prior)
{
    firn_segment_pose pose = {firn_assignment_angles(assignment),
                              firn_assignment_origin(assignment), assignment->class_index};
    if (pose.class_index >= 0)
        return pose;
    pose.class_index = 0;
    pose.angles = (firn_euler){isnan(prior.rot_deg) ? pose.angles.rot_deg : prior.rot_deg,
                               isnan(prior.tilt_deg) ? pose.angles.tilt_deg : prior.tilt_deg,
                               isnan(prior.psi_deg) ? pose.angles.psi_deg : prior.psi_deg};
    return pose;
}

firn_status firn_helix_refresh_priors(const firn_helix_options *helix,
                                      const firn_filaments *filaments,
                                      const firn_symmetry *symmetry, firn_model *model,
                                      firn_error *err)
{
    int64_t count = model->shape.particle_count;
    firn_segment *segments = firn_segments_of(model);
    firn_smoothing smoothing = {.box_px = model->shape.box_px,
                                .axial_fold = firn_helix_axial_fold(symmetry),
                                .helices = firn_helices_of(model),
                                .sigma_offset_angstrom = model->halves[0].sigma_offset_angstrom};
    firn_segment_pose *poses = NULL;
    FIRN_TRY(FIRN_ALLOCATE(poses, count, err));
    for (int64_t id = 0; id < count; id++)
        poses[id] = pose_for_refresh(&model->assignments[id], segments[id].prior);
    firn_status status = firn_segments_refresh(filaments, helix, &smoothing, poses, segments, err);
    for (int64_t id = 0; status == FIRN_OK && id < count; id++) {
        model->assignments[id].origin_x_angstrom = poses[id].origin.x_angstrom;
        model->assignments[id].origin_y_angstrom = poses[id].origin.y_angstrom;
    }
    free(poses);
    return status;
}
