#include "engine/search_plan.h"

#include "base/alloc.h"
#include "engine/priors.h"

/* Group scales are fitted only where the reference is this reliable. */
#define SCALE_SSNR 3.0

static firn_shift in_pixels(firn_offset offset, double pixel_angstrom)
{
    return (firn_shift){(float)(offset.x_angstrom / pixel_angstrom),
                        (float)(offset.y_angstrom / pixel_angstrom)};
}

static firn_status list_shifts(firn_search_plan *plan, double pixel_angstrom, firn_error *err)
{
    const firn_offsets *offsets = plan->step->offsets;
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
    const firn_model *model = plan->model;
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
        plan->model_shell[j] = firn_dataset_model_shell(plan->data, geometry, j);
        plan->modelled_shell_count += plan->model_shell[j] >= 0;
    }
    return FIRN_OK;
}

static firn_status choose_scale_shells(firn_search_plan *plan, firn_error *err)
{
    const firn_model *model = plan->model;
    int64_t shells = plan->shell_count;
    FIRN_TRY(FIRN_ALLOCATE(plan->scale_shells, model->shape.class_count * shells, err));
    for (int c = 0; c < model->shape.class_count; c++)
        for (int j = 0; j < plan->modelled_shell_count; j++)
            plan->scale_shells[c * shells + j] =
                model->halves[plan->half].classes[c].ssnr[plan->model_shell[j]] > SCALE_SSNR;
    plan->search.scale_shells = plan->scale_shells;
    return FIRN_OK;
}

/* From particles that are spread over the set, so that every worker has the same. */
static firn_status average_ctf_power(firn_search_plan *plan, int geometry, firn_error *err)
{
    enum { SAMPLES = 64 };
    const firn_particles *particles = plan->data->particles;
    const firn_imaging *imaging = &plan->search.imaging;
    float step = (float)(1 / (imaging->plane->box_px * plan->pixel_angstrom));
    int count = 0;
    FIRN_TRY(FIRN_ALLOCATE(plan->ctf_power, plan->shell_count, err));
    for (int i = 0; i < SAMPLES; i++) {
        int64_t id = i * particles->count / SAMPLES;
        int group = particles->optics_group[id];
        if (particles->geometry_of_optics[group] != geometry)
            continue;
        count++;
        for (int j = 0; j < plan->shell_count; j++) {
            float ctf =
                firn_ctf_value(&particles->ctf[id], imaging->ctf_mode, (float)j * step, 0, 0);
            float predict = firn_pixel_transfer(ctf, 1, imaging->groups[group].premultiplied,
                                                imaging->reference_has_ctf)
                                .predict;
            plan->ctf_power[j] += (predict * predict - plan->ctf_power[j]) / (float)count;
        }
    }
    plan->search.ctf_power = count > 0 ? plan->ctf_power : NULL;
    return FIRN_OK;
}

static firn_status normalise_likelihoods(firn_search_plan *plan, firn_error *err)
{
    const firn_imaging *imaging = &plan->search.imaging;
    const firn_model *model = plan->model;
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
static int64_t worker_share(const firn_engine *engine, int run)
{
    const firn_model *model = engine->model;
    double count = (double)firn_particle_queue_run_size(engine->queue, run);
    if (model->schedule.subset_size > 0)
        count *= (double)model->schedule.subset_size / (double)model->shape.particle_count;
    const firn_worker_load *load = &engine->balance.workers[firn_team_worker(engine->team)];
    int last = firn_particle_queue_run_count(engine->queue) - 1;
    bool has_both_halves = firn_particle_queue_is_home(engine->queue, 0, load->part) &&
                           firn_particle_queue_is_home(engine->queue, last, load->part);
    return (int64_t)ceil(count * fmin(load->share * (has_both_halves ? 1 : 2), 1));
}

static void describe_search(const firn_search_plan *plan, firn_search *search)
{
    const firn_engine_options *options = plan->options;
    const firn_model *model = plan->model;
    const firn_sampling *sampling = &model->sampling;
    search->mask_radius_px = (float)(model->shape.diameter_angstrom / (2 * plan->pixel_angstrom));
    search->mask_edge_px = (float)options->mask_edge_px;
    search->zero_mask = options->zero_mask;
    search->images_recur = !model->schedule.converged && !options->skip_maximize &&
                           model->schedule.iteration != options->iteration_count;
    search->seed = model->seed;
    search->tube_radius_px = (float)(options->tube_radius_angstrom / plan->pixel_angstrom);
    search->separate_insertion = model->schedule.converged && plan->data->reconstruct_images;
    search->grid = firn_orientation_grid_for(sampling->steps.healpix_order,
                                             (int)round(360 / sampling->steps.psi_step_deg),
                                             options->oversampling, sampling->perturbation);
    search->direction_count = model->direction_count;
    search->direction_pixel = model->direction_pixel;
    search->class_active = plan->step->searched + (int64_t)plan->half * model->shape.class_count;
    search->own_orientations = options->skip_rotate;
    search->adaptive_fraction = options->adaptive_fraction;
    search->exhaustive = options->exhaustive;
    search->max_significant = options->max_significant;
}

firn_status firn_search_plan_make(const firn_engine *engine, firn_iteration *step, int run,
                                  firn_search_plan *plan, firn_error *err)
{
    const firn_model *model = engine->model;
    int set = run / step->plane_count, geometry = run % step->plane_count;
    double pixel_angstrom = engine->data.particles->geometries[geometry].pixel_angstrom;
    *plan = (firn_search_plan){.search = step->modes,
                               .options = &engine->options,
                               .data = &engine->data,
                               .model = engine->model,
                               .symmetry = engine->symmetry,
                               .directions = engine->directions,
                               .step = step,
                               .half = set % model->shape.half_count,
                               .pixel_angstrom = pixel_angstrom};
    plan->search.imaging = firn_iteration_imaging(engine, step, plan->half, geometry);
    plan->search.sums = engine->sums + (int64_t)(set % step->set_count) * model->shape.class_count;
    plan->search.particle_count = worker_share(engine, run);
    describe_search(plan, &plan->search);
    if (plan->search.shift_prior_by_class) {
        FIRN_TRY(FIRN_ALLOCATE(plan->class_shift_sums, (int64_t)2 * model->shape.class_count, err));
        FIRN_TRY(FIRN_ALLOCATE(plan->class_prior_means, 1, err));
    }
    plan->search.class_shift_sums = plan->class_shift_sums;
    FIRN_TRY(list_shifts(plan, pixel_angstrom, err));
    FIRN_TRY(weigh_directions(plan, err));
    FIRN_TRY(match_shells(plan, &engine->data.particles->geometries[geometry], err));
    FIRN_TRY(choose_scale_shells(plan, err));
    FIRN_TRY(average_ctf_power(plan, geometry, err));
    if (step->complete_plan)
        step->complete_plan(plan);
    return normalise_likelihoods(plan, err);
}

void firn_search_plan_release(firn_search_plan *plan)
{
    free(plan->shifts);
    free(plan->direction_prior);
    free(plan->class_prior);
    free(plan->ctf_power);
    free(plan->model_shell);
    free(plan->scale_shells);
    free(plan->class_shift_sums);
    free(plan->class_prior_means);
    free(plan->log_normaliser);
    *plan = (firn_search_plan){0};
}
