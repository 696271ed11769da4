#include <stdio.h>
#include <string.h>

#include "backend/several_state.h"
#include "base/alloc.h"

enum { PIECE_VOXELS = 1 << 20 };

/* Calls an entry of a device. */
#define CALL(device, entry, ...) (device)->backend->entry(device, __VA_ARGS__)

static void *run_task(void *argument)
{
    firn_member *member = argument;
    member->status = member->task(member, member->context);
    return NULL;
}

firn_status firn_several_run(firn_several *self, firn_member_task *task, const void *context,
                             firn_error *err)
{
    for (int m = self->count - 1; m >= 0; m--) {
        firn_member *member = &self->members[m];
        member->task = task;
        member->context = context;
        member->on_thread = m > 0 && pthread_create(&member->thread, NULL, run_task, member) == 0;
        if (!member->on_thread)
            run_task(member);
    }
    firn_status status = FIRN_OK;
    self->device.busy_threads = 0;
    for (int m = 0; m < self->count; m++) {
        firn_member *member = &self->members[m];
        if (member->on_thread)
            pthread_join(member->thread, NULL);
        self->device.busy_threads += member->device->busy_threads;
        if (status == FIRN_OK && member->status != FIRN_OK) {
            status = member->status;
            *err = member->err;
        }
    }
    return status;
}

static firn_device *first_of(firn_device *device)
{
    return ((firn_several *)device)->members[0].device;
}

/* ---- On all devices ---- */

static void close_all(firn_device *device)
{
    firn_several *self = (firn_several *)device;
    for (int m = 0; m < self->count; m++) {
        firn_member *member = &self->members[m];
        if (member->piece)
            CALL(member->device, host_release, member->piece);
        member->device->backend->close(member->device);
        free(member->power);
    }
    free(self->members);
    free(self->scattered);
    free(self);
}

/* Leaves room for the chance that a batch has more than its share of one device's images. */
static firn_status configure(firn_device *device, const firn_job_shape *job, firn_error *err)
{
    firn_several *self = (firn_several *)device;
    self->job = *job;
    FIRN_TRY(FIRN_ALLOCATE(self->scattered, (int64_t)job->class_count * job->half_count, err));
    for (int m = 0; m < self->count; m++) {
        firn_member *member = &self->members[m];
        FIRN_TRY(FIRN_ALLOCATE(member->power, job->box_px / 2 + 1, err));
        FIRN_TRY(CALL(member->device, configure, job, err));
        device->batch_size += member->device->batch_size - member->device->batch_size / 8;
    }
    return FIRN_OK;
}

static firn_status begin_iteration(firn_device *device, int current_size, firn_error *err)
{
    firn_several *self = (firn_several *)device;
    self->current_size = current_size;
    memset(self->scattered, 0, (size_t)self->job.class_count * self->job.half_count);
    for (int m = 0; m < self->count; m++) {
        self->members[m].done /= 2;
        self->members[m].busy_s /= 2;
        FIRN_TRY(CALL(self->members[m].device, begin_iteration, current_size, err));
    }
    return FIRN_OK;
}

typedef struct {
    int slot;
    const float *map;
} reference;

static firn_status set_one_reference(firn_member *member, const void *context)
{
    const reference *r = context;
    return CALL(member->device, set_reference, r->slot, r->map, member->power, &member->err);
}

static firn_status set_reference(firn_device *device, int slot, const float *map, double *power,
                                 firn_error *err)
{
    firn_several *self = (firn_several *)device;
    FIRN_TRY(firn_several_run(self, set_one_reference, &(reference){slot, map}, err));
    memcpy(power, self->members[0].power, (size_t)(self->job.box_px / 2 + 1) * sizeof *power);
    return FIRN_OK;
}

static firn_status filter_reference(firn_device *device, int slot,
                                    const firn_reference_filter *filter, firn_error *err)
{
    firn_several *self = (firn_several *)device;
    for (int m = 0; m < self->count; m++)
        FIRN_TRY(CALL(self->members[m].device, filter_reference, slot, filter, err));
    return FIRN_OK;
}

