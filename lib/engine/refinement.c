#include "engine/refinement.h"

#include <stdlib.h>

#include "parallel/exchange.h"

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
    FIRN_TRY(firn_directions_create(job->symmetry, order, job->settings->tilt_limit_deg,
                                    &job->directions, err));
    return firn_model_set_directions(job->model, job->directions->pixels, job->directions->count,
                                     err);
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
