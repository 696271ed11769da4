#include "methods/regularisers/regularise.h"

#include "base/alloc.h"
#include "engine/schedule.h"
#include "methods/helix/method.h"
#include "methods/regularisers/quarters.h"
#include "volume/envelope.h"
#include "volume/local_filter.h"

/* ---- The local filter ---- */

/* The maps that are compared have a weak prior, of this many times the power of the half's own
 * reference and at least that of the noise. It holds down directions that few particles show. */
#define PRIOR_FACTOR 10

typedef struct {
    double *weights, *part_weights, *ssnr, *prior, *map_gains, *noise_gains; /* by shell */
    float *part;
} comparison;

/* The prior is the same multiple of the noise for a whole set and for a part of it. */
static firn_status reconstruct_weakly(const firn_refinement *job, int slot, const double *weights,
                                      double gridding_weight, const comparison *c, float *map,
                                      firn_error *err)
{
    for (int j = 0; j < job->model->shape.shell_count; j++)
        c->prior[j] =
            weights[j] > 0 ? c->ssnr[j] / (pow(job->settings->engine.padding, 3) * weights[j]) : 0;
    return job->device->backend->reconstruct(job->device, slot, c->prior, gridding_weight, NULL,
                                             map, NULL, err);
}

static firn_status reconstruct_whole_and_part(const firn_refinement *job,
                                              const firn_iteration *step, int half,
                                              double gridding_weight, const comparison *c,
                                              float *map, firn_error *err)
{
    const firn_backend *backend = job->device->backend;
    int shells = job->model->shape.shell_count, part_slot = 1;
    const double *power = step->reference_power + (int64_t)half * shells;
    FIRN_TRY(backend->mean_weights(job->device, half, c->weights, err));
    for (int j = 0; j < shells; j++)
        c->ssnr[j] = fmax(1, PRIOR_FACTOR * power[j] * pow(job->settings->engine.padding, 3) *
                                 c->weights[j]);
    FIRN_TRY(reconstruct_weakly(job, half, c->weights, gridding_weight, c, map, err));
    if (firn_needs_quarters(job)) {
        part_slot = half;
        FIRN_TRY(firn_quarters_restore(job, step, half, err));
        FIRN_TRY(firn_helix_job_complete_sums(
            job, half, job->model->halves[half].classes[0].summary.helix, err));
    }
    FIRN_TRY(backend->mean_weights(job->device, part_slot, c->part_weights, err));
    return reconstruct_weakly(job, part_slot, c->part_weights, gridding_weight / 2, c, c->part,
                              err);
}

/* The host takes over from a GPU that has no room. */
static firn_status run_filter(firn_device *device, const firn_band_task *task, firn_error *err)
{
    if (device->backend->filter_locally) {
        firn_status status = device->backend->filter_locally(device, task, err);
        if (status != FIRN_NO_MEMORY)
            return status;
    }
    return firn_map_filter_locally(task, err);
}

/* The map of a part less that of the whole is noise alone, uncorrelated with the whole's. Its
 * variance is that of the whole times the rest's weight over the part's. */
static firn_status filter_by_comparison(const firn_refinement *job, const comparison *c, float *map,
                                        firn_error *err)
{
    const firn_model *model = job->model;
    for (int j = 0; j < model->shape.shell_count; j++) {
        double share = c->weights[j] > 0 ? c->part_weights[j] / c->weights[j] : 0;
        share = fmin(fmax(share, 0.01), 0.99);
        c->map_gains[j] = j < FIRN_FIRST_REGULARISED_SHELL ? 1 : 1 + 1 / c->ssnr[j];
        c->noise_gains[j] = c->map_gains[j] * sqrt(share / (1 - share));
    }
    firn_band_task task = {.box_px = model->shape.box_px,
                           .last_shell = model->schedule.current_size / 2,
                           .fudge = job->settings->engine.tau2_fudge,
                           .map_gains = c->map_gains,
                           .noise_gains = c->noise_gains,
                           .part = c->part,
                           .map = map};
    return run_filter(job->device, &task, err);
}

firn_status firn_regularise_locally(const firn_refinement *job, const firn_iteration *step,
                                    int half, double gridding_weight, float *map, firn_error *err)
{
    int64_t shells = job->model->shape.shell_count;
    double *block = NULL;
    FIRN_TRY(FIRN_ALLOCATE(block, 6 * shells, err));
    comparison c = {block,
                    block + shells,
                    block + 2 * shells,
                    block + 3 * shells,
                    block + 4 * shells,
                    block + 5 * shells,
                    NULL};
    firn_status status = firn_map_store_get(job->work_maps, 0, FIRN_WORK_PART, &c.part, err);
    if (status == FIRN_OK)
        status = reconstruct_whole_and_part(job, step, half, gridding_weight, &c, map, err);
    if (status == FIRN_OK)
        status = filter_by_comparison(job, &c, map, err);
    free(block);
    return status;
}

/* ---- The mask ---- */

#define FINEST_OUTLINE_ANGSTROM 15
#define MASK_LEVEL 0.2 /* of the low-passed map's maximum */

/* The mask reaches this far beyond that level, and then falls over this width. */
#define EXTENSION_ANGSTROM 6
#define LEAST_EXTENSION_PX 1.5
#define EDGE_ANGSTROM 10
#define LEAST_EDGE_PX 4

/* The host takes over from a GPU that has no room. */
firn_status firn_regularise_make_mask(const firn_refinement *job, const float *map, float *mask,
                                      firn_error *err)
{
    const firn_model_shape *shape = &job->model->shape;
    double shell =
        fmin(job->model->schedule.resolution_shell, firn_shell_at(shape, FINEST_OUTLINE_ANGSTROM));
    firn_outline outline = {
        .box_px = shape->box_px,
        .lowpass_shell = fmax(shell, 2),
        .radius_px = shape->diameter_angstrom / (2 * shape->pixel_angstrom),
        .level = MASK_LEVEL,
        .extension_px = fmax(LEAST_EXTENSION_PX, EXTENSION_ANGSTROM / shape->pixel_angstrom),
        .edge_px = fmax(LEAST_EDGE_PX, EDGE_ANGSTROM / shape->pixel_angstrom)};
    if (job->device->backend->outline_map) {
        firn_status status =
            job->device->backend->outline_map(job->device, &outline, map, mask, err);
        if (status != FIRN_NO_MEMORY)
            return status;
    }
    return firn_mask_outline(&outline, map, mask, err);
}

/* ---- Memory ---- */

double firn_regularise_bytes(const firn_refinement *job)
{
    enum { MAPS_OF_FILTER = 8, MAPS_OF_MASKS = 4 };
    const firn_settings *settings = job->settings;
    if (firn_refinement_worker(job) != 0)
        return 0;
    int box = job->data.box_px;
    double map_bytes = pow(box, 3) * sizeof(float);
    double sums_bytes =
        (double)firn_volume_voxels(firn_volume_grid_for(box, settings->engine.padding, box)) *
        sizeof(firn_sum);
    return (settings->nonuniform ? 2 * sums_bytes + MAPS_OF_FILTER * map_bytes : 0) +
           (settings->auto_mask ? MAPS_OF_MASKS * map_bytes : 0);
}