static firn_status set_planar_reference(firn_device *device, int slot, const firn_complex *section,
                                        firn_error *err)
{
    firn_several *self = (firn_several *)device;
    for (int m = 0; m < self->count; m++)
        FIRN_TRY(CALL(self->members[m].device, set_planar_reference, slot, section, err));
    return FIRN_OK;
}

static firn_status begin_one_search(firn_member *member, const void *search)
{
    return CALL(member->device, begin_search, search, &member->err);
}

static firn_status begin_search(firn_device *device, const firn_search *search, firn_error *err)
{
    firn_several *self = (firn_several *)device;
    const firn_imaging *imaging = &search->imaging;
    self->prior_length =
        search->shift_count * (search->shift_prior_by_class ? imaging->class_count : 1);
    self->residual_length = imaging->plane->box_px / 2 + 1;
    for (int c = 0; c < imaging->class_count; c++)
        self->scattered[imaging->first_slot + c] |= search->class_active[c];
    return firn_several_run(self, begin_one_search, search, err);
}

/* In turn, because all add to the same arrays. */
static firn_status end_search(firn_device *device, double *direction_weights, firn_error *err)
{
    firn_several *self = (firn_several *)device;
    for (int m = 0; m < self->count; m++)
        FIRN_TRY(CALL(self->members[m].device, end_search, direction_weights, err));
    return FIRN_OK;
}

static void take_work(firn_device *device, firn_work *work)
{
    firn_several *self = (firn_several *)device;
    memset(work, 0, FIRN_STAGE_COUNT * sizeof *work);
    for (int m = 0; m < self->count; m++) {
        firn_work own[FIRN_STAGE_COUNT];
        CALL(self->members[m].device, take_work, own);
        for (int stage = 0; stage < FIRN_STAGE_COUNT; stage++) {
            work[stage].seconds += own[stage].seconds / self->count;
            work[stage].products += own[stage].products;
            work[stage].pixels_fetched += own[stage].pixels_fetched;
            work[stage].pixels_scattered += own[stage].pixels_scattered;
            work[stage].bytes += own[stage].bytes;
        }
    }
}

/* The GPU's figures are those of the device that is worst off. */
static firn_memory measure_memory(firn_device *device, int current_size)
{
    firn_several *self = (firn_several *)device;
    firn_memory all = {.available = INFINITY};
    for (int m = 0; m < self->count; m++) {
        firn_memory own = CALL(self->members[m].device, measure_memory, current_size);
        all = (firn_memory){all.host + own.host, fmax(all.least, own.least), fmax(all.all, own.all),
                            fmin(all.available, own.available), fmax(all.peak, own.peak)};
    }
    return all;
}

/* ---- Bringing sums together ---- */

/* `piece` is followed by room for as many voxels again. */
static firn_status add_piece(firn_device *device, int slot, size_t first, size_t count,
                             firn_sum *piece, firn_error *err)
{
    if (device->backend->add_to_sums)
        return CALL(device, add_to_sums, slot, first, count, piece, err);
    firn_sum *own = piece + count;
    FIRN_TRY(CALL(device, read_sums, slot, first, count, own, err));
    for (size_t i = 0; i < count; i++)
        own[i] = (firn_sum){own[i].re + piece[i].re, own[i].im + piece[i].im,
                            own[i].weight + piece[i].weight, 0};
    return CALL(device, write_sums, slot, first, count, own, err);
}

/* One level of a binary tree. */
typedef struct {
    int slot, distance;
} level;

