#include "methods/helix/method.h"

#include "base/alloc.h"
#include "base/log.h"
#include "engine/particle.h"
#include "methods/helix/maps.h"
#include "methods/helix/poses.h"

typedef struct {
    firn_helix_options options;
    firn_helix_box box;
    const firn_filaments *filaments;
    bool continued;
    firn_helix_fit (*fits)[2]; /* [class][half]: of the new maps */
    float *axial_gain;         /* see firn_reference_filter */
    float *cylinder_mask;      /* made at its first use */
} helical;

/* ---- Starting ---- */

static firn_status start_images(const helical *self, const firn_engine_options *options,
                                const firn_dataset *data, firn_model *model, firn_error *err)
{
    const firn_helix_options *helix = &self->options;
    const firn_particles *particles = data->particles;
    if (firn_helix_has_symmetry(helix) && helix->initial.rise_angstrom <= 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--helix in a 2D classification limits the shifts along the axis to one "
                         "rise: add --helical_rise_initial, or leave out --helix");
    if (!particles->psi_prior_deg && !firn_table_has(particles->table, "rlnAnglePsi"))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has neither rlnAnglePsiPrior nor rlnAnglePsi, so the directions of "
                         "its filaments are unknown; extract the particles as helical segments",
                         particles->path);
    if (self->continued || options->skip_rotate)
        return FIRN_OK;
    for (int64_t id = 0; id < particles->count; id++) {
        firn_assignment *pose = &model->assignments[id];
        if (fabs(pose->tilt_deg) >= 0.001)
            continue;
        pose->psi_deg = firn_filament_psi_deg(particles, model, id);
        if (helix->enabled && particles->tilt_prior_deg && !isnan(particles->tilt_prior_deg[id]))
            pose->tilt_deg = particles->tilt_prior_deg[id];
    }
    return FIRN_OK;
}

static firn_status start_maps(helical *self, firn_engine *engine, firn_error *err)
{
    firn_model *model = engine->model;
    firn_segment *segments = firn_segments_of(model);
    FIRN_TRY(firn_helix_check(&self->options, &self->box, engine->symmetry,
                              engine->options.sigma_rot_deg, engine->options.sigma_tilt_deg, err));
    FIRN_TRY(firn_segments_read(engine->data.particles, &self->options, segments, err));
    for (int64_t id = 0; id < model->shape.particle_count; id++) {
        firn_assignment *pose = &model->assignments[id];
        firn_euler angles = firn_segment_first_angles(&segments[id], firn_assignment_angles(pose));
        pose->rot_deg = angles.rot_deg;
        pose->tilt_deg = angles.tilt_deg;
        pose->psi_deg = angles.psi_deg;
    }
    FIRN_TRY(FIRN_ALLOCATE(self->fits, firn_engine_most_classes(engine), err));
    const char *excluded = self->options.excluded_angstrom;
    if (!excluded || !*excluded)
        return FIRN_OK;
    firn_volume_grid grid =
        firn_shape_grid(&model->shape, engine->options.padding, self->box.box_px);
    FIRN_TRY(FIRN_ALLOCATE(self->axial_gain, grid.reach + 1, err));
    return firn_helix_axial_gains(excluded, grid, self->box.pixel_angstrom, self->axial_gain, err);
}

static firn_status start(void *context, firn_engine *engine, firn_error *err)
{
    helical *self = context;
    firn_model *model = engine->model;
    FIRN_TRY(firn_helix_attach(model, err));
    FIRN_TRY(firn_shape_is_2d(&model->shape)
                 ? start_images(self, &engine->options, &engine->data, model, err)
                 : start_maps(self, engine, err));
    for (int c = 0; c < model->shape.class_count; c++)
        firn_helices_of(model)[c] = self->options.initial;
    if (firn_helix_has_symmetry(&self->options))
        *firn_axial_grid_of(model) =
            firn_helix_follow_sampling(&self->options, &engine->options, NULL, &model->sampling);
    return FIRN_OK;
}

/* ---- Maps ---- */

/* The twofold axes of a dihedral group reverse a screw, so the order of the two steps matters. */
static firn_status symmetrise_sums(void *context, const firn_engine *engine, int class_index,
                                   firn_sums *sums, firn_error *err)
{
    const helical *self = context;
    firn_device *device = engine->device;
    const firn_matrix *mates = engine->symmetry->operators + 1;
    int mate_count = engine->symmetry->order - 1, copy_count = self->options.asu_count - 1;
    firn_helix helix = firn_helix_of_class(engine->model, class_index);
    firn_screw *screws = NULL;
    FIRN_TRY(FIRN_ALLOCATE(screws, copy_count + mate_count, err));
    firn_helix_screws(helix, self->options.asu_count, self->box.pixel_angstrom, screws);
    for (int i = 0; i < mate_count; i++)
        screws[copy_count + i] = (firn_screw){.turn = mates[i]};
    firn_status status = device->backend->complete_sums(device, sums, mates, 0, err);
    if (status == FIRN_OK)
        status = device->backend->add_copies(device, sums, screws, copy_count, err);
    if (status == FIRN_OK && mate_count > 0)
        status = device->backend->add_copies(device, sums, screws + copy_count, mate_count, err);
    free(screws);
    return status;
}

