#include "backend/several_batch.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"

/* A device takes this much more than its share before images are moved to another. */
#define TOLERANCE 1.1

static void *run_task(void *argument)
{
    firn_subdevice *member = argument;
    member->status = member->task(member, member->context);
    firn_pool_release(&member->pool);
    return NULL;
}

firn_status firn_several_run(firn_several *self, firn_subdevice_task *task, const void *context,
                             firn_error *err)
{
    for (int m = self->count - 1; m >= 0; m--) {
        firn_subdevice *member = &self->members[m];
        member->task = task;
        member->context = context;
        member->on_thread = m > 0 && pthread_create(&member->thread, NULL, run_task, member) == 0;
        if (!member->on_thread)
            run_task(member);
    }
    firn_status status = FIRN_OK;
    self->device.busy_threads = 0;
    for (int m = 0; m < self->count; m++) {
        firn_subdevice *member = &self->members[m];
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

/* Short runs of ids stay together, for the reader, and any large batch is divided evenly. */
int firn_several_home(const firn_several *self, int64_t id)
{
    uint64_t turn = (uint64_t)(id / 4) * 0x9e3779b97f4a7c15;
    return (int)((turn >> 32) * (uint64_t)self->count >> 32);
}

static firn_status list_own(firn_subdevice *member, const int64_t *ids, int count, int64_t **own,
                            int *own_count)
{
    *own_count = 0;
    FIRN_TRY(FIRN_TAKE(&member->pool, *own, count, &member->err));
    for (int i = 0; i < count; i++)
        if (firn_several_home(member->all, ids[i]) == member->index)
            (*own)[(*own_count)++] = ids[i];
    return FIRN_OK;
}

typedef struct {
    const int64_t *ids;
    int count, box_px;
} loading;

static firn_status load_own(firn_subdevice *member, const void *context)
{
    const loading *l = context;
    int64_t *ids = NULL;
    int count = 0;
    FIRN_TRY(list_own(member, l->ids, l->count, &ids, &count));
    firn_device *device = member->device;
    return count > 0 ? device->backend->load_images(device, ids, count, l->box_px, &member->err)
                     : FIRN_OK;
}

firn_status firn_several_load_images(firn_device *device, const int64_t *ids, int count, int box_px,
                                     firn_error *err)
{
    return firn_several_run((firn_several *)device, load_own, &(loading){ids, count, box_px}, err);
}

typedef struct {
    const firn_batch *batch;
    int *taker; /* [particle] */
    firn_posterior *posteriors;
    float *residuals;
} division;

/* Devices count as equal until all have been timed. */
static void find_room(const firn_several *self, const division *d)
{
    double total = 0;
    bool timed = true;
    for (int m = 0; m < self->count; m++)
        timed = timed && self->members[m].done > 0 && self->members[m].busy_s > 0;
    for (int m = 0; m < self->count; m++) {
        self->members[m].room = timed ? self->members[m].done / self->members[m].busy_s : 1;
        total += self->members[m].room;
    }
    for (int m = 0; m < self->count; m++)
        self->members[m].room *= TOLERANCE * d->batch->count / total;
}

static void divide(const firn_several *self, division *d)
{
    find_room(self, d);
    for (int i = 0; i < d->batch->count; i++) {
        int home = firn_several_home(self, d->batch->particles[i].id);
        d->taker[i] = self->members[home].room > 0 ? home : -1;
        self->members[home].room -= d->taker[i] >= 0;
    }
    for (int i = 0; i < d->batch->count; i++) {
        if (d->taker[i] >= 0)
            continue;
        d->taker[i] = 0;
        for (int m = 1; m < self->count; m++)
            if (self->members[m].room > self->members[d->taker[i]].room)
                d->taker[i] = m;
        self->members[d->taker[i]].room--;
    }
}

/* Narrows a copy of the whole batch to the member's particles. *places gets where each came from.
 */
static firn_status take_part(firn_subdevice *member, const division *d, firn_batch *part,
                             int **places)
{
    int64_t length = member->all->prior_length, *upcoming = NULL;
    firn_batch_particle *particles = NULL;
    float *shift_prior = NULL;
    FIRN_TRY(FIRN_TAKE(&member->pool, *places, d->batch->count, &member->err));
    part->count = 0;
    for (int i = 0; i < d->batch->count; i++)
        if (d->taker[i] == member->index)
            (*places)[part->count++] = i;
    FIRN_TRY(FIRN_TAKE(&member->pool, particles, part->count, &member->err));
    FIRN_TRY(FIRN_TAKE(&member->pool, shift_prior, part->count * length, &member->err));
    for (int i = 0; i < part->count; i++) {
        particles[i] = d->batch->particles[(*places)[i]];
        memcpy(shift_prior + i * length, d->batch->shift_prior + (*places)[i] * length,
               (size_t)length * sizeof(float));
    }
    FIRN_TRY(list_own(member, d->batch->upcoming, d->batch->upcoming_count, &upcoming,
                      &part->upcoming_count));
    part->particles = particles;
    part->shift_prior = shift_prior;
    part->upcoming = upcoming;
    return FIRN_OK;
}

static firn_status expect_own(firn_subdevice *member, const void *context)
{
    const division *d = context;
    int64_t length = member->all->residual_length;
    firn_batch part = *d->batch;
    int *places = NULL;
    firn_posterior *posteriors = NULL;
    float *residuals = NULL;
    FIRN_TRY(take_part(member, d, &part, &places));
    if (part.count == 0)
        return FIRN_OK;
    FIRN_TRY(FIRN_TAKE(&member->pool, posteriors, part.count, &member->err));
    FIRN_TRY(FIRN_TAKE(&member->pool, residuals, part.count * length, &member->err));

    double start_s = firn_clock_seconds();
    FIRN_TRY(member->device->backend->expect(member->device, &part, posteriors, residuals,
                                             &member->err));
    member->done += part.count;
    member->busy_s += firn_clock_seconds() - start_s;
    for (int i = 0; i < part.count; i++) {
        d->posteriors[places[i]] = posteriors[i];
        memcpy(d->residuals + places[i] * length, residuals + i * length,
               (size_t)length * sizeof(float));
    }
    return FIRN_OK;
}

firn_status firn_several_expect(firn_device *device, const firn_batch *batch,
                                firn_posterior *posteriors, float *residuals, firn_error *err)
{
    firn_several *self = (firn_several *)device;
    division d = {.batch = batch};
    d.posteriors = posteriors;
    d.residuals = residuals;
    FIRN_TRY(FIRN_ALLOCATE(d.taker, batch->count, err));
    divide(self, &d);
    firn_status status = firn_several_run(self, expect_own, &d, err);
    free(d.taker);
    return status;
}
