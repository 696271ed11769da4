#include "engine/iteration.h"

#include "base/alloc.h"
#include "engine/schedule.h"
#include "methods/class2d/references.h"
#include "methods/helix/fourier.h"
#include "parallel/exchange.h"

static firn_status choose_classes(const firn_refinement *job, firn_iteration *step, firn_error *err)
{
    const firn_model *model = job->model;
    int class_count = model->shape.class_count, slot_count = model->shape.half_count * class_count;
    int splitting_iteration = job->settings->engine.first_iteration_cc ? 2 : 1;
    bool from_one_map = job->inputs.from_one_map;
    step->single_class = from_one_map && model->schedule.iteration < splitting_iteration;
    step->splits_classes = from_one_map && model->schedule.iteration == splitting_iteration;

    FIRN_TRY(FIRN_ALLOCATE(step->searched, slot_count, err));
    for (int slot = 0; slot < slot_count; slot++) {
        int c = slot % class_count;
        step->searched[slot] = model->halves[slot / class_count].classes[c].summary.weight > 0 &&
                               (c == 0 || !step->single_class);
    }
    return FIRN_OK;
}

static firn_status make_planes(const firn_refinement *job, firn_iteration *step, firn_error *err)
{
    const firn_particles *particles = job->data.particles;
    const firn_model *model = job->model;
    firn_plane_sizes sizes = {.box_px = model->shape.box_px,
                              .pixel_angstrom = model->shape.pixel_angstrom,
                              .padding = job->settings->engine.padding,
                              .coarse_size = model->schedule.coarse_size,
                              .alignment_size = model->schedule.alignment_size,
                              .current_size = model->schedule.current_size,
                              .correlation = step->correlation};
    FIRN_TRY(FIRN_ALLOCATE(step->planes, particles->geometry_count, err));
    step->plane_count = particles->geometry_count;
    for (int g = 0; g < particles->optics_count; g++) {
        int geometry = particles->geometry_of_optics[g];
        if (particles->optics_sizes[g] > 0 && !step->planes[geometry])
            FIRN_TRY(firn_plane_create(&particles->geometries[geometry], &sizes,
                                       &step->planes[geometry], err));
    }
    return FIRN_OK;
}

static float *noise_weight_of(const firn_refinement *job, const firn_iteration *step, int half,
                              int group)
{
    int64_t spectrum = (int64_t)half * job->model->shape.optics_group_count + group;
    return step->noise_weight + spectrum * job->data.largest_shell_count;
}

static firn_status invert_noise(const firn_refinement *job, firn_iteration *step, firn_error *err)
{
    const firn_model_shape *shape = &job->model->shape;
    int spectrum_count = shape->half_count * shape->optics_group_count;
    FIRN_TRY(FIRN_ALLOCATE(step->noise_weight,
                           (int64_t)spectrum_count * job->data.largest_shell_count, err));
    for (int i = 0; i < spectrum_count; i++) {
        int half = i / shape->optics_group_count, g = i % shape->optics_group_count;
        const firn_geometry *geometry = &job->data.particles->optics[g].geometry;
        const double *noise = job->model->halves[half].noise + (int64_t)g * shape->shell_count;
        float *weight = noise_weight_of(job, step, half, g);
        for (int j = 0; j < job->data.largest_shell_count; j++) {
            int shell = firn_dataset_model_shell(&job->data, geometry, j);
            weight[j] = shell < 0 ? 0 : (float)(1 / noise[shell]);
        }
    }
    return FIRN_OK;
}

static firn_status exclude_resolutions(const firn_refinement *job, firn_iteration *step,
                                       firn_error *err)
{
    const firn_model *model = job->model;
    const char *excluded = job->settings->helix.excluded_angstrom;
    if (!excluded || !*excluded || model->shape.planar)
        return FIRN_OK;
    firn_volume_grid grid = firn_model_grid(model, job->settings->engine.padding);
    FIRN_TRY(FIRN_ALLOCATE(step->axial_gain, grid.reach + 1, err));
    return firn_helix_axial_gains(excluded, grid, model->shape.pixel_angstrom, step->axial_gain,
                                  err);
}

