#include "engine/search_plan.h"

#include "base/alloc.h"
#include "engine/priors.h"
#include "methods/gradient/schedule.h"
#include "methods/helix/method.h"

/* Group scales are fitted only where the reference is this reliable. */
#define SCALE_SSNR 3.0

static firn_shift in_pixels(firn_offset offset, double pixel_angstrom)
{
    return (firn_shift){(float)(offset.x_angstrom / pixel_angstrom),
                        (float)(offset.y_angstrom / pixel_angstrom)};
}

static firn_status list_shifts(firn_search_plan *plan, double pixel_angstrom, firn_error *err)
{
    const firn_offsets *offsets = plan->offsets;
    int fine_count = offsets->count * offsets->children;
    FIRN_TRY(FIRN_ALLOCATE(plan->shifts, offsets->count + fine_count, err));
    for (int t = 0; t < offsets->count; t++)
        plan->shifts[t] = in_pixels(offsets->coarse[t], pixel_angstrom);
    for (int t = 0; t < fine_count; t++)
        plan->shifts[offsets->count + t] = in_pixels(offsets->fine[t], pixel_angstrom);
    plan->search.shift_count = offsets->count;
    plan->search.shifts = plan->shifts;
    plan->search.fine_shifts = plan->shifts + offsets->count;
    return FIRN_OK;
}

static firn_status weigh_directions(firn_search_plan *plan, firn_error *err)
{
    const firn_model *model = plan->job->model;
    int class_count = model->shape.class_count;
    if (plan->search.own_orientations) {
        FIRN_TRY(FIRN_ALLOCATE(plan->class_prior, class_count, err));
        firn_class_prior(model->halves[plan->half].classes, class_count, plan->class_prior);
        plan->search.class_prior = plan->class_prior;
    }
    if (model->sampling.local || plan->search.own_orientations)
        return FIRN_OK;
    FIRN_TRY(
        FIRN_ALLOCATE(plan->direction_prior, (int64_t)class_count * model->direction_count, err));
    firn_direction_prior(model->halves[plan->half].direction_weight, plan->search.class_active,
                         class_count, model->direction_count, plan->direction_prior);
    plan->search.direction_prior = plan->direction_prior;
    return FIRN_OK;
}

static firn_status match_shells(firn_search_plan *plan, const firn_geometry *geometry,
                                firn_error *err)
{
    plan->shell_count = geometry->box_px / 2 + 1;
    FIRN_TRY(FIRN_ALLOCATE(plan->model_shell, plan->shell_count, err));
    for (int j = 0; j < plan->shell_count; j++) {
        plan->model_shell[j] = firn_dataset_model_shell(&plan->job->data, geometry, j);
        plan->modelled_shell_count += plan->model_shell[j] >= 0;
    }
    return FIRN_OK;
}

static firn_status choose_scale_shells(firn_search_plan *plan, firn_error *err)
{
    const firn_model *model = plan->job->model;
    int64_t shells = plan->shell_count;
    FIRN_TRY(FIRN_ALLOCATE(plan->scale_shells, model->shape.class_count * shells, err));
    for (int c = 0; c < model->shape.class_count; c++)
        for (int j = 0; j < plan->modelled_shell_count; j++)
            plan->scale_shells[c * shells + j] =
                model->halves[plan->half].classes[c].ssnr[plan->model_shell[j]] > SCALE_SSNR;
    plan->search.scale_shells = plan->scale_shells;
    return FIRN_OK;
}

static firn_status normalise_likelihoods(firn_search_plan *plan, firn_error *err)
{
    const firn_imaging *imaging = &plan->search.imaging;
    const firn_model *model = plan->job->model;
    int *pixel_counts = NULL;
    FIRN_TRY(FIRN_ALLOCATE(plan->log_normaliser, imaging->group_count, err));
    FIRN_TRY(FIRN_ALLOCATE(pixel_counts, plan->shell_count, err));
    for (int i = 0; i < imaging->plane->count; i++)
        pixel_counts[imaging->plane->shell[i]]++;
    for (int64_t g = 0; g < imaging->group_count; g++) {
        const double *noise = model->halves[plan->half].noise + g * model->shape.shell_count;
        for (int j = 1; imaging->groups[g].noise_weight && j < plan->modelled_shell_count; j++)
            if (pixel_counts[j] > 0)
                plan->log_normaliser[g] +=
                    pixel_counts[j] * log(2 * FIRN_PI * noise[plan->model_shell[j]]);
    }
    free(pixel_counts);
    return FIRN_OK;
}