/* A regulariser: refits the class's helix, if that is due, and imposes it. */
static firn_status symmetrise_map(void *context, firn_engine *engine, firn_iteration *step,
                                  int half, int class_index, float *map, firn_error *err)
{
    (void)step;
    const helical *self = context;
    firn_helix_fit *fit = &self->fits[class_index][half];
    *fit = (firn_helix_fit){.helix = firn_helix_of_class(engine->model, class_index)};
    if (self->options.search && engine->model->schedule.iteration >= 2)
        FIRN_TRY(firn_helix_search(&self->options, &self->box, map, fit, err));
    return firn_helix_symmetrise(&self->options, &self->box, fit->helix, map, err);
}

static void warn_of_limit(int class_index, const char *name, double value)
{
    firn_log_warning("class %d: the best %s, %g, is at a limit of the search; if it stays there, "
                     "widen --helical_%s_min and --helical_%s_max",
                     class_index + 1, name, value, name, name);
}

static firn_helix mean_of_fits(int class_index, const firn_helix_fit *fits, int fit_count)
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
    return mean;
}

/* ---- The table ---- */

/* Without a solvent mask a cylinder flattens the map, unless imposing the symmetry has done so. */
static firn_status decide(void *context, firn_engine *engine, firn_iteration *step, firn_error *err)
{
    helical *self = context;
    bool symmetric = firn_helix_has_symmetry(&self->options);
    if (firn_shape_is_2d(&engine->model->shape))
        return FIRN_OK;
    step->reference_filter.axial_gain = self->axial_gain;
    if (symmetric) {
        firn_iteration_add_regulariser(step, (firn_regulariser){self, .apply = symmetrise_map});
        step->flattening.flatten &= step->flattening.mask != NULL;
    }
    if (symmetric && self->options.asu_count > 1) {
        step->symmetrise_sums.self = self;
        step->symmetrise_sums.run = symmetrise_sums;
    }
    if (!engine->device || !step->flattening.flatten || step->flattening.mask)
        return FIRN_OK;
    if (!self->cylinder_mask) {
        FIRN_TRY(FIRN_ALLOCATE(self->cylinder_mask, firn_shape_voxels(&engine->model->shape), err));
        firn_helix_cylinder_mask(&self->options, &self->box, self->cylinder_mask);
    }
    step->flattening.mask = self->cylinder_mask;
    return FIRN_OK;
}

static firn_status plan_search(void *context, firn_engine *engine, firn_iteration *step,
                               firn_error *err)
{
    const helical *self = context;
    return firn_helix_plan_search(&self->options, &engine->options, engine->model, step, err);
}

static firn_status update(void *context, firn_engine *engine, firn_iteration *step, firn_error *err)
{
    const helical *self = context;
    firn_model *model = engine->model;
    if (firn_shape_is_2d(&model->shape))
        return FIRN_OK;
    for (int c = 0; self->options.search && c < model->shape.class_count; c++) {
        if (!step->maps[c])
            continue;
        for (int h = 0; h < step->model_count; h++)
            engine->team->broadcast(engine->team, firn_exchange_half_owner(engine->exchange, h, c),
                                    &self->fits[c][h], sizeof self->fits[c][h]);
        firn_helices_of(model)[c] = mean_of_fits(c, self->fits[c], step->model_count);
    }
    if (engine->options.skip_rotate)
        return FIRN_OK;
    return firn_helix_refresh_priors(&self->options, self->filaments, engine->symmetry, model, err);
}

static void release(void *context)
{
    helical *self = context;
    free(self->fits);
    free(self->axial_gain);
    free(self->cylinder_mask);
}

firn_status firn_helix_add(firn_engine *engine, const firn_helix_options *options,
                           const firn_filaments *filaments, bool continued, firn_error *err)
{
    static const firn_method table = {.start = start,
                                      .decide = decide,
                                      .plan_search = plan_search,
                                      .update = update,
                                      .release = release,
                                      .allows = FIRN_HALF_OWNERS};
    const firn_model_shape *shape = &engine->model->shape;
    engine->options.tube_radius_angstrom = fmax(0, options->outer_diameter_angstrom / 2);
    helical self = {.options = *options,
                    .box = {shape->box_px, shape->pixel_angstrom, shape->diameter_angstrom,
                            engine->options.mask_edge_px},
                    .filaments = filaments,
                    .continued = continued};
    return firn_engine_add_method(engine, &table, &self, sizeof self, err);
}
