#include "backend/several.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "backend/observer.h"
#include "backend/several_batch.h"
#include "base/alloc.h"

/* Calls an entry of a device. */
#define CALL(device, entry, ...) (device)->backend->entry(device, __VA_ARGS__)

static firn_device *first_of(firn_device *device)
{
    return ((firn_several *)device)->members[0].device;
}

/* ---- Handles ---- */

/* A reference, or sums. */
typedef struct firn_several_handle {
    struct firn_several_handle *next;
    bool scattered; /* devices other than the first hold some of the sums */
    void *parts[];  /* [member]: each device's own handle */
} handle;

static void *part_of(const void *whole, int member)
{
    return whole ? ((const handle *)whole)->parts[member] : NULL;
}

static void free_handle(firn_several *self, handle *h, bool is_reference)
{
    if (!h)
        return;
    for (int m = 0; m < self->count; m++) {
        if (is_reference)
            CALL(self->members[m].device, free_reference, h->parts[m]);
        else
            CALL(self->members[m].device, free_sums, h->parts[m]);
    }
    handle **place = &self->handles;
    while (*place != h)
        place = &(*place)->next;
    *place = h->next;
    free(h);
}

/* Gives NULL on failure, and leaves what it has made to the closing of the device. */
static void *create_handle(firn_several *self, bool is_reference, firn_status *status,
                           firn_error *err)
{
    handle *h = calloc(1, sizeof *h + (size_t)self->count * sizeof *h->parts);
    *status = h ? FIRN_OK : firn_fail(err, FIRN_NO_MEMORY, "out of host memory for a handle");
    if (!h)
        return NULL;
    h->next = self->handles;
    self->handles = h;
    for (int m = 0; m < self->count && *status == FIRN_OK; m++) {
        firn_reference *reference = NULL;
        firn_sums *sums = NULL;
        *status = is_reference ? CALL(self->members[m].device, create_reference, &reference, err)
                               : CALL(self->members[m].device, create_sums, &sums, err);
        h->parts[m] = is_reference ? (void *)reference : sums;
    }
    return *status == FIRN_OK ? h : NULL;
}

static firn_status create_reference(firn_device *device, firn_reference **out, firn_error *err)
{
    firn_status status;
    *out = create_handle((firn_several *)device, true, &status, err);
    return status;
}

static firn_status create_sums(firn_device *device, firn_sums **out, firn_error *err)
{
    firn_status status;
    *out = create_handle((firn_several *)device, false, &status, err);
    return status;
}

static void free_reference(firn_device *device, firn_reference *reference)
{
    free_handle((firn_several *)device, (handle *)reference, true);
}

static void free_sums(firn_device *device, firn_sums *sums)
{
    free_handle((firn_several *)device, (handle *)sums, false);
}

/* ---- On all devices ---- */

static void close_all(firn_device *device)
{
    firn_several *self = (firn_several *)device;
    for (int m = 0; m < self->count; m++) {
        firn_subdevice *member = &self->members[m];
        if (member->inbox && !member->device->backend->open_inbox)
            CALL(member->device, host_release, member->inbox);
        member->device->backend->close(member->device);
        free(member->power);
        free((void *)member->references);
        free((void *)member->sums);
    }
    for (handle *h = self->handles, *next; h; h = next) {
        next = h->next;
        free(h);
    }
    free(self->members);
    free(self);
}

static firn_status open_inbox(firn_subdevice *member, firn_error *err)
{
    if (member->device->backend->open_inbox)
        return CALL(member->device, open_inbox, member[1].device, &member->inbox, err);
    member->inbox = CALL(member->device, host_allocate, FIRN_PIECE_BYTES);
    return member->inbox ? FIRN_OK
                         : firn_fail(err, FIRN_NO_MEMORY, "out of memory for adding devices' sums");
}

/* Leaves room for the chance that a batch has more than its share of one device's images. */
static firn_status configure(firn_device *device, const firn_job_shape *job, firn_error *err)
{
    firn_several *self = (firn_several *)device;
    self->job = *job;
    for (int m = 0; m < self->count; m++) {
        firn_subdevice *member = &self->members[m];
        FIRN_TRY(FIRN_ALLOCATE(member->power, job->box_px / 2 + 1, err));
        FIRN_TRY(FIRN_ALLOCATE(member->references, 2 * (int64_t)job->class_count, err));
        FIRN_TRY(FIRN_ALLOCATE(member->sums, job->class_count, err));
        FIRN_TRY(CALL(member->device, configure, job, err));
        device->batch_size += member->device->batch_size - member->device->batch_size / 8;
    }
    for (int m = 0; m + 1 < self->count; m++)
        FIRN_TRY(open_inbox(&self->members[m], err));
    return FIRN_OK;
}