static firn_status fetch_sums(firn_member *member, const void *context)
{
    const level *l = context;
    const firn_several *self = member->all;
    int index = (int)(member - self->members);
    if (index % (2 * l->distance) != 0 || index + l->distance >= self->count)
        return FIRN_OK;
    if (!member->piece)
        member->piece = CALL(member->device, host_allocate, sizeof(firn_sum) * 2 * PIECE_VOXELS);
    if (!member->piece)
        return firn_fail(&member->err, FIRN_NO_MEMORY,
                         "out of host memory for adding devices' sums");

    firn_volume_grid grid =
        firn_volume_grid_for(self->job.box_px, self->job.padding, self->current_size);
    grid.planar = self->job.planar;
    size_t voxels = firn_volume_voxels(grid);
    for (size_t first = 0; first < voxels; first += PIECE_VOXELS) {
        size_t count = voxels - first < PIECE_VOXELS ? voxels - first : PIECE_VOXELS;
        FIRN_TRY(CALL(member[l->distance].device, read_sums, l->slot, first, count, member->piece,
                      &member->err));
        FIRN_TRY(add_piece(member->device, l->slot, first, count, member->piece, &member->err));
    }
    return FIRN_OK;
}

static firn_status gather(firn_device *device, int slot, firn_error *err)
{
    firn_several *self = (firn_several *)device;
    for (int distance = 1; self->scattered[slot] && distance < self->count; distance *= 2)
        FIRN_TRY(firn_several_run(self, fetch_sums, &(level){slot, distance}, err));
    self->scattered[slot] = false;
    return FIRN_OK;
}

/* ---- On the first device ---- */

static void *host_allocate(firn_device *device, size_t bytes)
{
    return CALL(first_of(device), host_allocate, bytes);
}

static void host_release(firn_device *device, void *memory)
{
    CALL(first_of(device), host_release, memory);
}

static bool host_pin(firn_device *device, void *memory, size_t bytes)
{
    return first_of(device)->backend->host_pin && CALL(first_of(device), host_pin, memory, bytes);
}

static void host_unpin(firn_device *device, void *memory)
{
    CALL(first_of(device), host_unpin, memory);
}

static firn_status filter_map(firn_device *device, const firn_map_filter *filter, float *map,
                              firn_error *err)
{
    return CALL(first_of(device), filter_map, filter, map, err);
}

static firn_status probe(firn_device *device, const firn_imaging *imaging, const firn_probe *probes,
                         int count, double *separations, firn_error *err)
{
    return CALL(first_of(device), probe, imaging, probes, count, separations, err);
}

static firn_status read_sums(firn_device *device, int slot, size_t first, size_t count,
                             firn_sum *voxels, firn_error *err)
{
    FIRN_TRY(gather(device, slot, err));
    return CALL(first_of(device), read_sums, slot, first, count, voxels, err);
}

static firn_status write_sums(firn_device *device, int slot, size_t first, size_t count,
                              const firn_sum *voxels, firn_error *err)
{
    FIRN_TRY(gather(device, slot, err));
    return CALL(first_of(device), write_sums, slot, first, count, voxels, err);
}

/* The operations after this one need completed sums, which are therefore together. */
static firn_status complete_sums(firn_device *device, int slot, const firn_matrix *operators,
                                 int operator_count, firn_error *err)
{
    FIRN_TRY(gather(device, slot, err));
    return CALL(first_of(device), complete_sums, slot, operators, operator_count, err);
}

static firn_status add_copies(firn_device *device, int slot, const firn_screw *screws,
                              int screw_count, firn_error *err)
{
    return CALL(first_of(device), add_copies, slot, screws, screw_count, err);
}

static firn_status join_sums(firn_device *device, int slot, int other_slot, int shell,
                             firn_error *err)
{
    return CALL(first_of(device), join_sums, slot, other_slot, shell, err);
}

static firn_status add_sums(firn_device *device, int slot, int other_slot, firn_error *err)
{
    return CALL(first_of(device), add_sums, slot, other_slot, err);
}

static firn_status correlate_sums(firn_device *device, int slot, int other_slot, double *fsc,
                                  firn_error *err)
{
    return CALL(first_of(device), correlate_sums, slot, other_slot, fsc, err);
}