firn_status firn_iteration_begin(firn_refinement *job, firn_iteration *step, firn_error *err)
{
    const firn_model *model = job->model;
    const firn_model_shape *shape = &model->shape;
    step->correlation = firn_schedule_correlates(job->settings, model->schedule.iteration);
    step->replaced_class = -1;
    FIRN_TRY(choose_classes(job, step, err));
    if (!job->device)
        return FIRN_OK;

    if (shape->planar || model->schedule.descends)
        FIRN_TRY(firn_workshop_prepare(job->settings, model, &job->workshop, err));
    FIRN_TRY(make_planes(job, step, err));
    FIRN_TRY(invert_noise(job, step, err));
    FIRN_TRY(exclude_resolutions(job, step, err));
    FIRN_TRY(FIRN_ALLOCATE(step->groups, shape->optics_group_count, err));
    FIRN_TRY(FIRN_ALLOCATE(step->reference_power,
                           (int64_t)shape->half_count * shape->class_count * shape->shell_count,
                           err));
    return job->device->backend->begin_iteration(job->device, model->schedule.current_size, err);
}

static firn_reference_filter reference_filter(const firn_refinement *job,
                                              const firn_iteration *step)
{
    const firn_model_shape *shape = &job->model->shape;
    double limit_angstrom = job->settings->engine.lowres_limit_angstrom;
    firn_reference_filter filter = {.zero_radius = -1, .axial_gain = step->axial_gain};
    if (limit_angstrom > 0)
        filter.zero_radius = job->settings->engine.padding *
                             (int)fmin(round(firn_shell_at(shape, limit_angstrom)), shape->box_px);
    return filter;
}

/* side counts the slots, and half the model's. */
static firn_status set_maps(const firn_refinement *job, firn_iteration *step, int side, int half,
                            const firn_reference_filter *filter, firn_error *err)
{
    const firn_model_shape *shape = &job->model->shape;
    const firn_backend *backend = job->device->backend;
    for (int c = 0; c < shape->class_count; c++) {
        int slot = side * shape->class_count + c, source = half * shape->class_count + c;
        if (!step->searched[source] || !firn_exchange_place_reference(job->exchange, slot, source))
            continue;
        FIRN_TRY(backend->set_reference(
            job->device, slot, job->model->halves[half].classes[c].map,
            step->reference_power + (int64_t)source * shape->shell_count, err));
        if (filter->zero_radius >= 0 || filter->axial_gain)
            FIRN_TRY(backend->filter_reference(job->device, slot, filter, err));
    }
    return FIRN_OK;
}

firn_status firn_iteration_set_references(const firn_refinement *job, firn_iteration *step,
                                          int half, firn_error *err)
{
    firn_reference_filter filter = reference_filter(job, step);
    FIRN_TRY(firn_exchange_begin_references(job->exchange, err));
    if (job->model->shape.planar) {
        FIRN_TRY(firn_planar_set_references(job, step, filter.zero_radius, err));
    } else {
        if (job->model->schedule.descends)
            FIRN_TRY(set_maps(job, step, 1, half, &filter, err));
        FIRN_TRY(set_maps(job, step, half, half, &filter, err));
    }
    return firn_exchange_end_references(job->exchange, err);
}

firn_imaging firn_iteration_imaging(const firn_refinement *job, firn_iteration *step, int half,
                                    int geometry)
{
    const firn_particles *particles = job->data.particles;
    const firn_model_shape *shape = &job->model->shape;
    for (int g = 0; g < particles->optics_count; g++) {
        step->groups[g] = (firn_group_optics){0};
        if (particles->geometry_of_optics[g] == geometry && particles->optics_sizes[g] > 0)
            step->groups[g] = (firn_group_optics){
                .noise_weight = noise_weight_of(job, step, half % shape->half_count, g),
                .even_aberration_rad = job->data.optics_tables[g].even_aberration_rad,
                .correction = job->data.optics_tables[g].correction,
                .premultiplied = particles->has_ctf && particles->optics[g].premultiplied};
    }
    return (firn_imaging){.plane = step->planes[geometry],
                          .first_slot = half * shape->class_count,
                          .class_count = shape->class_count,
                          .group_count = particles->optics_count,
                          .groups = step->groups,
                          .ctf_mode = job->data.ctf_mode,
                          .reference_has_ctf = job->settings->engine.ctf_uncorrected_reference &&
                                               job->model->schedule.iteration == 1};
}

void firn_iteration_release(firn_iteration *step)
{
    for (int i = 0; i < step->plane_count; i++)
        firn_plane_free(step->planes[i]);
    free((void *)step->planes);
    free(step->searched);
    free(step->batch);
    free(step->batch_results);
    free(step->earlier_weights);
    free(step->activities);
    free(step->sections);
    free((void *)step->unmasked);
    free(step->noise_weight);
    free(step->axial_gain);
    free(step->groups);
    free(step->reference_power);
    for (int h = 0; h < 2; h++) {
        free(step->quarter_sums[h]);
        firn_statistics_release(&step->sums[h]);
    }
    *step = (firn_iteration){0};
}