static firn_status begin_iteration(firn_device *device, int current_size, firn_error *err)
{
    firn_several *self = (firn_several *)device;
    self->current_size = current_size;
    for (handle *h = self->handles; h; h = h->next)
        h->scattered = false;
    for (int m = 0; m < self->count; m++) {
        self->members[m].done /= 2;
        self->members[m].busy_s /= 2;
        FIRN_TRY(CALL(self->members[m].device, begin_iteration, current_size, err));
    }
    return FIRN_OK;
}

typedef struct {
    firn_reference *reference;
    const float *map;
} reference_source;

static firn_status set_one_reference(firn_subdevice *member, const void *context)
{
    const reference_source *r = context;
    return CALL(member->device, set_reference, part_of(r->reference, member->index), r->map,
                member->power, &member->err);
}

static firn_status set_reference(firn_device *device, firn_reference *reference, const float *map,
                                 double *power, firn_error *err)
{
    firn_several *self = (firn_several *)device;
    FIRN_TRY(firn_several_run(self, set_one_reference, &(reference_source){reference, map}, err));
    memcpy(power, self->members[0].power, (size_t)(self->job.box_px / 2 + 1) * sizeof *power);
    return FIRN_OK;
}

static firn_status weigh_reference(firn_device *device, firn_reference *reference,
                                   const float *weights, double *power, firn_error *err)
{
    firn_several *self = (firn_several *)device;
    for (int m = 0; m < self->count; m++)
        FIRN_TRY(CALL(self->members[m].device, weigh_reference, part_of(reference, m), weights,
                      power, err));
    return FIRN_OK;
}

static firn_status filter_reference(firn_device *device, firn_reference *reference,
                                    const firn_reference_filter *filter, firn_error *err)
{
    firn_several *self = (firn_several *)device;
    for (int m = 0; m < self->count; m++)
        FIRN_TRY(
            CALL(self->members[m].device, filter_reference, part_of(reference, m), filter, err));
    return FIRN_OK;
}

static firn_status set_planar_reference(firn_device *device, firn_reference *reference,
                                        const firn_complex *section, firn_error *err)
{
    firn_several *self = (firn_several *)device;
    for (int m = 0; m < self->count; m++)
        FIRN_TRY(CALL(self->members[m].device, set_planar_reference, part_of(reference, m), section,
                      err));
    return FIRN_OK;
}

static firn_imaging imaging_for(firn_subdevice *member, const firn_imaging *imaging)
{
    assert(imaging->class_count <= member->all->job.class_count);
    for (int c = 0; c < imaging->class_count; c++)
        member->references[c] = part_of(imaging->references[c], member->index);
    firn_imaging own = *imaging;
    own.references = member->references;
    return own;
}

const firn_search *firn_several_share_search(firn_subdevice *member, const firn_search *search)
{
    for (int c = 0; member->index == 0 && c < search->imaging.class_count; c++)
        if (search->class_active[c])
            ((handle *)search->sums[c])->scattered = true;
    member->search = *search;
    member->search.imaging = imaging_for(member, &search->imaging);
    member->search.sums = member->sums;
    for (int c = 0; c < search->imaging.class_count; c++)
        member->sums[c] = part_of(search->sums[c], member->index);
    firn_reference **subtracted = member->references + member->all->job.class_count;
    for (int i = 0; i < search->subtraction.count; i++)
        subtracted[i] = part_of(search->subtraction.references[i], member->index);
    member->search.subtraction.references = subtracted;
    return &member->search;
}

static firn_status begin_one_search(firn_subdevice *member, const void *context)
{
    return CALL(member->device, begin_search, firn_several_share_search(member, context),
                &member->err);
}