static firn_status mean_weights(firn_device *device, int slot, double *weights, firn_error *err)
{
    return CALL(first_of(device), mean_weights, slot, weights, err);
}

static firn_status reconstruct(firn_device *device, int slot, const double *tau2,
                               double gridding_weight, const firn_map_filter *filter, float *map,
                               double *completeness, firn_error *err)
{
    return CALL(first_of(device), reconstruct, slot, tau2, gridding_weight, filter, map,
                completeness, err);
}

static firn_status keep_sums(firn_device *device, int slot, firn_error *err)
{
    FIRN_TRY(gather(device, slot, err));
    return CALL(first_of(device), keep_sums, slot, err);
}

static firn_status add_kept_sums(firn_device *device, int slot, firn_error *err)
{
    return CALL(first_of(device), add_kept_sums, slot, err);
}

static firn_status restore_kept_sums(firn_device *device, int slot, firn_error *err)
{
    FIRN_TRY(gather(device, slot, err));
    return CALL(first_of(device), restore_kept_sums, slot, err);
}

static firn_status filter_locally(firn_device *device, const firn_band_task *task, firn_error *err)
{
    return CALL(first_of(device), filter_locally, task, err);
}

static firn_status outline_map(firn_device *device, const firn_outline *outline, const float *map,
                               float *mask, firn_error *err)
{
    return CALL(first_of(device), outline_map, outline, map, mask, err);
}

static firn_status correlate_maps(firn_device *device, const firn_fsc_task *task, double *fsc,
                                  firn_error *err)
{
    return CALL(first_of(device), correlate_maps, task, fsc, err);
}

static const firn_backend common_entries = {
    .close = close_all,
    .configure = configure,
    .host_allocate = host_allocate,
    .host_release = host_release,
    .load_images = firn_several_load_images,
    .filter_map = filter_map,
    .begin_iteration = begin_iteration,
    .set_reference = set_reference,
    .filter_reference = filter_reference,
    .set_planar_reference = set_planar_reference,
    .probe = probe,
    .begin_search = begin_search,
    .expect = firn_several_expect,
    .end_search = end_search,
    .read_sums = read_sums,
    .write_sums = write_sums,
    .complete_sums = complete_sums,
    .add_copies = add_copies,
    .join_sums = join_sums,
    .add_sums = add_sums,
    .correlate_sums = correlate_sums,
    .mean_weights = mean_weights,
    .reconstruct = reconstruct,
    .take_work = take_work,
    .measure_memory = measure_memory,
    .host_pin = host_pin,
    .host_unpin = host_unpin,
};

static firn_backend backend_like(const firn_backend *first)
{
    firn_backend backend = common_entries;
    if (first->keep_sums) {
        backend.keep_sums = keep_sums;
        backend.add_kept_sums = add_kept_sums;
        backend.restore_kept_sums = restore_kept_sums;
    }
    if (first->filter_locally) {
        backend.filter_locally = filter_locally;
        backend.outline_map = outline_map;
        backend.correlate_maps = correlate_maps;
    }
    return backend;
}

firn_status firn_several_open(firn_device *const *devices, int count, firn_device **out,
                              firn_error *err)
{
    firn_several *self = NULL;
    *out = NULL;
    if (FIRN_ALLOCATE(self, 1, err) != FIRN_OK ||
        FIRN_ALLOCATE(self->members, count, err) != FIRN_OK) {
        for (int m = 0; m < count; m++)
            devices[m]->backend->close(devices[m]);
        free(self);
        return FIRN_NO_MEMORY;
    }
    self->backend = backend_like(devices[0]->backend);
    self->device.backend = &self->backend;
    self->count = count;
    for (int m = 0; m < count; m++) {
        self->members[m].all = self;
        self->members[m].device = devices[m];
    }
    snprintf(self->device.description, sizeof self->device.description, "%.120s, and %d more",
             devices[0]->description, count - 1);
    *out = &self->device;
    return FIRN_OK;
}
