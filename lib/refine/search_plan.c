#include "refine/search_plan.h"

#include "base/alloc.h"
#include "refine/priors.h"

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
    if (model->sampling.local)
        return FIRN_OK;
    FIRN_TRY(
        FIRN_ALLOCATE(plan->direction_prior, (int64_t)class_count * model->direction_count, err));
    firn_direction_prior(model->halves[plan->half].direction_weight, plan->search.class_active,
                         class_count, model->direction_count, plan->direction_prior);
    plan->search.direction_prior = plan->direction_prior;
    return FIRN_OK;
}

static firn_status choose_scale_shells(firn_search_plan *plan, firn_error *err)
{
    const firn_model *model = plan->job->model;
    int64_t shells = model->shape.shell_count;
    FIRN_TRY(FIRN_ALLOCATE(plan->scale_shells, model->shape.class_count * shells, err));
    for (int c = 0; c < model->shape.class_count; c++)
        for (int j = 0; j < shells; j++)
            plan->scale_shells[c * shells + j] =
                model->halves[plan->half].classes[c].ssnr[j] > SCALE_SSNR;
    plan->search.scale_shells = plan->scale_shells;
    return FIRN_OK;
}

static firn_status normalise_likelihoods(firn_search_plan *plan, firn_error *err)
{
    const firn_imaging *imaging = &plan->search.imaging;
    const firn_model *model = plan->job->model;
    int *pixel_counts = NULL;
    FIRN_TRY(FIRN_ALLOCATE(plan->log_normaliser, imaging->group_count, err));
    FIRN_TRY(FIRN_ALLOCATE(pixel_counts, imaging->plane->radius + 1, err));
    for (int i = 0; i < imaging->plane->count; i++)
        pixel_counts[imaging->plane->shell[i]]++;
    for (int64_t g = 0; g < imaging->group_count; g++) {
        const double *noise = model->halves[plan->half].noise + g * model->shape.shell_count;
        for (int j = 1; imaging->groups[g].noise_weight && j <= imaging->plane->radius; j++)
            plan->log_normaliser[g] += pixel_counts[j] * log(2 * FIRN_PI * noise[j]);
    }
    free(pixel_counts);
    return FIRN_OK;
}

firn_status firn_search_plan_make(const firn_refinement *job, firn_iteration *step,
                                  const firn_offsets *offsets, int run, firn_search_plan *plan,
                                  firn_error *err)
{
    const firn_settings *settings = job->settings;
    const firn_model *model = job->model;
    const firn_sampling *sampling = &model->sampling;
    int half = run / step->plane_count, geometry = run % step->plane_count;
    int worker_count = firn_team_worker_count(job->team);
    double pixel_angstrom = job->data.particles->geometries[geometry].pixel_angstrom;
    *plan = (firn_search_plan){.job = job, .step = step, .offsets = offsets, .half = half};
    plan->search = (firn_search){
        .imaging = firn_iteration_imaging(job, step, half, geometry),
        .particle_count = (firn_roster_run_size(job->roster, run) - 1) / worker_count + 1,
        .mask_radius_px = (float)(model->shape.diameter_angstrom / (2 * pixel_angstrom)),
        .mask_edge_px = (float)settings->mask_edge_px,
        .zero_mask = settings->zero_mask,
        .seed = model->seed,
        .grid = firn_orientation_grid_for(sampling->steps.healpix_order,
                                          (int)round(360 / sampling->steps.psi_step_deg),
                                          settings->oversampling, sampling->perturbation),
        .direction_count = model->direction_count,
        .direction_pixel = model->direction_pixel,
        .class_active = step->searched + (int64_t)half * model->shape.class_count,
        .adaptive_fraction = settings->adaptive_fraction,
        .max_significant = settings->max_significant};
    FIRN_TRY(list_shifts(plan, pixel_angstrom, err));
    FIRN_TRY(weigh_directions(plan, err));
    FIRN_TRY(choose_scale_shells(plan, err));
    return normalise_likelihoods(plan, err);
}

void firn_search_plan_release(firn_search_plan *plan)
{
    free(plan->shifts);
    free(plan->direction_prior);
    free(plan->scale_shells);
    free(plan->log_normaliser);
    *plan = (firn_search_plan){0};
}