static firn_status begin_search(firn_device *device, const firn_search *search, firn_error *err)
{
    firn_several *self = (firn_several *)device;
    const firn_imaging *imaging = &search->imaging;
    self->prior_length =
        search->shift_count * (search->shift_prior_by_class ? imaging->class_count : 1);
    self->residual_length = imaging->plane->box_px / 2 + 1;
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

static void clear_sums(firn_device *device, firn_sums *sums)
{
    firn_several *self = (firn_several *)device;
    for (int m = 0; m < self->count; m++)
        CALL(self->members[m].device, clear_sums, part_of(sums, m));
    ((handle *)sums)->scattered = false;
}

static void take_work(firn_device *device, firn_work *work)
{
    firn_several *self = (firn_several *)device;
    memset(work, 0, FIRN_STAGE_COUNT * sizeof *work);
    for (int m = 0; m < self->count; m++) {
        firn_work own[FIRN_STAGE_COUNT];
        CALL(self->members[m].device, take_work, own);
        for (int stage = 0; stage < FIRN_STAGE_COUNT; stage++)
            firn_work_add(&work[stage], own[stage], 1.0 / self->count);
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

/* Pieces pass from the last device to the first, and each device adds its own terms on the way.
 * All work at once, on different pieces, so the time hardly grows with their number. */
typedef struct {
    firn_sums *sums;
    const firn_ball_piece *pieces;
    int piece_count, step;
} relay;

/* The piece that a member sends in this step, or NULL. */
static const firn_ball_piece *piece_of(const relay *r, const firn_several *self, int member)
{
    int index = r->step - (self->count - 1 - member);
    bool sends = member > 0 && member < self->count && index >= 0 && index < r->piece_count;
    return sends ? &r->pieces[index] : NULL;
}

static firn_status send_piece(firn_subdevice *member, const void *context)
{
    const relay *r = context;
    const firn_ball_piece *piece = piece_of(r, member->all, member->index);
    return piece ? CALL(member->device, pack_sums, part_of(r->sums, member->index), piece,
                        member[-1].inbox, &member->err)
                 : FIRN_OK;
}

static firn_status add_piece(firn_subdevice *member, const void *context)
{
    const relay *r = context;
    const firn_ball_piece *piece = piece_of(r, member->all, member->index + 1);
    return piece ? CALL(member->device, add_packed, part_of(r->sums, member->index), piece,
                        member->inbox, &member->err)
                 : FIRN_OK;
}

static firn_status relay_sums(firn_several *self, firn_sums *sums, firn_error *err)
{
    firn_ball_piece *pieces = NULL;
    relay r = {.sums = sums};
    firn_packed_ball ball = firn_packed_ball_whole(firn_job_grid(&self->job, self->current_size));
    FIRN_TRY(firn_ball_pieces_list(ball, FIRN_PIECE_BYTES, &pieces, &r.piece_count, err));
    r.pieces = pieces;
    firn_status status = FIRN_OK;
    for (; status == FIRN_OK && r.step < r.piece_count + self->count - 2; r.step++) {
        status = firn_several_run(self, send_piece, &r, err);
        if (status == FIRN_OK)
            status = firn_several_run(self, add_piece, &r, err);
    }
    free(pieces);
    for (int m = 1; m < self->count; m++)
        CALL(self->members[m].device, clear_sums, part_of(sums, m));
    return status;
}

/* Brings the sums together on the first device, and replaces *sums by that device's handle. */
static firn_status gather(firn_device *device, firn_sums **sums, firn_error *err)
{
    handle *h = (handle *)*sums;
    if (h->scattered)
        FIRN_TRY(relay_sums((firn_several *)device, *sums, err));
    h->scattered = false;
    *sums = h->parts[0];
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

static firn_status probe(firn_device *device, const firn_imaging *imaging, const firn_probe *probes,
                         int count, double *separations, firn_error *err)
{
    firn_imaging own = imaging_for(((firn_several *)device)->members, imaging);
    return CALL(first_of(device), probe, &own, probes, count, separations, err);
}

static firn_status open_observer(firn_device *device, const firn_observer_setup *setup,
                                 firn_observer **out, firn_error *err)
{
    firn_observer_setup own = *setup;
    for (int h = 0; h < 2; h++)
        own.halves[h] = part_of(setup->halves[h], 0);
    return CALL(first_of(device), open_observer, &own, out, err);
}

static firn_status read_sums(firn_device *device, firn_sums *sums, size_t first, size_t count,
                             firn_sum *voxels, firn_error *err)
{
    FIRN_TRY(gather(device, &sums, err));
    return CALL(first_of(device), read_sums, sums, first, count, voxels, err);
}

static firn_status add_to_sums(firn_device *device, firn_sums *sums, size_t first, size_t count,
                               const firn_sum *voxels, firn_error *err)
{
    FIRN_TRY(gather(device, &sums, err));
    return CALL(first_of(device), add_to_sums, sums, first, count, voxels, err);
}

static bool holds_sums(firn_device *device, firn_sums *sums)
{
    return ((handle *)sums)->scattered || CALL(first_of(device), holds_sums, part_of(sums, 0));
}

static firn_status pack_sums(firn_device *device, firn_sums *sums, const firn_ball_piece *piece,
                             float *values, firn_error *err)
{
    FIRN_TRY(gather(device, &sums, err));
    return CALL(first_of(device), pack_sums, sums, piece, values, err);
}

static firn_status add_packed(firn_device *device, firn_sums *sums, const firn_ball_piece *piece,
                              const float *values, firn_error *err)
{
    FIRN_TRY(gather(device, &sums, err));
    return CALL(first_of(device), add_packed, sums, piece, values, err);
}

static firn_status complete_sums(firn_device *device, firn_sums *sums, const firn_matrix *operators,
                                 int operator_count, firn_error *err)
{
    FIRN_TRY(gather(device, &sums, err));
    return CALL(first_of(device), complete_sums, sums, operators, operator_count, err);
}

static firn_status add_copies(firn_device *device, firn_sums *sums, const firn_screw *screws,
                              int screw_count, firn_error *err)
{
    FIRN_TRY(gather(device, &sums, err));
    return CALL(first_of(device), add_copies, sums, screws, screw_count, err);
}

static firn_status join_sums(firn_device *device, firn_sums *sums, firn_sums *other, int shell,
                             firn_error *err)
{
    FIRN_TRY(gather(device, &sums, err));
    FIRN_TRY(gather(device, &other, err));
    return CALL(first_of(device), join_sums, sums, other, shell, err);
}

static firn_status add_sums(firn_device *device, firn_sums *sums, firn_sums *other, firn_error *err)
{
    FIRN_TRY(gather(device, &sums, err));
    FIRN_TRY(gather(device, &other, err));
    return CALL(first_of(device), add_sums, sums, other, err);
}

static firn_status correlate_sums(firn_device *device, firn_sums *sums, firn_sums *other,
                                  double *fsc, firn_error *err)
{
    FIRN_TRY(gather(device, &sums, err));
    FIRN_TRY(gather(device, &other, err));
    return CALL(first_of(device), correlate_sums, sums, other, fsc, err);
}

static firn_status mean_weights(firn_device *device, firn_sums *sums, double *weights,
                                firn_error *err)
{
    FIRN_TRY(gather(device, &sums, err));
    return CALL(first_of(device), mean_weights, sums, weights, err);
}

static firn_status reconstruct(firn_device *device, firn_sums *sums, const double *tau2,
                               double gridding_weight, const firn_map_filter *filter, float *map,
                               double *completeness, firn_error *err)
{
    FIRN_TRY(gather(device, &sums, err));
    return CALL(first_of(device), reconstruct, sums, tau2, gridding_weight, filter, map,
                completeness, err);
}

static firn_status make_room(firn_device *device, uint64_t *gpus, firn_error *err)
{
    firn_several *self = (firn_several *)device;
    for (int m = 0; m < self->count; m++)
        if (self->members[m].device->backend->make_room)
            FIRN_TRY(CALL(self->members[m].device, make_room, gpus, err));
    return FIRN_OK;
}

static const firn_backend backend = {
    .close = close_all,
    .configure = configure,
    .host_allocate = host_allocate,
    .host_release = host_release,
    .load_images = firn_several_load_images,
    .create_reference = create_reference,
    .create_sums = create_sums,
    .free_reference = free_reference,
    .free_sums = free_sums,
    .begin_iteration = begin_iteration,
    .set_reference = set_reference,
    .weigh_reference = weigh_reference,
    .filter_reference = filter_reference,
    .set_planar_reference = set_planar_reference,
    .probe = probe,
    .open_observer = open_observer,
    .open_posed = firn_several_open_posed,
    .open_tilts = firn_several_open_tilts,
    .begin_search = begin_search,
    .expect = firn_several_expect,
    .end_search = end_search,
    .clear_sums = clear_sums,
    .read_sums = read_sums,
    .add_to_sums = add_to_sums,
    .holds_sums = holds_sums,
    .pack_sums = pack_sums,
    .add_packed = add_packed,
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
    .make_room = make_room,
};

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
    self->device = (firn_device){.backend = &backend,
                                 .off_host = devices[0]->off_host,
                                 .map_operations = devices[0]->map_operations,
                                 .map_device = devices[0]->map_device};
    self->count = count;
    for (int m = 0; m < count; m++)
        self->members[m] = (firn_subdevice){.all = self, .index = m, .device = devices[m]};
    snprintf(self->device.description, sizeof self->device.description, "%.120s, and %d more",
             devices[0]->description, count - 1);
    *out = &self->device;
    return FIRN_OK;
}