/* About how many particles of the run one worker gets. */
static int64_t worker_share(const firn_refinement *job, int run)
{
    const firn_model *model = job->model;
    double count = (double)firn_particle_queue_run_size(job->queue, run);
    if (model->schedule.subset_size > 0)
        count *= (double)model->schedule.subset_size / (double)model->shape.particle_count;
    return (int64_t)ceil(count * job->balance.workers[firn_refinement_worker(job)].share);
}

firn_status firn_search_plan_make(const firn_refinement *job, firn_iteration *step,
                                  const firn_offsets *offsets, int run, firn_search_plan *plan,
                                  firn_error *err)
{
    const firn_settings *settings = job->settings;
    const firn_model *model = job->model;
    const firn_sampling *sampling = &model->sampling;
    int side = run / step->plane_count, geometry = run % step->plane_count;
    int half = side % model->shape.half_count;
    double pixel_angstrom = job->data.particles->geometries[geometry].pixel_angstrom;
    *plan = (firn_search_plan){.job = job,
                               .step = step,
                               .offsets = offsets,
                               .half = half,
                               .pixel_angstrom = pixel_angstrom};
    plan->search = (firn_search){
        .imaging = firn_iteration_imaging(job, step, side % firn_model_sum_halves(model), geometry),
        .particle_count = worker_share(job, run),
        .mask_radius_px = (float)(model->shape.diameter_angstrom / (2 * pixel_angstrom)),
        .mask_edge_px = (float)settings->engine.mask_edge_px,
        .zero_mask = settings->engine.zero_mask,
        .seed = model->seed,
        .tube_radius_px = (float)(firn_tube_radius_angstrom(job) / pixel_angstrom),
        .separate_insertion = model->schedule.converged && job->data.reconstruct_images,
        .insert_residual = model->schedule.descends,
        .grid = firn_orientation_grid_for(sampling->steps.healpix_order,
                                          (int)round(360 / sampling->steps.psi_step_deg),
                                          settings->engine.oversampling, sampling->perturbation),
        .direction_count = model->direction_count,
        .direction_pixel = model->direction_pixel,
        .class_active = step->searched + (int64_t)half * model->shape.class_count,
        .own_orientations = settings->engine.skip_rotate,
        .shifts_in_filament_frame =
            firn_helix_has_symmetry(&settings->helix) && !settings->engine.skip_align,
        .shift_prior_by_class = firn_has_class_offsets(job),
        .adaptive_fraction = settings->engine.adaptive_fraction,
        .exhaustive = settings->engine.exhaustive,
        .max_significant = firn_gradient_max_significant(settings, &model->shape)};
    if (plan->search.shift_prior_by_class)
        FIRN_TRY(FIRN_ALLOCATE(plan->class_shift_sums, (int64_t)2 * model->shape.class_count, err));
    plan->search.class_shift_sums = plan->class_shift_sums;
    FIRN_TRY(list_shifts(plan, pixel_angstrom, err));
    FIRN_TRY(weigh_directions(plan, err));
    FIRN_TRY(match_shells(plan, &job->data.particles->geometries[geometry], err));
    FIRN_TRY(choose_scale_shells(plan, err));
    return normalise_likelihoods(plan, err);
}

void firn_search_plan_release(firn_search_plan *plan)
{
    free(plan->shifts);
    free(plan->direction_prior);
    free(plan->class_prior);
    free(plan->model_shell);
    free(plan->scale_shells);
    free(plan->class_shift_sums);
    free(plan->log_normaliser);
    *plan = (firn_search_plan){0};
}
