#include "refine/exchange.h"

#include "base/alloc.h"

enum { PIECE_VOXELS = 1 << 20, FLOATS_PER_VOXEL = sizeof(firn_sum) / sizeof(float) };

int firn_class_owner(const firn_team *team, int class_index)
{
    return firn_team_first_worker(team) + class_index % firn_team_worker_count(team);
}

/* Collective over the workers. After a failure, here or before, it only takes part. */
static firn_status reduce_slot(const firn_refinement *job, int slot, firn_sum *piece,
                               firn_status status, firn_error *err)
{
    const firn_model *model = job->model;
    const firn_backend *backend = job->device->backend;
    int owner = firn_class_owner(job->team, slot % model->shape.class_count);
    size_t voxels = firn_volume_voxels(firn_volume_grid_for(
        model->shape.box_px, job->settings->padding, model->schedule.current_size));
    for (size_t first = 0; first < voxels; first += PIECE_VOXELS) {
        size_t count = voxels - first < PIECE_VOXELS ? voxels - first : PIECE_VOXELS;
        if (status == FIRN_OK)
            status = backend->read_sums(job->device, slot, first, count, piece, err);
        job->team->sum_to_worker(job->team, owner, (float *)piece, count * FLOATS_PER_VOXEL);
        if (status == FIRN_OK && job->team->rank == owner)
            status = backend->write_sums(job->device, slot, first, count, piece, err);
    }
    return status;
}

static firn_status reduce_slots(const firn_refinement *job, firn_sum *piece, firn_error *err)
{
    const firn_model *model = job->model;
    int class_count = model->shape.class_count;
    firn_status status = FIRN_OK;
    for (int slot = 0; slot < model->shape.half_count * class_count; slot++)
        if (model->halves[0].classes[slot % class_count].summary.weight > 0)
            status = reduce_slot(job, slot, piece, status, err);
    return status;
}

firn_status firn_exchange_sums(firn_refinement *job, firn_error *err)
{
    const char *stage = "adding the ranks' sums";
    if (firn_team_worker_count(job->team) == 1)
        return FIRN_OK;
    firn_sum *piece = NULL;
    firn_status status = job->device ? FIRN_ALLOCATE(piece, PIECE_VOXELS, err) : FIRN_OK;
    status = firn_refinement_agree(job, FIRN_COST_EXCHANGE, stage, status, err);
    if (status == FIRN_OK) {
        if (job->device)
            status = reduce_slots(job, piece, err);
        status = firn_refinement_agree(job, FIRN_COST_EXCHANGE, stage, status, err);
    }
    free(piece);
    return status;
}

void firn_exchange_map(const firn_refinement *job, int root, float *map)
{
    size_t box = (size_t)job->data.box_px;
    job->team->broadcast(job->team, root, map, box * box * box * sizeof *map);
}

void firn_exchange_spectra(const firn_refinement *job, int root, firn_class_model *class)
{
    size_t length = (size_t)FIRN_CLASS_SPECTRUM_COUNT * job->model->shape.shell_count;
    job->team->broadcast(job->team, root, class->ssnr, length * sizeof *class->ssnr);
}
