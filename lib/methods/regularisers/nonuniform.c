#include "methods/regularisers/nonuniform.h"

#include "base/alloc.h"
#include "engine/new_class.h"
#include "engine/schedule.h"
#include "methods/regularisers/quarters.h"

typedef struct {
    firn_quarters quarters;
    firn_map_store *store; /* for the map of a part; made at its first use */
} nonuniform;

/* The maps that are compared have a weak prior, of this many times the power of the half's own
 * reference and at least that of the noise. It holds down directions that few particles show. */
#define PRIOR_FACTOR 10

typedef struct {
    double *weights, *part_weights, *ssnr, *prior, *map_gains, *noise_gains; /* by shell */
    float *part;
} comparison;

/* The prior is the same multiple of the noise for a whole set and for a part of it. */
static firn_status reconstruct_weakly(const firn_engine *engine, firn_sums *sums,
                                      const double *weights, double gridding_weight,
                                      const comparison *c, float *map, firn_error *err)
{
    for (int j = 0; j < engine->model->shape.shell_count; j++)
        c->prior[j] =
            weights[j] > 0 ? c->ssnr[j] / (pow(engine->options.padding, 3) * weights[j]) : 0;
    return engine->device->backend->reconstruct(engine->device, sums, c->prior, gridding_weight,
                                                NULL, map, NULL, err);
}

static firn_status reconstruct_whole_and_part(const firn_quarters *quarters,
                                              const firn_engine *engine, const firn_iteration *step,
                                              int half, double gridding_weight, const comparison *c,
                                              float *map, firn_error *err)
{
    const firn_backend *backend = engine->device->backend;
    int shells = engine->model->shape.shell_count;
    firn_sums *whole = engine->sums[half], *part = engine->sums[1];
    const double *power = step->reference_power + (int64_t)half * shells;
    FIRN_TRY(backend->mean_weights(engine->device, whole, c->weights, err));
    for (int j = 0; j < shells; j++)
        c->ssnr[j] =
            fmax(1, PRIOR_FACTOR * power[j] * pow(engine->options.padding, 3) * c->weights[j]);
    FIRN_TRY(reconstruct_weakly(engine, whole, c->weights, gridding_weight, c, map, err));
    if (!engine->model->schedule.converged) {
        backend->clear_sums(engine->device, whole); /* which a GPU then need not keep */
        part = quarters->sums[half];
        FIRN_TRY(step->symmetrise_sums.run(step->symmetrise_sums.self, engine, 0, part, err));
    }
    FIRN_TRY(backend->mean_weights(engine->device, part, c->part_weights, err));
    return reconstruct_weakly(engine, part, c->part_weights, gridding_weight / 2, c, c->part, err);
}

/* The map of a part less that of the whole is noise alone, uncorrelated with the whole's. Its
 * variance is that of the whole times the rest's weight over the part's. */
static firn_status filter_by_comparison(firn_engine *engine, const comparison *c, float *map,
                                        firn_error *err)
{
    const firn_model *model = engine->model;
    for (int j = 0; j < model->shape.shell_count; j++) {
        double share = c->weights[j] > 0 ? c->part_weights[j] / c->weights[j] : 0;
        share = fmin(fmax(share, 0.01), 0.99);
        c->map_gains[j] = j < FIRN_FIRST_REGULARISED_SHELL ? 1 : 1 + 1 / c->ssnr[j];
        c->noise_gains[j] = c->map_gains[j] * sqrt(share / (1 - share));
    }
    firn_band_task task = {.box_px = model->shape.box_px,
                           .last_shell = model->schedule.current_size / 2,
                           .fudge = engine->options.tau2_fudge,
                           .map_gains = c->map_gains,
                           .noise_gains = c->noise_gains,
                           .part = c->part,
                           .map = map};
    return firn_maps_filter_locally(&engine->whole_maps, &task, err);
}

/* Makes the map anew from the half's sums, and uses those up. In the last iteration the first
 * half's hold all particles. */
static firn_status apply(void *context, firn_engine *engine, firn_iteration *step, int half,
                         int class_index, float *map, firn_error *err)
{
    nonuniform *self = context;
    double gridding_weight = firn_new_class_gridding_weight(engine, step, half, class_index);
    if (!self->store)
        FIRN_TRY(firn_map_store_create(NULL, engine->device,
                                       firn_shape_voxels(&engine->model->shape), 1, 1, &self->store,
                                       err));
    int64_t shells = engine->model->shape.shell_count;
    double *block = NULL;
    FIRN_TRY(FIRN_ALLOCATE(block, 6 * shells, err));
    comparison c = {block,
                    block + shells,
                    block + 2 * shells,
                    block + 3 * shells,
                    block + 4 * shells,
                    block + 5 * shells,
                    NULL};
    firn_status status = firn_map_store_get(self->store, 0, 0, &c.part, err);
    if (status == FIRN_OK)
        status = reconstruct_whole_and_part(&self->quarters, engine, step, half, gridding_weight,
                                            &c, map, err);
    if (status == FIRN_OK)
        status = filter_by_comparison(engine, &c, map, err);
    free(block);
    return status;
}

/* A map that is low-passed to --ini_high has no use for another filter. The joined map of the last
 * iteration has the half sets in place of quarters. */
static firn_status decide(void *self, firn_engine *engine, firn_iteration *step, firn_error *err)
{
    (void)err;
    const firn_schedule *schedule = &engine->model->schedule;
    if (engine->options.skip_maximize ||
        firn_schedule_filters(&engine->options, schedule->iteration))
        return FIRN_OK;
    firn_iteration_add_regulariser(step, (firn_regulariser){self, .apply = apply});
    if (!schedule->converged)
        step->search = (firn_delegate){&((nonuniform *)self)->quarters, firn_quarters_search};
    return FIRN_OK;
}

static void release(void *context)
{
    firn_map_store_free(((nonuniform *)context)->store);
}

firn_status firn_nonuniform_add(firn_engine *engine, const firn_filaments *filaments,
                                firn_error *err)
{
    static const firn_method table = {
        .decide = decide, .release = release, .allows = FIRN_ALL_ALLOWANCES};
    nonuniform self = {.quarters = {.filaments = filaments}};
    return firn_engine_add_method(engine, &table, &self, sizeof self, err);
}

double firn_nonuniform_bytes(int box_px, int padding)
{
    enum { MAPS = 8 };
    size_t voxels = firn_volume_voxels(firn_volume_grid_for(box_px, padding, box_px));
    return 2 * (double)voxels * sizeof(firn_sum) + MAPS * pow(box_px, 3) * sizeof(float);
}
