#include "methods/helix/method.h"

#include "base/alloc.h"
#include "base/log.h"
#include "methods/helix/fourier.h"

static firn_helix_box box_of(const firn_refinement *job)
{
    const firn_model_shape *shape = &job->model->shape;
    return (firn_helix_box){shape->box_px, shape->pixel_angstrom, shape->diameter_angstrom,
                            job->settings->engine.mask_edge_px};
}

static firn_segment_pose pose_of(const firn_assignment *a)
{
    return (firn_segment_pose){{a->rot_deg, a->tilt_deg, a->psi_deg},
                               {a->origin_x_angstrom, a->origin_y_angstrom},
                               a->class_index};
}

static void set_helix(firn_model *model, int class_index, firn_helix helix)
{
    for (int h = 0; h < model->shape.half_count; h++)
        model->halves[h].classes[class_index].summary.helix = helix;
}

static firn_status start_planar(const firn_refinement *job, firn_error *err)
{
    const firn_helix_options *helix = &job->settings->helix;
    const firn_particles *particles = job->data.particles;
    if (firn_helix_has_symmetry(helix) && helix->initial.rise_angstrom <= 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--helix in a 2D classification limits the shifts along the axis to one "
                         "rise: add --helical_rise_initial, or leave out --helix");
    if (!helix->enabled && helix->outer_diameter_angstrom <= 0)
        return FIRN_OK;
    if (!particles->psi_prior_deg && !firn_table_has(particles->table, "rlnAnglePsi"))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has neither rlnAnglePsiPrior nor rlnAnglePsi, so the directions of "
                         "its filaments are unknown; extract the particles as helical segments",
                         particles->path);
    for (int c = 0; c < job->model->shape.class_count; c++)
        set_helix(job->model, c, helix->initial);
    if (job->settings->checkpoint || job->settings->engine.skip_rotate)
        return FIRN_OK;
    for (int64_t id = 0; id < particles->count; id++) {
        firn_assignment *pose = &job->model->assignments[id];
        if (fabs(pose->tilt_deg) >= 0.001)
            continue;
        pose->psi_deg = firn_filament_psi_deg(job, id);
        if (helix->enabled && particles->tilt_prior_deg && !isnan(particles->tilt_prior_deg[id]))
            pose->tilt_deg = particles->tilt_prior_deg[id];
    }
    return FIRN_OK;
}

firn_status firn_helix_job_start(const firn_refinement *job, firn_error *err)
{
    const firn_settings *settings = job->settings;
    firn_model *model = job->model;
    firn_helix_box box = box_of(job);
    if (model->shape.planar)
        return start_planar(job, err);
    if (!settings->helix.enabled)
        return FIRN_OK;
    FIRN_TRY(firn_helix_check(&settings->helix, &box, job->symmetry, settings->engine.sigma_rot_deg,
                              settings->engine.sigma_tilt_deg, err));
    FIRN_TRY(firn_segments_read(job->data.particles, &settings->helix, model->segments, err));
    for (int64_t id = 0; id < model->shape.particle_count; id++) {
        firn_assignment *pose = &model->assignments[id];
        firn_euler angles = firn_segment_first_angles(&model->segments[id], pose_of(pose).angles);
        pose->rot_deg = angles.rot_deg;
        pose->tilt_deg = angles.tilt_deg;
        pose->psi_deg = angles.psi_deg;
    }
    for (int c = 0; c < model->shape.class_count; c++)
        set_helix(model, c, settings->helix.initial);
    return FIRN_OK;
}

/* ---- Maps ---- */

firn_status firn_helix_job_flattening(firn_refinement *job, firn_map_filter *filter,
                                      firn_error *err)
{
    const firn_helix_options *options = &job->settings->helix;
    firn_helix_box box = box_of(job);
    if (!job->model->shape.helical || !filter->flatten || filter->mask)
        return FIRN_OK;
    if (firn_helix_has_symmetry(options)) {
        filter->flatten = false;
        return FIRN_OK;
    }
    if (!job->cylinder_mask) {
        FIRN_TRY(
            FIRN_ALLOCATE(job->cylinder_mask, (int64_t)box.box_px * box.box_px * box.box_px, err));
        firn_helix_cylinder_mask(options, &box, job->cylinder_mask);
    }
    filter->mask = job->cylinder_mask;
    return FIRN_OK;
}

