#include "methods/regularisers/quarters.h"

#include "base/alloc.h"
#include "engine/schedule.h"
#include "parallel/exchange.h"

enum { PIECE_VOXELS = 1 << 18 };

/* A map that is low-passed to --ini_high has no use for another filter. */
bool firn_filters_locally(const firn_refinement *job)
{
    const firn_settings *settings = job->settings;
    return settings->nonuniform && !settings->engine.skip_maximize &&
           !firn_schedule_filters(settings, job->model->schedule.iteration);
}

bool firn_needs_quarters(const firn_refinement *job)
{
    return firn_filters_locally(job) && !job->model->schedule.converged;
}

/* ---- Particles ---- */

/* Gives each filament, or else each image, to the quarter of its half that has fewer so far. */
static void deal(const firn_dataset *data, bool *second)
{
    const firn_particles *particles = data->particles;
    const firn_filaments *filaments = data->filaments;
    int64_t lead[2] = {0, 0}; /* [half]: of the first quarter over the second */
    for (int64_t unit = 0; unit < (filaments ? filaments->count : particles->count); unit++) {
        const int64_t *ids = filaments ? filaments->members + filaments->starts[unit] : &unit;
        int64_t count = filaments ? filaments->starts[unit + 1] - filaments->starts[unit] : 1;
        bool behind = lead[particles->half[ids[0]] - 1] > 0;
        for (int64_t i = 0; i < count; i++) {
            second[ids[i]] = behind;
            if (particles->original[ids[i]] == ids[i])
                lead[particles->half[ids[i]] - 1] += behind ? -1 : 1;
        }
    }
    for (int64_t id = 0; id < particles->count; id++)
        second[id] = second[particles->original[id]];
}

firn_status firn_quarters_choose(const firn_dataset *data, int quarter, bool *chosen,
                                 int64_t *count, firn_error *err)
{
    const firn_particles *particles = data->particles;
    int64_t sizes[2][2] = {0};
    deal(data, chosen);
    for (int64_t id = 0; id < particles->count; id++) {
        sizes[particles->half[id] - 1][chosen[id]]++;
        chosen[id] = chosen[id] == quarter;
    }
    for (int h = 0; h < 2; h++)
        if (sizes[h][0] == 0 || sizes[h][1] == 0)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s': --nonuniform splits each half set in two, but half set %d has "
                             "only one %s",
                             particles->path, h + 1, data->filaments ? "filament" : "image");
    *count = sizes[0][quarter] + sizes[1][quarter];
    return FIRN_OK;
}

/* ---- Sums ---- */

static size_t voxel_count(const firn_refinement *job)
{
    const firn_model *model = job->model;
    return firn_volume_voxels(firn_volume_grid_for(
        model->shape.box_px, job->settings->engine.padding, model->schedule.current_size));
}

static firn_status keep_sums(const firn_refinement *job, firn_iteration *step, int half,
                             firn_error *err)
{
    firn_device *device = job->device;
    if (device->backend->keep_sums)
        return device->backend->keep_sums(device, half, err);
    FIRN_TRY(FIRN_ALLOCATE(step->quarter_sums[half], (int64_t)voxel_count(job), err));
    return device->backend->read_sums(device, half, 0, voxel_count(job), step->quarter_sums[half],
                                      err);
}

static firn_status empty_device(const firn_refinement *job, firn_iteration *step, firn_error *err)
{
    firn_device *device = job->device;
    for (int h = 0; h < 2 && firn_exchange_owner(job->exchange, 0) == job->team->rank; h++)
        FIRN_TRY(keep_sums(job, step, h, err));
    return device->backend->begin_iteration(device, job->model->schedule.current_size, err);
}

/* Only the beginning of an iteration zeroes the sums on all of a device's GPUs, and it costs the
 * references. */
firn_status firn_quarters_set_aside(firn_refinement *job, firn_iteration *step, firn_error *err)
{
    FIRN_TRY(firn_refinement_add_sums(job, err));
    firn_status status = job->device ? empty_device(job, step, err) : FIRN_OK;
    for (int half = 1; half >= 0 && status == FIRN_OK && job->device; half--)
        status = firn_iteration_set_references(job, step, half, err);
    return firn_refinement_agree(job, FIRN_COST_REFERENCES, "keeping the quarter sets' sums",
                                 status, err);
}

static firn_status add_in_pieces(const firn_refinement *job, int slot, const firn_sum *terms,
                                 firn_sum *piece, firn_error *err)
{
    firn_device *device = job->device;
    for (size_t first = 0, voxels = voxel_count(job); first < voxels; first += PIECE_VOXELS) {
        size_t count = voxels - first < PIECE_VOXELS ? voxels - first : PIECE_VOXELS;
        FIRN_TRY(device->backend->read_sums(device, slot, first, count, piece, err));
#pragma omp parallel for
        for (size_t i = 0; i < count; i++) {
            piece[i].re += terms[first + i].re;
            piece[i].im += terms[first + i].im;
            piece[i].weight += terms[first + i].weight;
        }
        FIRN_TRY(device->backend->write_sums(device, slot, first, count, piece, err));
    }
    return FIRN_OK;
}

firn_status firn_quarters_add(const firn_refinement *job, const firn_iteration *step, int half,
                              firn_error *err)
{
    const firn_backend *backend = job->device->backend;
    if (backend->keep_sums)
        return backend->add_kept_sums(job->device, half, err);
    firn_sum *piece = NULL;
    FIRN_TRY(FIRN_ALLOCATE(piece, PIECE_VOXELS, err));
    firn_status status = add_in_pieces(job, half, step->quarter_sums[half], piece, err);
    free(piece);
    return status;
}

firn_status firn_quarters_restore(const firn_refinement *job, const firn_iteration *step, int half,
                                  firn_error *err)
{
    const firn_backend *backend = job->device->backend;
    if (backend->keep_sums)
        return backend->restore_kept_sums(job->device, half, err);
    return backend->write_sums(job->device, half, 0, voxel_count(job), step->quarter_sums[half],
                               err);
}
