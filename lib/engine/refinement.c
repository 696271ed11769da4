#include "engine/refinement.h"

#include <stdlib.h>

void firn_refinement_charge(firn_refinement *job, firn_cost cost)
{
    firn_ledger_charge(&job->ledger, cost, &job->clock_s);
}

firn_status firn_refinement_update_directions(firn_refinement *job, firn_error *err)
{
    int order = job->model->sampling.steps.healpix_order;
    if (order == FIRN_IN_PLANE)
        return job->model->direction_count > 0
                   ? FIRN_OK
                   : firn_model_set_directions(job->model, &(int32_t){0}, 1, err);
    if (job->directions && job->directions->healpix_order == order)
        return FIRN_OK;
    firn_directions_free(job->directions);
    FIRN_TRY(firn_directions_create(job->symmetry, order, job->settings->engine.tilt_limit_deg,
                                    &job->directions, err));
    return firn_model_set_directions(job->model, job->directions->pixels, job->directions->count,
                                     err);
}

firn_status firn_refinement_add_sums(firn_refinement *job, firn_error *err)
{
    const firn_model *model = job->model;
    int class_count = model->shape.class_count;
    firn_volume_grid grid = firn_model_grid(model, job->settings->engine.padding);
    if (job->balance.count == 1)
        return FIRN_OK;
    firn_status status = firn_exchange_borrow_threads(job->exchange, true, err);
    for (int slot = 0; slot < firn_model_sum_halves(model) * class_count; slot++)
        if (model->halves[0].classes[slot % class_count].summary.weight > 0)
            status =
                firn_reduction_add(job->reduction, grid, slot, slot % class_count, status, err);
    return firn_refinement_agree(job, FIRN_COST_EXCHANGE, "adding the ranks' sums", status, err);
}

void firn_refinement_share_spectra(const firn_refinement *job, int root, firn_class_model *class)
{
    size_t length = (size_t)FIRN_CLASS_SPECTRUM_COUNT * job->model->shape.shell_count;
    job->team->broadcast(job->team, root, class->ssnr, length * sizeof *class->ssnr);
}

void firn_refinement_release(firn_refinement *job)
{
    firn_output_close(job->output);
    firn_dispatch_free(job->dispatch);
    firn_particle_queue_free(job->queue);
    firn_map_store_free(job->maps);
    firn_map_store_free(job->work_maps);
    firn_workshop_release(&job->workshop);
    firn_moment_store_release(&job->moments);
    firn_exchange_free(job->exchange);
    firn_reduction_free(job->reduction);
    firn_load_balance_release(&job->balance);
    if (job->device)
        job->device->backend->close(job->device);
    firn_correlator_free(job->correlator);
    free(job->cylinder_mask);
    firn_directions_free(job->directions);
    firn_model_free(job->model);
    firn_symmetry_free(job->symmetry);
    firn_input_maps_release(&job->inputs);
    firn_dataset_close(&job->data);
    firn_shared_release(&job->shared_images);
    *job = (firn_refinement){0};
}