/* The twofold axes of a dihedral group reverse a screw, so the order of the two steps matters. */
firn_status firn_helix_job_complete_sums(const firn_refinement *job, int slot, firn_helix helix,
                                         firn_error *err)
{
    const firn_backend *backend = job->device->backend;
    const firn_helix_options *options = &job->settings->helix;
    const firn_matrix *mates = job->symmetry->operators + 1;
    int mate_count = job->symmetry->order - 1, copy_count = options->asu_count - 1;
    if (!firn_helix_has_symmetry(options) || copy_count < 1)
        return backend->complete_sums(job->device, slot, mates, mate_count, err);

    firn_screw *screws = NULL;
    FIRN_TRY(FIRN_ALLOCATE(screws, copy_count + mate_count, err));
    firn_helix_screws(helix, options->asu_count, job->model->shape.pixel_angstrom, screws);
    for (int i = 0; i < mate_count; i++)
        screws[copy_count + i] = (firn_screw){.turn = mates[i]};
    firn_status status = backend->complete_sums(job->device, slot, mates, 0, err);
    if (status == FIRN_OK)
        status = backend->add_copies(job->device, slot, screws, copy_count, err);
    if (status == FIRN_OK && mate_count > 0)
        status = backend->add_copies(job->device, slot, screws + copy_count, mate_count, err);
    free(screws);
    return status;
}

firn_status firn_helix_job_symmetrise(const firn_refinement *job, firn_helix_fit *fit, float *map,
                                      firn_error *err)
{
    const firn_helix_options *options = &job->settings->helix;
    firn_helix_box box = box_of(job);
    if (!job->model->shape.helical || !firn_helix_has_symmetry(options))
        return FIRN_OK;
    if (options->search && job->model->schedule.iteration >= 2)
        FIRN_TRY(firn_helix_search(options, &box, map, fit, err));
    return firn_helix_symmetrise(options, &box, fit->helix, map, err);
}

static void warn_of_limit(int class_index, const char *name, double value)
{
    firn_log_warning("class %d: the best %s, %g, is at a limit of the search; if it stays there, "
                     "widen --helical_%s_min and --helical_%s_max",
                     class_index + 1, name, value, name, name);
}

void firn_helix_job_adopt(const firn_refinement *job, int class_index, const firn_helix_fit *fits,
                          int fit_count)
{
    firn_helix mean = {0};
    for (const firn_helix_fit *fit = fits; fit < fits + fit_count; fit++) {
        mean.twist_deg += fit->helix.twist_deg / fit_count;
        mean.rise_angstrom += fit->helix.rise_angstrom / fit_count;
        if (fit->twist_at_limit)
            warn_of_limit(class_index, "twist", fit->helix.twist_deg);
        if (fit->rise_at_limit)
            warn_of_limit(class_index, "rise", fit->helix.rise_angstrom);
    }
    set_helix(job->model, class_index, mean);
}

/* ---- Priors ---- */

/* A segment that no subset has included yet stands at its priors. */
static firn_segment_pose pose_for_refresh(const firn_assignment *assignment, firn_euler prior)
{
    firn_segment_pose pose = pose_of(assignment);
    if (pose.class_index >= 0)
        return pose;
    pose.class_index = 0;
    pose.angles = (firn_euler){isnan(prior.rot_deg) ? pose.angles.rot_deg : prior.rot_deg,
                               isnan(prior.tilt_deg) ? pose.angles.tilt_deg : prior.tilt_deg,
                               isnan(prior.psi_deg) ? pose.angles.psi_deg : prior.psi_deg};
    return pose;
}

static firn_status refresh(const firn_refinement *job, firn_helix *helices,
                           firn_segment_pose *poses, firn_error *err)
{
    firn_model *model = job->model;
    firn_smoothing smoothing = {.box_px = model->shape.box_px,
                                .axial_fold = firn_helix_axial_fold(job->symmetry),
                                .helices = helices,
                                .sigma_offset_angstrom = model->halves[0].sigma_offset_angstrom};
    for (int c = 0; c < model->shape.class_count; c++)
        helices[c] = model->halves[0].classes[c].summary.helix;
    for (int64_t id = 0; id < model->shape.particle_count; id++)
        poses[id] = pose_for_refresh(&model->assignments[id], model->segments[id].prior);
    FIRN_TRY(firn_segments_refresh(job->data.filaments, &job->settings->helix, &smoothing, poses,
                                   model->segments, err));
    for (int64_t id = 0; id < model->shape.particle_count; id++) {
        model->assignments[id].origin_x_angstrom = poses[id].origin.x_angstrom;
        model->assignments[id].origin_y_angstrom = poses[id].origin.y_angstrom;
    }
    return FIRN_OK;
}

firn_status firn_helix_job_refresh(const firn_refinement *job, firn_error *err)
{
    const firn_model_shape *shape = &job->model->shape;
    firn_helix *helices = NULL;
    firn_segment_pose *poses = NULL;
    if (!shape->helical || job->settings->engine.skip_rotate)
        return FIRN_OK;
    firn_status status = FIRN_ALLOCATE(helices, shape->class_count, err);
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(poses, shape->particle_count, err);
    if (status == FIRN_OK)
        status = refresh(job, helices, poses, err);
    free(helices);
    free(poses);
    return status;
}
